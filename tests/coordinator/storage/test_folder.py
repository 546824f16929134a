"""`status`, `hosts`, `pause` and `backup` in a folder that is read-only, or badly edited."""

import ctypes
import json
import os

import pytest

from emuherd_coordinator.insight.status import campaign_status
from emuherd_coordinator.storage.folder import Folder
from tests.campaigns import Crowd, count, edit
from tests.stored import unpack

_PR_CAPBSET_DROP, _CAP_DAC_OVERRIDE = 24, 1


def bound_by_permissions():
    """For a child process. Root may write anywhere, until it gives up the capability to."""
    if os.geteuid() == 0:
        assert ctypes.CDLL(None).prctl(_PR_CAPBSET_DROP, _CAP_DAC_OVERRIDE) == 0


def make_read_only(folder):
    for path in (folder, *folder.rglob("*")):
        path.chmod(path.stat().st_mode & ~0o222)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def crowd(tmp_path):
    crowd = Crowd(tmp_path / "campaign", extra="[accuracy]\ncurve = 50")
    crowd.finish(crowd.join(trusted=True))
    return crowd


def test_the_commands_work_once_the_file_is_no_longer_toml(crowd, tmp_path, programs):
    edit(crowd.path, '"A toy"', "A toy")
    shown = programs.emuherd("status", crowd.path)
    assert shown.stdout.startswith("A toy\n")
    assert "not valid TOML" in shown.stderr
    assert "private-host" in programs.emuherd("hosts", crowd.path).stdout
    programs.emuherd("pause", crowd.path)
    programs.emuherd("backup", crowd.path, tmp_path / "copy")
    edit(tmp_path / "copy", "A toy", '"A toy"')
    status = campaign_status(Folder(tmp_path / "copy"), crowd.now)
    assert (status.paused, status.tasks.done) == (True, 20)


@pytest.mark.parametrize(
    ("old", "new"),
    [("a = [0.0, 1.0]", "a = [0.0, 0.5]"), ("[jobs.toy]", "[jobs.toy]\nsleep = 1.0"), (None, None)],
)
def test_the_status_after_a_refused_edit_is_that_of_the_accepted_file(tmp_path, old, new):
    path = unpack("0.4.0", "toy", tmp_path)
    edit(path, "[observables]", "[accuracy]\ncurve = 50\n[observables]")
    folder = Folder(path)
    with folder.ledger.writing() as db:
        folder.record_campaign(db, 0)
    before = campaign_status(folder, 0)
    edit(path, old, new) if old else (path / "campaign.toml").unlink()
    after = campaign_status(Folder(path, despite_edits=True), 0)
    assert before.goals
    assert after.problem
    assert after.model_copy(update={"problem": None}) == before


@pytest.mark.parametrize("lacking", [(), ("shm",)], ids=["killed", "copied without its index"])
def test_a_read_only_folder_with_an_old_ledger_and_a_log(tmp_path, programs, lacking):
    """The volunteer and the second tier are only in the write-ahead log."""
    path = unpack("0.1.0", "linear", tmp_path)
    for suffix in lacking:
        (path / f"ledger.sqlite-{suffix}").unlink()
    make_read_only(path)
    before, bound = contents(path), {"preexec_fn": bound_by_permissions}
    assert "laptop" in programs.emuherd("hosts", path, **bound).stdout
    programs.emuherd("backup", path, tmp_path / "copy", **bound)
    assert contents(path) == before
    assert count(tmp_path / "copy", "tasks") == 20
    assert all(each.stat().st_mode & 0o200 for each in (tmp_path / "copy").rglob("*"))
    assert (tmp_path / "copy" / "server" / "server.json").stat().st_mode & 0o777 == 0o600


def test_a_read_only_folder_shows_its_scheduler_and_refuses_changes(crowd, programs):
    bound = {"preexec_fn": bound_by_permissions}
    with crowd.folder.scheduling():
        make_read_only(crowd.path)
        status = json.loads(programs.emuherd("status", crowd.path, "--json", **bound).stdout)
    assert (status["scheduled"], status["tasks"]["done"]) == (True, 20)
    assert "read-only" in programs.emuherd("pause", crowd.path, fails=True, **bound).stderr


def test_the_title_stays_if_the_refused_edit_is_older_than_the_upgrade(tmp_path):
    path = unpack("0.4.0", "toy", tmp_path).rename(tmp_path / "folder")
    edit(path, "a = [0.0, 1.0]", "a = [0.0, 0.5]")
    assert campaign_status(Folder(path, despite_edits=True), 0).title == "toy"
