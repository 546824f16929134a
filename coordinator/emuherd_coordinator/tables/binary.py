"""Named arrays from NumPy's and HDF5 files. Nothing is unpickled, and no link is followed."""

import zipfile
import zlib
from pathlib import Path

import h5py
import numpy as np

from emuherd.arrays import Array, Arrays
from emuherd.errors import InputError
from emuherd_coordinator.tables.table import Table

MOST_BYTES = 2 * 10**9
_MOST_CELLS = 5 * 10**7
_SIGNATURES = (b"PK\x03\x04", b"\x93NUM", b"\x89HDF")


def is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _SIGNATURES


def read_arrays(path: Path) -> dict[str, Array]:
    """A record array gives one for each field, and a .npy file one with no name."""
    try:
        found = _hdf5(path) if h5py.is_hdf5(path) else _numpy(path)
    except InputError:
        raise
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{path} is damaged, or holds Python objects, which are never loaded; save plain "
            "arrays, as with numpy.savez(file, **arrays)."
        ) from None
    arrays: dict[str, Array] = {}
    for name, array in found.items():
        arrays |= (
            {key: array[key] for key in array.dtype.names} if array.dtype.names else {name: array}
        )
    return arrays


def as_table(path: Path, arrays: Arrays) -> Table:
    """Flat arrays of one length are columns. A lone matrix is a table with no header."""
    if len(arrays) == 1 and (only := next(iter(arrays.values()))).ndim == 2:
        names, columns = [], list(only.T)
    else:
        names, columns = list(arrays), list(arrays.values())
        names = [] if names == [""] else names
    if len({each.shape for each in columns}) != 1 or columns[0].ndim != 1 or not len(columns[0]):
        shapes = ", ".join(f"{name} {each.shape}" for name, each in list(arrays.items())[:20])
        raise InputError(f"{path} must hold flat arrays of one length; it has {shapes or 'none'}.")
    if len(columns) * len(columns[0]) > _MOST_CELLS:
        raise InputError(f"{path} has over {_MOST_CELLS:,} values, too many for such a table.")
    return Table(path, names, [as_column(each) for each in columns])


def as_column(array: Array) -> Array:
    """Floats, or else strings."""
    if array.dtype.kind in "fiu":
        return array.astype(float)
    cells = [c.decode(errors="replace") if isinstance(c, bytes) else str(c) for c in array]
    return np.array(cells, dtype=object)


def _numpy(path: Path) -> dict[str, Array]:
    if not zipfile.is_zipfile(path):
        _check_size(path, path.stat().st_size)
        return {"": np.load(path, allow_pickle=False)}
    with zipfile.ZipFile(path) as archive:
        if not all(name.endswith(".npy") for name in archive.namelist()):
            raise InputError(f"{path} is a workbook or an archive; save its table as CSV.")
        _check_size(path, sum(each.file_size for each in archive.infolist()))
    with np.load(path, allow_pickle=False) as file:
        return {name: np.asarray(each) for name, each in file.items()}


def _hdf5(path: Path) -> dict[str, Array]:
    with path.open("rb") as stream, h5py.File(stream) as file:
        found: dict[str, h5py.HLObject] = {}
        file.visititems(found.__setitem__)
        datasets = {name: each for name, each in found.items() if isinstance(each, h5py.Dataset)}
        if any(each.external or each.is_virtual for each in datasets.values()):
            raise InputError(f"{path} keeps its data in other files; save it as one.")
        _check_size(path, sum(each.nbytes for each in datasets.values()))
        short = [name.rpartition("/")[2] for name in datasets]
        names = short if len(set(short)) == len(short) else datasets
        return {n: np.asarray(each[()]) for n, each in zip(names, datasets.values(), strict=True)}


def _check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"{path} holds over {MOST_BYTES // 10**9} GB; save fewer of its rows.")
