"""Read named arrays from NumPy and HDF5 files. Nothing is unpickled, and no link is followed."""

import zipfile
import zlib
from pathlib import Path

import h5py
import numpy as np

from emuherd.arrays import Array, Arrays
from emuherd.errors import InputError
from emuherd_coordinator.tables.table import Table

_MAX_BYTES, _MAX_CELLS = 2 * 10**9, 5 * 10**7


def is_binary(path: Path) -> bool:
    """Whether a file begins as a .npz, .npy or HDF5 file does, whatever its suffix."""
    with path.open("rb") as file:
        return file.read(4) in (b"PK\x03\x04", b"\x93NUM", b"\x89HDF")


def read_arrays(path: Path) -> dict[str, Array]:
    """A file's arrays by name. A record array gives one for each field; a .npy file's is ""."""
    try:
        stored = _read_hdf5(path) if h5py.is_hdf5(path) else _read_numpy(path)
    except InputError:
        raise
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{path} is damaged, or holds Python objects, which are never loaded; save plain "
            "arrays, as with numpy.savez(file, **arrays)."
        ) from None
    arrays: dict[str, Array] = {}
    for name, array in stored.items():
        arrays |= {field: array[field] for field in array.dtype.names or ()} or {name: array}
    return arrays


def as_table(path: Path, arrays: Arrays) -> Table:
    """A table whose columns are flat arrays of one length. A lone matrix has no header."""
    names, columns = [] if list(arrays) == [""] else list(arrays), list(arrays.values())
    if len(columns) == 1 and columns[0].ndim == 2:
        names, columns = [], list(columns[0].T)
    if len({c.shape for c in columns}) != 1 or columns[0].ndim != 1 or not len(columns[0]):
        shapes = ", ".join(f"{name} {array.shape}" for name, array in list(arrays.items())[:20])
        raise InputError(f"{path} must hold flat arrays of one length; it has {shapes or 'none'}.")
    if len(columns) * len(columns[0]) > _MAX_CELLS:
        raise InputError(f"{path} has over {_MAX_CELLS:,} values, too many for such a table.")
    return Table(path, names, [*map(as_column, columns)])


def as_column(array: Array) -> Array:
    """A flat array as a `Table` keeps it: floats if it is numeric, and otherwise strings."""
    if array.dtype.kind in "fiu":
        return array.astype(float)
    cells = [c.decode(errors="replace") if isinstance(c, bytes) else str(c) for c in array]
    return np.array(cells, dtype=object)


def _read_numpy(path: Path) -> dict[str, Array]:
    if not zipfile.is_zipfile(path):
        _check_size(path, path.stat().st_size)
        return {"": np.load(path, allow_pickle=False)}
    with zipfile.ZipFile(path) as archive:
        if not all(name.endswith(".npy") for name in archive.namelist()):
            raise InputError(f"{path} is a workbook or an archive; save its table as CSV.")
        _check_size(path, sum(member.file_size for member in archive.infolist()))
    with np.load(path, allow_pickle=False) as file:
        return {name: np.asarray(array) for name, array in file.items()}


def _read_hdf5(path: Path) -> dict[str, Array]:
    """Each dataset under its last name or, if two share one, all under their whole paths."""
    with path.open("rb") as stream, h5py.File(stream) as file:
        items: dict[str, h5py.HLObject] = {}
        file.visititems(items.__setitem__)
        datasets = {name: item for name, item in items.items() if isinstance(item, h5py.Dataset)}
        if any(data.external or data.is_virtual for data in datasets.values()):
            raise InputError(f"{path} keeps its data in other files; save it as one.")
        _check_size(path, sum(data.nbytes for data in datasets.values()))
        arrays = {name: np.asarray(data[()]) for name, data in datasets.items()}
    by_last_name = {name.rpartition("/")[2]: array for name, array in arrays.items()}
    return by_last_name if len(by_last_name) == len(arrays) else arrays


def _check_size(path: Path, size: int) -> None:
    if size > _MAX_BYTES:
        raise InputError(f"{path} holds over {_MAX_BYTES // 10**9} GB; save fewer of its rows.")
