"""An export's bytes: a line that names the format, and an xz stream of records and arrays."""

import lzma
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydantic import ValidationError

from emuherd.arrays import Array
from emuherd.errors import InputError, first_problem
from emuherd.files import atomic_writer
from emuherd.schema import Record

FORMAT = b"emuherd-export "
FORMAT_VERSION = 1
#: The most numbers that an array, or one block of runs, may have. This bounds a reader's memory.
MAX_VALUES = 2**24
_MAX_RECORD_BYTES = 2**26
#: The bytes are small numbers, on which neither the byte before nor the position has any bearing.
_FILTERS = [{"id": lzma.FILTER_LZMA2, "preset": 6, "lc": 0, "lp": 0, "pb": 0}]

R = TypeVar("R", bound=Record)


class BadExportError(InputError):
    """A file that is damaged, or that no export gave. The message names it."""

    def __init__(self, path: Path, clause: str) -> None:
        super().__init__(f"{path} can't be used, as {clause.rstrip('.')}; ask for a new export.")


class StreamWriter:
    """Writes records and arrays, to be read in the same order."""

    def __init__(self, stream: lzma.LZMAFile) -> None:
        self._stream = stream

    def record(self, record: Record) -> None:
        """Write a record as one line of JSON."""
        line = record.model_dump_json().encode() + b"\n"
        if len(line) > _MAX_RECORD_BYTES:
            raise InputError("The campaign has too many points for one file; use --tier.")
        self._stream.write(line)

    def integers(self, array: Array) -> None:
        """Write whole numbers, with those rows together that need equally many bits."""
        rows = array.astype(np.int64).reshape(-1, array.shape[-1])
        folded = ((rows << 1) ^ (rows >> 63)).view(np.uint64)  # 0, -1, 1, ... become 0, 1, 2, ...
        bits = np.frexp(folded.max(axis=1).astype(float))[1].clip(0, 64).astype(np.uint8)
        self._stream.write(bits.tobytes())
        for shift, chosen in _byte_planes(bits):
            self._stream.write((folded[chosen] >> shift).astype(np.uint8).tobytes())


class StreamReader:
    """Reads records and arrays. It never unpacks more bytes than their stated sizes allow."""

    def __init__(self, path: Path, stream: lzma.LZMAFile) -> None:
        self.path, self._stream = path, stream

    def record(self, kind: type[R]) -> R:
        """Read a record of this kind."""
        try:
            return kind.model_validate_json(self._stream.readline(_MAX_RECORD_BYTES))
        except ValidationError as error:
            raise BadExportError(self.path, first_problem(error).split(";")[0][:200]) from None

    def integers(self, *shape: int) -> Array:
        """Read an array of whole numbers."""
        if math.prod(shape) > MAX_VALUES:
            raise BadExportError(self.path, f"it has an array of over {MAX_VALUES:,} numbers")
        bits = self._bytes(math.prod(shape[:-1]))
        folded = np.zeros((len(bits), shape[-1]), np.uint64)
        for shift, chosen in _byte_planes(bits):
            plane = self._bytes(len(chosen) * shape[-1]).reshape(-1, shape[-1])
            folded[chosen] |= plane.astype(np.uint64) << shift
        return ((folded >> 1) ^ -(folded & 1)).view(np.int64).reshape(shape)

    def finish(self) -> None:
        """Check that nothing is left. Only here is the stream's checksum sure to be compared."""
        if self._stream.read(1):
            raise BadExportError(self.path, "it holds more than it lists")

    def _bytes(self, count: int) -> Array:
        if len(content := self._stream.read(count)) < count:
            raise EOFError
        return np.frombuffer(content, np.uint8)


def _byte_planes(bits: Array) -> Iterator[tuple[np.uint64, Array]]:
    """Yield each byte's shift, from the lowest, and the rows that have it, from the narrowest."""
    order = np.argsort(bits, kind="stable")
    for shift in range(0, 64, 8):
        yield np.uint64(shift), order[bits[order] > shift]


def as_integers(values: Array) -> Array:
    """Return the bits of floats as whole numbers, which `as_floats` undoes."""
    return np.ascontiguousarray(values, np.float64).view(np.int64)


def as_floats(integers: Array) -> Array:
    """Return the floats that have these bits."""
    return integers.view(np.float64)


def is_export(path: Path) -> bool:
    """Whether a path is a file that begins as an export does."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(FORMAT)) == FORMAT


@contextmanager
def writing(path: Path) -> Iterator[StreamWriter]:
    """Write an export, which takes its place only if the block ends without an error."""
    with atomic_writer(path) as file:
        file.write(b"%s%d\n" % (FORMAT, FORMAT_VERSION))
        with lzma.LZMAFile(file, "w", filters=_FILTERS) as stream:
            yield StreamWriter(stream)


@contextmanager
def reading(path: Path) -> Iterator[StreamReader]:
    """Open an export. Within the block, any damage to it raises `BadExportError`."""
    with path.open("rb") as file:
        version = file.readline(32).removeprefix(FORMAT).removesuffix(b"\n")
        if version.isdigit() and int(version) > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer emuherd; upgrade this one.")
        try:
            with lzma.LZMAFile(file, format=lzma.FORMAT_XZ) as stream:
                yield StreamReader(path, stream)
        except (lzma.LZMAError, EOFError):
            raise BadExportError(path, "it is damaged or cut short") from None
