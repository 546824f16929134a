import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emuherd.protocol import frames
from emuherd.protocol.uploads import DamagedUploadError, Upload, pack, unpack
from emuherd.protocol.work import MAX_REASON_LENGTH, Outcome
from emuherd_worker.volunteer.outbox import Outbox

LEASE = "ab" * 16
OUTCOME = Outcome(seconds=1, elapsed=1)


@given(st.floats(0, 0.999), st.booleans())
def test_a_damaged_file_is_dropped_and_the_rest_kept(tmp_path, fraction, cut):
    outbox = Outbox(tmp_path / "outbox")
    for attempt, payload in ((1, b"first" * 40), (2, b"second")):
        outbox.put(Upload.of(LEASE, attempt, OUTCOME, payload), payload)
    path = min(outbox.folder.iterdir())
    content = path.read_bytes()
    place = int(fraction * len(content))
    path.write_bytes(content[:place] + (b"" if cut else b"\xff" + content[place + 1 :]))
    assert [(upload.attempt, payload) for upload, payload in outbox.uploads()] == [(2, b"second")]
    assert (len(outbox), outbox.leases()) == (1, {LEASE})


def test_an_uploads_header_holds_the_longest_failure_and_little_more():
    failure = Outcome(seconds=1, elapsed=1, failure="\x01" * MAX_REASON_LENGTH)
    upload = Upload.of(LEASE, 1, failure, b"")
    assert unpack(io.BytesIO(pack(upload, b"")), 10**6) == (upload, b"")
    padded = frames.packed(upload.model_dump_json().encode() + b" " * 16_000, b"")
    with pytest.raises(DamagedUploadError):
        unpack(io.BytesIO(padded), 10**6)
