"""A campaign on a cluster's shared file system: the real commands, as if on different nodes."""

import json
import os
import shutil
import signal
import sqlite3
import sys

import psutil
import pytest

from emuherd.errors import EmuherdError
from emuherd_coordinator.ledger import stored_values
from emuherd_coordinator.storage import claims, ledger_access
from emuherd_coordinator.storage.folder import Folder
from tests.campaigns import count, query, toy_campaign
from tests.programs import wait_until

#: `emuherd` on the node that the first argument names. No other node sees its locks, as
#: under Lustre's `localflock`.
ON_NODE = """
import fcntl, os, platform, sys
node, flock, held = sys.argv.pop(1), fcntl.flock, {}

def flock_on_this_node(file, how):
    descriptor = file if isinstance(file, int) else file.fileno()
    inode = os.fstat(descriptor).st_ino
    if how == fcntl.LOCK_UN:
        return held.pop(inode).close()
    shadow = open(f"{os.environ['SHADOWS']}/{node}-{inode}", "w")
    flock(shadow, how)
    if how & fcntl.LOCK_EX:
        held[inode] = shadow

platform.node, fcntl.flock = lambda: node, flock_on_this_node
from emuherd_coordinator import cli
from emuherd_coordinator.storage import claims
claims.machine_id = lambda: node
cli.main()
"""


def start_on(programs, node, *arguments, **environment):
    environment["SHADOWS"] = str(programs.folder)
    return programs.start(sys.executable, "-c", ON_NODE, node, *arguments, **environment)


def claims_in(folder):
    return list((folder / ".machines").iterdir())


def done(folder):
    return len(list(folder.glob("results/*.safetensors")))


def test_the_login_node_reads_a_copy_and_is_told_how_to_change_the_campaign(programs):
    folder = toy_campaign(programs.folder / "campaign", job="sleep = 100.0", alone=True)
    job = start_on(programs, "node17", "run", folder, "--cores", 1, SLURM_JOB_ID="4711")
    wait_until(lambda: any(kid.num_threads() > 1 for kid in job.process.children()))  # A job runs.
    seen = Folder(folder)
    assert seen.other_machine.name == "node17"
    assert not [file for file in psutil.Process().open_files() if f"{folder}/ledger" in file.path]

    status = programs.emuherd("status", folder, "--json")
    assert json.loads(status.stdout)["tasks"]["running"] == 1
    assert "node17" in status.stderr
    for command in ("pause", "run"):
        refusal = programs.emuherd(command, folder, fails=True).stderr
        assert "is in use on node17" in refusal
        assert "srun --overlap --jobid 4711" in refusal
    programs.emuherd("backup", folder, programs.folder / "copy")
    assert count(programs.folder / "copy", "tasks") == 10

    job.process.send_signal(signal.SIGTERM)  # The job's time limit.
    assert job.process.wait(60) == 130
    assert "Waiting" not in programs.emuherd("pause", folder).stderr
    assert not claims_in(folder)


def test_a_job_waits_for_a_short_command_on_another_machine(programs):
    folder = Folder(toy_campaign(programs.folder / "campaign"))
    job = start_on(programs, "node17", "submit", folder.path)
    wait_until(lambda: list(folder.path.glob(".machines/*.request")))
    assert not count(folder.path, "tasks")
    folder.ledger.close()
    assert job.process.wait(60) == 0
    assert count(folder.path, "tasks") == 20


def test_a_silent_node_is_cut_off_and_does_no_harm_if_it_wakes(programs, monkeypatch):
    path = toy_campaign(programs.folder / "campaign", job="sleep = 0.5", alone=True)
    job = start_on(programs, "node17", "run", path, "--cores", 1)
    wait_until(lambda: done(path) > 1)
    job.process.suspend()
    monkeypatch.setattr(claims, "ABANDONED_AFTER", 1)
    folder = Folder(path)
    assert not folder.other_machine
    with folder.ledger.writing() as db:
        stored_values.DAMAGED.set(db, ("a mark",))
    kept = count(path, "results")
    assert kept

    job.process.resume()
    assert job.process.wait(60) == 1
    assert "was taken over" in job.output
    assert count(path, "results") == kept
    assert count(path, "facts", "value LIKE '%a mark%'") == 1
    assert folder.ledger.is_sound()


def test_what_a_silent_node_had_under_way_never_reaches_the_ledger(tmp_path):
    Folder(toy_campaign(tmp_path)).ledger.close()
    silent = sqlite3.connect(tmp_path / "ledger.sqlite", isolation_level=None)
    silent.execute("INSERT INTO facts VALUES ('only in the log', '1')")
    claim = tmp_path / ".machines" / "another@node17.claim"
    claim.touch()
    os.utime(claim, (0, 0))

    folder = Folder(tmp_path)
    with folder.ledger.writing() as db:
        stored_values.PAUSED.set(db, True)
    silent.execute("INSERT INTO facts VALUES ('too late', '1')")
    silent.close()
    assert query(tmp_path, "SELECT key FROM facts ORDER BY key") == [
        ("only in the log",),
        ("paused",),
    ]
    assert folder.ledger.is_sound()


def test_a_holder_that_closes_while_it_is_cut_off_loses_nothing(tmp_path, monkeypatch):
    Folder(toy_campaign(tmp_path)).ledger.close()
    holder = sqlite3.connect(tmp_path / "ledger.sqlite", isolation_level=None)
    holder.execute("INSERT INTO facts VALUES ('only in the log', '1')")
    (claim := tmp_path / ".machines" / "another@node17.claim").touch()
    os.utime(claim, (0, 0))
    copy = shutil.copyfileobj

    def copy_and_close(source, target):
        copy(source, target)
        if source.name.endswith("ledger.sqlite"):
            holder.close()

    monkeypatch.setattr(shutil, "copyfileobj", copy_and_close)
    assert Folder(tmp_path).ledger.is_sound()
    assert query(tmp_path, "SELECT key FROM facts") == [("only in the log",)]


def test_nobody_is_told_to_delete_a_claim_that_is_still_renewed(tmp_path, monkeypatch):
    (toy_campaign(tmp_path) / ".machines").mkdir()
    (tmp_path / ".machines" / "another@node17.claim").touch()
    monkeypatch.setattr(ledger_access, "_SHORT_COMMAND", -claims.ABANDONED_AFTER)
    with pytest.raises(EmuherdError, match=r"node17, which sends no copy[^/]*$"):
        Folder(tmp_path)


def test_a_silent_node_keeps_the_campaign_while_its_lock_shows(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(claims, "machine_id", lambda: "another")
        patch.setattr("platform.node", lambda: "node17")
        claim = claims.Claim(toy_campaign(tmp_path) / ".machines")
    claim.expire()
    monkeypatch.setattr(claims, "ABANDONED_AFTER", 0.1)
    monkeypatch.setattr(ledger_access, "_SHORT_COMMAND", 0.1)
    with pytest.raises(EmuherdError, match="in use on node17, which doesn't answer"):
        Folder(tmp_path)
    with pytest.raises(EmuherdError, match="in use on node17, and is read-only here"):
        ledger_access.open_read_only(tmp_path / "ledger.sqlite")
    assert claims_in(tmp_path) == [claim.file]
    assert not (tmp_path / "ledger.sqlite").exists()
