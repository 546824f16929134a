"""Emulator files: HDF5 that holds numbers and JSON text, and no code. See docs/formats.md."""

import hashlib
import warnings
from os import PathLike
from pathlib import Path
from typing import BinaryIO, Literal

import h5py
import numpy as np
from pydantic import JsonValue

from emuherd.arrays import Array
from emuherd.emulator import Emulator
from emuherd.errors import EmulatorFileError, InputError
from emuherd.models.components import ComponentModel
from emuherd.observables import Observable
from emuherd.parameters import ParameterSpace
from emuherd.predictor import Predictor
from emuherd.schema import Record

FORMAT = "emuherd-emulator"
FORMAT_VERSION = 1
#: Its name in a campaign's folder, and in each version's.
EMULATOR_FILE = "emulator.h5"
READY_MADE = Path(__file__).parent / "pretrained"

#: A campaign puts a file with this suffix beside an emulator that rests on withdrawn results.
MARK = ".withdrawn"

_MOST_BYTES = 2**30


class _Entry(Record):
    observable: Observable
    baseline: str
    model: Literal["gaussian_process"] = "gaussian_process"


class _Description(Record):
    space: ParameterSpace
    observables: tuple[_Entry, ...]
    provenance: dict[str, JsonValue]


def save(emulator: Emulator, target: Path | BinaryIO) -> None:
    description = _Description(
        space=emulator.space,
        observables=tuple(
            _Entry(observable=each.observable, baseline=each.baseline) for each in emulator.values()
        ),
        provenance=dict(emulator.provenance),
    )
    arrays = {"description": np.frombuffer(description.model_dump_json().encode(), np.uint8)}
    for name, predictor in emulator.items():
        arrays |= {f"models/{name}/{key}": each for key, each in predictor.model.arrays().items()}
    with h5py.File(target, "w") as file:
        # Fixed-length text stays out of HDF5's heap, where damage can hang the library.
        file.attrs["format"] = np.bytes_(FORMAT)
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["sha256"] = np.bytes_(_checksum(arrays))
        for name, array in arrays.items():
            file[name] = array


def load(source: str | PathLike[str]) -> Emulator:
    ready = {path.stem: path for path in READY_MADE.glob("*.h5")}
    path = Path(source)
    if isinstance(source, str) and source in ready:
        if path.exists():
            raise EmulatorFileError(
                f"'{source}' is both a ready-made emulator and a path here; write './{source}' for "
                "yours, or rename it."
            )
        path = ready[source]
    path = path / EMULATOR_FILE if path.is_dir() else path
    if not path.is_file():
        raise EmulatorFileError(
            f"There is no emulator at '{path}'; give a trained campaign, an emulator file, or one "
            f"of the ready-made names: {', '.join(sorted(ready))}."
        )
    if path.with_suffix(MARK).exists():
        advice = "wait until they are computed again, and train anew"
        warnings.warn(f"'{path}' rests on results that were withdrawn; {advice}.", stacklevel=3)
    try:
        return _build(_read(path))
    except EmulatorFileError:
        raise
    except InputError as error:
        raise EmulatorFileError(f"'{path}' may need a newer emuherd: {error}") from None
    except PermissionError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise EmulatorFileError(
            f"'{path}' is cut off, damaged or not an emulator file; copy or train it again."
        ) from error


def _read(path: Path) -> dict[str, Array]:
    with h5py.File(path, "r", locking=False) as file:
        if not np.array_equal(file.attrs.get("format"), np.bytes_(FORMAT)):
            raise EmulatorFileError(
                f"'{path}' is HDF5 but not an emuherd emulator; a campaign's is its emulator.h5."
            )
        if (version := int(file.attrs["format_version"])) != FORMAT_VERSION:
            raise EmulatorFileError(
                f"'{path}' has format version {version}, and this emuherd reads version "
                f"{FORMAT_VERSION}; upgrade emuherd."
            )
        # Visiting follows no link into another file.
        found: dict[str, h5py.HLObject] = {}
        file.visititems(found.__setitem__)
        datasets = {name: each for name, each in found.items() if isinstance(each, h5py.Dataset)}
        for each in datasets.values():
            if each.external or each.is_virtual or each.dtype not in (np.float64, np.uint8):
                raise ValueError("a dataset is not plain numbers")
        if sum(each.nbytes for each in datasets.values()) > _MOST_BYTES:
            raise EmulatorFileError(f"'{path}' holds over 1 GiB, more than any emulator.")
        arrays = {name: each[...] for name, each in datasets.items()}
        if _checksum(arrays).encode() != file.attrs["sha256"]:
            raise ValueError("the checksum differs")
    return arrays


def _build(arrays: dict[str, Array]) -> Emulator:
    description = _Description.model_validate_json(arrays["description"].tobytes())
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("a value is not finite")
    predictors = []
    for entry in description.observables:
        prefix = f"models/{entry.observable.name}/"
        model = ComponentModel.from_arrays(
            {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}
        )
        if model.mean.size != np.prod(entry.observable.shape):
            raise ValueError("a model doesn't fit its observable's axes")
        predictors.append(Predictor(entry.observable, description.space, entry.baseline, model))
    return Emulator(description.space, predictors, description.provenance)


def _checksum(arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(name.encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
