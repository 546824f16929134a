"""A result's maps, which are files of their own. The result holds each one's SHA-256."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from emuherd.arrays import Array, Arrays
from emuherd.files import atomic_writer
from emuherd.jobs.outputs import MAP_HEADER_BYTES, MapOutput, Output
from emuherd.jobs.results import BadResultError

_PIXEL = np.dtype("<f4")
_PIXELS_AT_ONCE = 2**20


def map_outputs(outputs: Mapping[str, Output]) -> dict[str, MapOutput]:
    """Return those of these outputs that are maps."""
    return {name: output for name, output in outputs.items() if isinstance(output, MapOutput)}


def with_checksums(arrays: Arrays, outputs: Mapping[str, Output], folder: Path | None) -> Arrays:
    """Return a function's arrays with a checksum for each map. Any folder gets each as NAME.npy."""
    arrays = dict(arrays)
    for name, output in map_outputs(outputs).items():
        pixels = np.ascontiguousarray(arrays.get(name, ()), _PIXEL)
        if pixels.shape != (output.pixels,) or not np.isfinite(pixels).all():
            raise BadResultError(f"its {name} is not {output.pixels} finite numbers")
        checksum = hashlib.sha256(header := _header(output))
        checksum.update(pixels.data)
        arrays[name] = _as_row(checksum.digest())
        if folder:
            with atomic_writer(folder / f"{name}.npy") as file:
                file.writelines([header, pixels.data])
    return arrays


def map_files(folder: Path) -> list[Path]:
    """Return the files that `with_checksums` wrote in a folder."""
    return sorted(folder.glob("*.npy"))


def read_map(file: Path, output: MapOutput, row: Array) -> Array:
    """Map a file's pixels into memory, or raise `BadResultError` unless `row` is its checksum."""
    try:
        with file.open("rb") as stream:
            checksum = hashlib.file_digest(stream, "sha256").digest()
            whole = stream.tell() == output.file_bytes and np.array_equal(_as_row(checksum), row)
            stream.seek(0)
            if not whole or stream.read(MAP_HEADER_BYTES) != _header(output):
                raise BadResultError(f"its {output.name} doesn't match its checksum")
            pixels = np.memmap(stream, _PIXEL, "r", MAP_HEADER_BYTES)
    except FileNotFoundError:
        raise BadResultError(f"its {output.name} is missing") from None
    if not np.isfinite(pixels).all():
        raise BadResultError(f"its {output.name} holds NaN or infinity")
    return pixels


def rms_difference(one: Array, other: Array) -> float:
    """Return that of two maps, as a fraction of the smaller of their standard deviations."""
    sums, pieces = np.zeros(5), range(0, len(one), _PIXELS_AT_ONCE)
    for a, b in (
        (own[at : at + _PIXELS_AT_ONCE].astype(float) for own in (one, other)) for at in pieces
    ):
        sums += a.sum(), b.sum(), a @ a, b @ b, (a - b) @ (a - b)
    means, squares, difference = np.split(sums / len(one), [2, 4])
    return float(np.sqrt(difference[0] / max((squares - means**2).min(), 1e-200)))


def _header(output: MapOutput) -> bytes:
    """That of a .npy file. It is written out, so that a stranger's is compared and never parsed."""
    start, fields = b"\x93NUMPY\x01\x00", {"descr": "<f4", "fortran_order": False}
    text = (
        repr(fields | {"shape": (output.pixels,)}).ljust(MAP_HEADER_BYTES - len(start) - 3) + "\n"
    )
    return start + len(text).to_bytes(2, "little") + text.encode()


def _as_row(checksum: bytes) -> Array:
    return np.frombuffer(checksum, ">u2")[None].astype(float)
