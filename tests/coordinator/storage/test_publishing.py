"""The emulator files follow the ledger, whoever changes that."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from emuherd.prediction.loading import read_emulator
from emuherd_coordinator.admin.backup import back_up
from emuherd_coordinator.ledger import results
from emuherd_coordinator.running import train_emulator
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
