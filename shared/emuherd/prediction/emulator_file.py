"""Emulator files: HDF5 with numbers and JSON text, and no code. See docs/reference/formats.md."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from pydantic import JsonValue

from emuherd.arrays import Array, within
from emuherd.errors import EmulatorFileError, InputError
from emuherd.models import find_model
from emuherd.models.ellipsoid import Ellipsoid
from emuherd.models.repeated_values import BetweenLevels
from emuherd.models.shared_error import SharedError
from emuherd.numerics.points import Points
from emuherd.observables import Observable
from emuherd.parameters import ParameterSpace
from emuherd.prediction.parts import Part, TrainedPart
from emuherd.prediction.predictor import Predictor
from emuherd.schema import Record

FORMAT = "emuherd-emulator"
FORMAT_VERSION = 6
_MAX_BYTES = 2**30
_PACKED = {"compression": "gzip", "shuffle": True}
_TYPES = (np.float64, np.float32, np.uint8)


class Contents(NamedTuple):
    """What an emulator file holds."""

    space: ParameterSpace
    predictors: Sequence[Predictor]
    provenance: Mapping[str, Any]


class _Entry(Record):
    """One part of an observable, as the file's description lists it."""

    observable: Observable
    baseline: str
    model: str = "gaussian_process"  # The only kind in format 1.
    #: For a part of a sum: the observable that it adds to, and the parameter that it is times.
    part_of: Observable | None = None
    weight: str | None = None
    #: Its parameters in order, unless they are just the emulator's.
    parameters: tuple[str, ...] = ()

    @property
    def prefix(self) -> str:
        whole = f"{self.part_of.name}/" if self.part_of else ""
        return f"models/{whole}{self.observable.name}/"


class _Description(Record):
    space: ParameterSpace
    observables: tuple[_Entry, ...]
    provenance: dict[str, JsonValue]


def write(contents: Contents, target: Path | BinaryIO) -> None:
    """Write the contents to a path or a stream, in the latest format."""
    import h5py  # A worker imports this package too, and needs no HDF5.

    parts = [trained for predictor in contents.predictors for trained in predictor.parts]
    description = _Description(
        space=contents.space,
        observables=tuple(
            _Entry(
                observable=trained.part.observable,
                baseline=trained.part.baseline_name,
                model=trained.model.kind,
                part_of=None
                if trained.part.observable == trained.part.whole
                else trained.part.whole,
                weight=trained.part.weight,
                parameters=()
                if (names := trained.part.space.names) == contents.space.names
                else names,
            )
            for trained in parts
        ),
        provenance=dict(contents.provenance),
    )
    arrays = {"description": np.frombuffer(description.model_dump_json().encode(), np.uint8)}
    for entry, part in zip(description.observables, parts, strict=True):
        std = part.interpolation_std
        part_arrays = part.model.arrays() | ({"domain": part.domain.rows} if part.domain else {})
        part_arrays |= {} if std is None else {"between": std.astype(np.float32)}
        part_arrays |= {
            key: array for level in part.levels for key, array in level.arrays().items()
        }
        part_arrays |= part.shared.arrays() if part.shared else {}
        arrays |= {entry.prefix + key: array for key, array in part_arrays.items()}
    with h5py.File(target, "w") as file:
        # Fixed-length text stays out of HDF5's heap, where damage can hang the library.
        file.attrs["format"] = np.bytes_(FORMAT)
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["sha256"] = np.bytes_(_checksum(arrays))
        for name, array in arrays.items():
            file.create_dataset(name, data=array, **(_PACKED if array.size > 256 else {}))


def read(path: Path) -> Contents:
    """Read a file of any format so far. Raises EmulatorFileError unless it is whole."""
    try:
        return _build(_read_arrays(path))
    except EmulatorFileError:
        raise
    except InputError as error:
        raise EmulatorFileError(
            f"'{path}' may need a newer emuherd, or another package: {error}"
        ) from None
    except PermissionError:
        raise
    except (OSError, LookupError, ValueError, TypeError, RuntimeError) as error:
        raise EmulatorFileError(
            f"'{path}' is cut off, damaged or not an emulator file; copy or train it again."
        ) from error


def _read_arrays(path: Path) -> dict[str, Array]:
    """The file's datasets, once their types, size and checksum have been checked."""
    import h5py

    # As a stream it takes no lock, and doesn't clash with the caller's own h5py.File of it.
    with path.open("rb") as stream, h5py.File(stream) as file:
        if not np.array_equal(file.attrs.get("format"), np.bytes_(FORMAT)):
            raise EmulatorFileError(
                f"'{path}' is HDF5 but not an emuherd emulator; a campaign's is its emulator.h5."
            )
        if not 1 <= (version := int(file.attrs["format_version"])) <= FORMAT_VERSION:
            raise EmulatorFileError(
                f"'{path}' has format version {version}, and this emuherd reads up to "
                f"{FORMAT_VERSION}; upgrade emuherd."
            )
        # Visiting follows no link into another file.
        found: dict[str, h5py.HLObject] = {}
        file.visititems(found.__setitem__)
        datasets = {
            name: dataset for name, dataset in found.items() if isinstance(dataset, h5py.Dataset)
        }
        for dataset in datasets.values():
            if dataset.external or dataset.is_virtual or dataset.dtype not in _TYPES:
                raise ValueError("a dataset is not plain numbers")
        if sum(dataset.nbytes for dataset in datasets.values()) > _MAX_BYTES:
            raise EmulatorFileError(f"'{path}' holds over 1 GiB, more than any emulator.")
        arrays = {name: dataset[...] for name, dataset in datasets.items()}
        if _checksum(arrays).encode() != file.attrs["sha256"]:
            raise ValueError("the checksum differs")
    return arrays


def _build(arrays: dict[str, Array]) -> Contents:
    description = _Description.model_validate_json(arrays["description"].tobytes())
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("a value is not finite")
    sums, space_of = defaultdict(list), cache(description.space.only)
    for entry in description.observables:
        space = space_of(entry.parameters or description.space.names)
        [centre] = space.points(np.full((1, len(space.varied)), 0.5))
        part_arrays = {
            name: array.astype(float) if array.dtype == np.float32 else array
            for name, array in within(arrays, entry.prefix).items()
        }
        model = find_model(entry.model).read(part_arrays)
        whole = entry.part_of or entry.observable
        part = Part(whole, entry.observable, space, entry.baseline, entry.weight)
        with np.errstate(all="ignore"):
            # This raises unless the model takes just these inputs.
            values = model.predict(part.inputs(Points(centre))[1])
        if values.shape != (math.prod(entry.observable.shape),):
            raise ValueError("a model doesn't fit its observable's axes")
        domain, between = (
            Ellipsoid(part_arrays["domain"]) if "domain" in part_arrays else None,
            part_arrays.get("between"),
        )
        between = None if between is None else between.reshape(len(whole.axes), *whole.shape)
        levels = BetweenLevels.all_from_arrays(part_arrays, len(space.varied), len(values))
        shared = SharedError.from_arrays(part_arrays, whole.shape)
        sums[whole].append(TrainedPart(part, model, domain, between, levels, shared))
    predictors = [Predictor(whole, parts[0].part.space, parts) for whole, parts in sums.items()]
    return Contents(description.space, predictors, description.provenance)


def _checksum(arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(name.encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
