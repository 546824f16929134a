"""Whatever happens, in whatever order, the ledger's books balance and honest hosts can finish."""

import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from emuherd.errors import EmuherdError
from emuherd_coordinator.admin import access, steering
from emuherd_coordinator.ledger.database import Ledger
from emuherd_coordinator.ledger.settlement import settle
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.storage.store import DamagedResultError
from tests.campaigns import Crowd, all_done, query

IMBALANCES = {
    "credit": "SELECT id FROM hosts WHERE abs(credit - "
    "(SELECT total(credit) FROM results WHERE host_id = hosts.id)) > 1e-6",
    "result in use": "SELECT tasks.id FROM tasks JOIN results ON results.id = result_id "
    "WHERE standing != 'accepted' OR task_id != tasks.id",
    "built on": "SELECT 1 FROM result_inputs JOIN results AS made ON made.id = result_id "
    "WHERE made.standing != 'withdrawn' "
    "AND input_id NOT IN (SELECT result_id FROM tasks WHERE result_id NOT NULL)",
    "lease": "SELECT id FROM leases WHERE (state != 'closed') != "
    "EXISTS (SELECT 1 FROM attempts WHERE lease_id = leases.id AND state = 'open')",
    "finished": "SELECT 1 FROM attempts JOIN tasks ON tasks.id = task_id "
    "WHERE attempts.state = 'open' AND tasks.state NOT IN ('queued', 'running')",
}


class Campaign(RuleBasedStateMachine):
    hosts = st.integers(2, 5)

    def __init__(self):
        super().__init__()
        self.crowd = Crowd(Path(tempfile.mkdtemp()), tiers=(4,), holdout=False)
        for number in range(4):
            self.crowd.join(trusted=number == 0)
        self.held = []

    @rule(host=hosts)
    def claim(self, host):
        self.held += [(host, each) for each in self.crowd.assignments(host)]

    @precondition(lambda self: self.held)
    @rule(pick=st.integers(0, 99), deed=st.sampled_from(["honest"] * 4 + ["forge", "fail"]))
    def deliver(self, pick, deed):
        host, assignment = self.held[-1 - pick % len(self.held)]
        bias, failure = 0.1 * (deed == "forge" and host != 2), "no" if deed == "fail" else None
        with suppress(DamagedResultError):
            self.crowd.deliver(host, assignment, bias, failure=failure)

    @rule(host=hosts)
    def work(self, host):
        with suppress(DamagedResultError):
            self.crowd.work(host)

    @rule()
    def check(self):
        with suppress(DamagedResultError):
            self.crowd.check()

    @rule(seconds=st.sampled_from([20, 100]), host=hosts)
    def wait(self, seconds, host):
        self.crowd.wait(seconds, heard=[host])

    @rule(host=hosts)
    def ban(self, host):
        access.ban(self.crowd.folder, str(host), self.crowd.now)

    @rule(cancel=st.booleans())
    def steer(self, cancel):
        steering.retry(self.crowd.folder, self.crowd.now)
        if cancel:
            steering.cancel(self.crowd.folder, 1, self.crowd.now)
        self.crowd.submit(1)

    @rule()
    def lose_a_file(self):
        for (digest,) in query(self.crowd.path, "SELECT digest FROM results ORDER BY -id LIMIT 1"):
            self.crowd.folder.store.path(digest).unlink(missing_ok=True)

    @invariant()
    def the_books_balance(self):
        for name, sql in IMBALANCES.items():
            assert query(self.crowd.path, sql) == [], name

    @invariant()
    def settling_again_changes_nothing(self):
        before = query(self.crowd.path, "SELECT * FROM tasks")
        with self.crowd.folder.ledger.writing() as db:
            settle(db, [row[0] for row in before], self.crowd.now)
        assert query(self.crowd.path, "SELECT * FROM tasks") == before

    def teardown(self):
        steering.retry(self.crowd.folder, self.crowd.now)
        last = self.crowd.join(trusted=True)
        for _ in range(6):
            self.crowd.scheduler.take_back()
            self.work(last)
        assert all_done(self.crowd.path)
        shutil.rmtree(self.crowd.path)


TestCampaign = Campaign.TestCase
TestCampaign.settings = settings(max_examples=40, stateful_step_count=40)


def test_a_newer_or_damaged_ledger_is_left_alone(tmp_path):
    Crowd(tmp_path).folder.ledger.close()
    with closing(sqlite3.connect(tmp_path / "ledger.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(EmuherdError, match="newer emuherd"):
        Folder(tmp_path)
    for side_file in tmp_path.glob("ledger.sqlite*"):
        side_file.unlink()
    (tmp_path / "ledger.sqlite").write_bytes(b"junk" * 1000)
    with pytest.raises(EmuherdError, match="damaged"):
        Folder(tmp_path)
    assert (tmp_path / "ledger.sqlite").read_bytes() == b"junk" * 1000


def test_a_write_waits_for_the_disk_even_after_a_note_that_did_not(tmp_path):
    opened, modes = Ledger(tmp_path / "ledger"), []
    for transaction in (opened.writing, opened.writing_unsynced, opened.reading, opened.writing):
        with transaction() as db:
            modes.append(db.execute("PRAGMA synchronous").fetchone()[0])
    assert modes == [2, 1, 1, 2]  # SQLite's FULL and NORMAL.
