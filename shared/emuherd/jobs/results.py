"""A result's bytes: safetensors, which hold nothing but named arrays."""

import math
from collections.abc import Collection, Mapping

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from emuherd.arrays import Array, Arrays, Values
from emuherd.errors import InputError
from emuherd.jobs.kind import JobKind
from emuherd.jobs.outputs import CountsOutput, Output, TableOutput

_HEADER_BYTES_PER_ARRAY = 256
#: results.h5 keeps tables in single precision.
_MAX_TABLE_VALUE = 1e30


class BadResultError(InputError):
    """Bytes that are not the arrays that the job gives. The message is a clause: 'it ...'."""


def encode(arrays: Arrays) -> bytes:
    """Return the bytes of a result with these arrays, in double precision."""
    return safetensors.numpy.save(
        {name: np.array(array, dtype=np.float64, order="C") for name, array in arrays.items()}
    )


def only(payload: bytes, names: Collection[str]) -> bytes:
    """Return the bytes of a result that has been checked, without its other outputs."""
    arrays = safetensors.numpy.load(payload)
    return safetensors.numpy.save({name: array for name, array in arrays.items() if name in names})


def size_limit(outputs: Mapping[str, Output]) -> int:
    """Return the most bytes that a result with these outputs can have."""
    return sum(8 * math.prod(output.shape) + _HEADER_BYTES_PER_ARRAY for output in outputs.values())


def decode(payload: bytes, outputs: Mapping[str, Output]) -> dict[str, Array]:
    """Return a result's arrays, or raise `BadResultError` unless they are just these outputs."""
    if len(payload) > size_limit(outputs):
        raise BadResultError(f"its result is over the job's {size_limit(outputs)} bytes")
    try:
        arrays = safetensors.numpy.load(payload)
    except (SafetensorError, KeyError, ValueError, TypeError):
        raise BadResultError("its result is not a safetensors file of plain arrays") from None
    if arrays.keys() != outputs.keys():
        raise BadResultError(f"its result does not hold just {', '.join(outputs)}")
    for name, output in outputs.items():
        array = arrays[name]
        shape = output.shape
        if isinstance(output, TableOutput) and array.ndim:
            shape = (min(len(array), output.most_rows), shape[1])
        if array.dtype != np.float64 or array.shape != shape:
            raise BadResultError(f"its {name} is not float64 of shape {shape}")
        if not np.isfinite(array).all():
            raise BadResultError(f"its {name} holds NaN or infinity")
        if output.positive and not (array > 0).all():
            raise BadResultError(f"its {name} is not positive everywhere")
        if isinstance(output, TableOutput) and (np.abs(array) > _MAX_TABLE_VALUE).any():
            raise BadResultError(f"its {name} holds a number over {_MAX_TABLE_VALUE:g}")
        if isinstance(output, CountsOutput) and not _are_counts(array):
            raise BadResultError(f"its {name} is not whole numbers that fall with size")
    return arrays


def check_possible(
    arrays: Arrays, kind: JobKind, outputs: Mapping[str, Output], point: Values
) -> None:
    """Raise `BadResultError` if its kind finds a decoded result impossible at its point."""
    with np.errstate(all="ignore"):  # A stranger's numbers may overflow.
        if impossibility := next(iter(kind.impossibilities(arrays, outputs, point)), None):
            raise BadResultError(impossibility)


def _are_counts(array: Array) -> bool:
    whole = (array == np.rint(array)) & (array < 2**53)
    return bool(whole.all() and (np.diff(array, axis=0, append=0) <= 0).all())
