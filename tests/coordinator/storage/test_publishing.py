"""The emulator files follow the ledger, whoever changes that."""

import errno
import shutil
import sqlite3
from contextlib import closing, contextmanager

import pytest

import emuherd
from emuherd.errors import EmuherdError
from emuherd.prediction.loading import read_emulator
from emuherd_coordinator.admin import access
from emuherd_coordinator.admin.backup import back_up
from emuherd_coordinator.ledger import results
from emuherd_coordinator.running import train_emulator
from emuherd_coordinator.storage import publishing
from emuherd_coordinator.storage.folder import Folder
from tests.campaigns import Crowd, query, unwatched
from tests.stored import RELEASES, unpack


@pytest.fixture
def crowd(tmp_path, monkeypatch):
    monkeypatch.setattr("emuherd_coordinator.training.report.page.write_report", unwatched)
    crowd = Crowd(tmp_path / "campaign", alone=True)
    crowd.finish(crowd.join(trusted=True))
    train_emulator(crowd.folder, unwatched)
    return crowd


def withdraw_latest(crowd):
    [(latest,)] = query(crowd.path, "SELECT max(id) FROM results")
    with crowd.folder.ledger.writing() as db:
        results.withdraw(db, latest, "a test says so", crowd.now)


def mark_behind_its_back(path):
    with closing(sqlite3.connect(path / "ledger.sqlite")) as db, db:
        db.execute("UPDATE emulators SET marked = 1")


def test_any_transaction_that_withdraws_a_result_marks_the_files(crowd, tmp_path):
    withdraw_latest(crowd)
    assert read_emulator(crowd.folder.emulator).withdrawn
    assert read_emulator(crowd.folder.emulator_files.path(1)).withdrawn
    assert back_up(crowd.folder, tmp_path / "copy") == []


@pytest.mark.parametrize("file_marked", [False, True])
@pytest.mark.parametrize("release", RELEASES)
def test_opening_finishes_a_marking_that_was_cut_short(tmp_path, release, file_marked):
    """Release 0.5.0 also left a marked file with its old digest in the ledger."""
    path = unpack(release, "linear", tmp_path)
    mark_behind_its_back(path)
    if file_marked:
        file = path / "emulators" / "v0001" / "emulator.h5"
        read_emulator(file).with_provenance(withdrawn=True).save(file)
    folder = Folder(path)
    assert read_emulator(folder.emulator).withdrawn
    assert back_up(folder, tmp_path / "copy") == []


def test_a_file_restored_from_before_its_mark_is_marked_again(crowd, tmp_path):
    file = crowd.folder.emulator_files.path(1)
    earlier = shutil.copy(file, tmp_path)
    withdraw_latest(crowd)
    shutil.copy(earlier, file)
    Folder(crowd.path)
    assert read_emulator(file).withdrawn


def test_the_current_file_is_marked_if_the_clean_version_before_it_is_damaged(crowd):
    crowd.submit(2)
    crowd.finish(crowd.join(trusted=True))
    train_emulator(crowd.folder, unwatched, adopt=True)
    crowd.folder.emulator_files.path(1).write_bytes(b"rot")
    withdraw_latest(crowd)
    assert crowd.status().emulator.version == 1
    assert read_emulator(crowd.folder.emulator).withdrawn


@contextmanager
def full_disk(monkeypatch):
    """Files can't be written, though the ledger still has room."""

    def refuse(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(publishing, "_SECONDS_BETWEEN_RETRIES", 0)
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", refuse)
        yield


def test_a_ban_on_a_full_disk_holds_and_says_so_and_a_later_write_marks(crowd, monkeypatch, caplog):
    with full_disk(monkeypatch):
        reply = access.ban(crowd.folder, "2", crowd.now)
        crowd.wait(10)
    assert crowd.host(2).state == "banned"
    assert "The emulator files couldn't be updated" in reply
    assert caplog.text.count("No space left on device") == 1
    assert not read_emulator(crowd.folder.emulator).withdrawn
    crowd.wait(5)
    assert read_emulator(crowd.folder.emulator).withdrawn
    assert crowd.folder.versions()[0].mark_written
    assert crowd.folder.emulator_files.failure is None


def test_a_command_that_needs_the_current_file_fails_while_it_cannot_be_written(crowd, monkeypatch):
    with full_disk(monkeypatch):
        withdraw_latest(crowd)
        with pytest.raises(EmuherdError, match="couldn't be brought up to date"):
            crowd.folder.updated_emulator()
    assert read_emulator(crowd.folder.updated_emulator()).withdrawn


def test_a_servers_sweep_restores_a_deleted_file(crowd):
    crowd.folder.emulator.unlink()
    crowd.wait(5)
    assert crowd.folder.emulator.read_bytes() == crowd.folder.emulator_files.path(1).read_bytes()


@pytest.mark.parametrize(
    ("recorded", "number", "withdrawn"),
    [(False, 1, False), (False, 2, True), (True, 1, False), (True, 1, True)],
)
def test_another_file_in_a_marked_versions_place_is_neither_marked_nor_published(
    crowd, recorded, number, withdrawn
):
    file = crowd.folder.emulator_files.path(1)
    if recorded:
        withdraw_latest(crowd)
    emuherd.load("mira-titan-linear").with_provenance(version=number, withdrawn=withdrawn).save(
        file
    )
    foreign = file.read_bytes()
    mark_behind_its_back(crowd.path)
    folder = Folder(crowd.path)
    assert file.read_bytes() == foreign
    assert folder.emulator_files.read_intact(folder.versions()[0]) is None
    assert "curve" in read_emulator(folder.emulator)
    assert read_emulator(folder.emulator).withdrawn


@pytest.mark.parametrize("readable", [False, True])
def test_the_users_own_file_outlasts_a_look_and_is_kept_aside_by_a_change(crowd, caplog, readable):
    edited = read_emulator(crowd.folder.emulator).with_provenance(title="Mine").to_bytes()
    own = edited if readable else b"mine"
    earlier = crowd.path / "emulator.kept-1.h5"
    earlier.write_bytes(b"kept before")
    crowd.folder.emulator.write_bytes(own)
    mark_behind_its_back(crowd.path)
    folder = Folder(crowd.path)
    assert folder.emulator.read_bytes() == own
    assert "is not this campaign's emulator" in caplog.text
    access.ban(folder, "2", crowd.now)
    assert (crowd.path / "emulator.kept-2.h5").read_bytes() == own
    assert earlier.read_bytes() == b"kept before"
    assert "emulator.kept-2.h5" in caplog.text
    assert folder.emulator.read_bytes() == folder.emulator_files.path(1).read_bytes()


def test_a_versions_copy_is_replaced_and_not_kept(crowd):
    crowd.submit(2)
    crowd.finish(crowd.join(trusted=True))
    train_emulator(crowd.folder, unwatched, adopt=True)
    withdraw_latest(crowd)
    assert read_emulator(crowd.folder.emulator).provenance["version"] == 1
    assert not list(crowd.path.glob("*.kept-*"))
