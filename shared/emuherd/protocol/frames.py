"""Length-prefixed byte strings, for pipes, files and uploads."""

import io
import sys
from typing import IO

_LENGTH_BYTES = 8


def send(pipe: IO[bytes], *frames: bytes) -> None:
    """Write each frame after its length, and flush."""
    for frame in frames:
        pipe.write(len(frame).to_bytes(_LENGTH_BYTES) + frame)
    pipe.flush()


def receive(pipe: IO[bytes], max_bytes: int = sys.maxsize) -> bytes:
    """Read one frame. Raises EOFError if it is cut off or longer than `max_bytes`."""
    header = pipe.read(_LENGTH_BYTES)
    length = int.from_bytes(header)
    frame = pipe.read(length) if length <= max_bytes else b""
    if len(header) < _LENGTH_BYTES or len(frame) < length:
        raise EOFError
    return frame


def packed(*parts: bytes) -> bytes:
    """Return the bytes that `send` would write."""
    send(stream := io.BytesIO(), *parts)
    return stream.getvalue()
