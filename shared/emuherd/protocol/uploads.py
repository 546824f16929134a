"""Finished work as bytes. One parcel is a file in an outbox, and several in a row are a bundle."""

import hashlib
from typing import IO, Self

from pydantic import ValidationError

from emuherd.errors import InputError
from emuherd.protocol import frames
from emuherd.protocol.work import Digest, LeaseId, Outcome
from emuherd.schema import Record

MOST_BUNDLE_BYTES = 2_000_000
#: Parsing JSON can take fifty times its size. The longest failure's reason fits.
_MOST_LABEL_BYTES = 16_000


class DamagedUploadError(InputError):
    """The message is a clause: 'a parcel ...'."""


class Upload(Record):
    lease: LeaseId
    attempt: int
    outcome: Outcome
    digest: Digest

    @classmethod
    def of(cls, lease: str, attempt: int, outcome: Outcome, payload: bytes) -> Self:
        return cls(lease=lease, attempt=attempt, outcome=outcome, digest=_digest(payload))


def pack(parcel: Upload, payload: bytes) -> bytes:
    return frames.packed(parcel.model_dump_json().encode(), payload)


def unpack(stream: IO[bytes], most_bytes: int) -> tuple[Upload, bytes]:
    try:
        parcel = Upload.model_validate_json(frames.receive(stream, _MOST_LABEL_BYTES))
        payload = frames.receive(stream, most_bytes)
    except (EOFError, ValidationError):
        raise DamagedUploadError("a parcel is cut off or malformed") from None
    if _digest(payload) != parcel.digest:
        raise DamagedUploadError("a parcel doesn't match its checksum")
    return parcel, payload


def _digest(payload: bytes) -> str:
    return hashlib.sha256(payload).hexdigest()
