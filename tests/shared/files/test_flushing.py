"""On macOS, only F_FULLFSYNC reaches the drive."""

import errno
import fcntl
import os
import stat
import sys

import pytest

from emuherd.files import write_atomically
from emuherd_coordinator.ledger.database import Ledger

F_FULLFSYNC = 51


@pytest.mark.parametrize("supported", [True, False])
def test_macos_flushes_the_file_and_then_its_folder(tmp_path, monkeypatch, supported):
    flushed = []

    def flush(descriptor, how="fsync"):
        if how == F_FULLFSYNC and not supported:
            raise OSError(errno.ENOTSUP, "Operation not supported")
        flushed.append((how, stat.S_ISDIR(os.fstat(descriptor).st_mode)))

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
        patch.setattr(fcntl, "fcntl", flush)
        patch.setattr(os, "fsync", flush)
        write_atomically(tmp_path / "file", b"bytes")
    how = F_FULLFSYNC if supported else "fsync"
    assert flushed == [(how, False), (how, True)]


def test_the_ledger_asks_for_full_flushes(tmp_path):
    with Ledger(tmp_path / "ledger").reading() as db:
        assert db.execute("PRAGMA fullfsync").fetchone()[0] == 1
