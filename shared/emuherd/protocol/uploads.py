"""Finished work as bytes: one upload in each file of an outbox, or several in a bundle."""

import hashlib
from typing import IO, Self

from pydantic import ValidationError

from emuherd.errors import InputError
from emuherd.protocol import frames
from emuherd.protocol.work import Digest, LeaseId, Outcome
from emuherd.schema import Record

MAX_BUNDLE_BYTES = 2_000_000
#: Parsing JSON can take fifty times its size. The longest failure's reason fits.
_MAX_HEADER_BYTES = 16_000


class DamagedUploadError(InputError):
    """An upload can't be read. The message is a clause: 'an upload ...'."""


class Upload(Record):
    """The header of an upload: its attempt, how that ended, and the checksum of the result."""

    lease: LeaseId
    attempt: int
    outcome: Outcome
    digest: Digest

    @classmethod
    def of(cls, lease: str, attempt: int, outcome: Outcome, payload: bytes) -> Self:
        """Make the header for a result's bytes."""
        return cls(lease=lease, attempt=attempt, outcome=outcome, digest=_digest(payload))


def pack(upload: Upload, payload: bytes) -> bytes:
    """Join a header and its result into bytes."""
    return frames.packed(upload.model_dump_json().encode(), payload)


def unpack(stream: IO[bytes], max_bytes: int) -> tuple[Upload, bytes]:
    """Read one header and its result of at most `max_bytes`, and verify the checksum."""
    try:
        upload = Upload.model_validate_json(frames.receive(stream, _MAX_HEADER_BYTES))
        payload = frames.receive(stream, max_bytes)
    except (EOFError, ValidationError):
        raise DamagedUploadError("an upload is cut off or malformed") from None
    if _digest(payload) != upload.digest:
        raise DamagedUploadError("an upload doesn't match its checksum")
    return upload, payload


def _digest(payload: bytes) -> str:
    return hashlib.sha256(payload).hexdigest()
