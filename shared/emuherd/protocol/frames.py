"""Byte strings in a pipe, a file or an upload, each after its length."""

import io
import sys
from typing import IO

_LENGTH_BYTES = 8


def send(pipe: IO[bytes], *frames: bytes) -> None:
    for frame in frames:
        pipe.write(len(frame).to_bytes(_LENGTH_BYTES) + frame)
    pipe.flush()


def receive(pipe: IO[bytes], most_bytes: int = sys.maxsize) -> bytes:
    """Raises EOFError unless a whole frame arrives, of at most that size."""
    header = pipe.read(_LENGTH_BYTES)
    length = int.from_bytes(header)
    frame = pipe.read(length) if length <= most_bytes else b""
    if len(header) < _LENGTH_BYTES or len(frame) < length:
        raise EOFError
    return frame


def packed(*parts: bytes) -> bytes:
    send(stream := io.BytesIO(), *parts)
    return stream.getvalue()
