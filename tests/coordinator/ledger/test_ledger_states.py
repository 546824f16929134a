"""Any order of events leaves the ledger within its rules, and able to finish."""

import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from emuherd_coordinator.admin import access, steering
from emuherd_coordinator.ledger import settlement, tasks
from emuherd_coordinator.results.snapshot import withdraw_damaged
from emuherd_coordinator.storage.store import DamagedResultError
from tests.campaigns import Crowd, query
from tests.faults.audit import broken_rules

HOSTS = st.integers(0, 3)
INDEX = st.integers(0, 99)


class Events(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.crowd = Crowd(Path(tempfile.mkdtemp()), tiers=(3, 5), holdout=False)
        first = self.crowd.join()
        self.hosts = [first, self.crowd.join(sibling=first), self.crowd.join(), self.crowd.join()]
        self.held = []

    @rule(host=HOSTS)
    def claim(self, host):
        self.held += [(self.hosts[host], each) for each in self.crowd.assignments(self.hosts[host])]

    @precondition(lambda self: self.held)
    @rule(index=INDEX, how=st.sampled_from([{}, {}, {"bias": 0.1}, {"failure": "it broke"}]))
    def deliver(self, index, how):
        """Late and repeated ones too, as nothing leaves `held`."""
        try:
            self.crowd.deliver(*self.held[index % len(self.held)], **how)
        except DamagedResultError:
            return

    @rule(host=HOSTS, bias=st.sampled_from([0, 0, 0.1]))
    def work(self, host, bias):
        self.crowd.work(self.hosts[host], bias=bias)

    @rule()
    def spot_check(self):
        self.crowd.check()

    @rule(seconds=st.sampled_from([20, 100, 400]))
    def wait(self, seconds):
        self.crowd.wait(seconds)

    @rule(host=HOSTS, lift=st.booleans())
    def ban(self, host, lift):
        if (self.crowd.host(self.hosts[host]).state == "banned") == lift:
            change = access.lift_ban if lift else access.ban
            change(self.crowd.folder, str(self.hosts[host]), self.crowd.now)

    @rule(index=INDEX)
    def damage(self, index):
        if files := sorted((self.crowd.path / "results").glob("*")):
            files[index % len(files)].write_bytes(b"")
            withdraw_damaged(self.crowd.folder)

    @rule(tier=st.integers(1, 2), cancel=st.booleans())
    def submit_or_cancel(self, tier, cancel):
        self.crowd.submit(tier)
        with self.crowd.folder.ledger.writing() as db:
            cancel and tasks.cancel_tier(db, tier, self.crowd.now)

    @rule()
    def retry(self):
        steering.retry(self.crowd.folder, self.crowd.now)

    @invariant()
    def rules_hold_and_states_follow_from_facts(self):
        assert broken_rules(self.crowd.path) == []
        before = query(self.crowd.path, "SELECT * FROM tasks")
        with self.crowd.folder.ledger.writing() as db:
            settlement.settle(db, [row[0] for row in before], self.crowd.now)
        assert query(self.crowd.path, "SELECT * FROM tasks") == before

    def teardown(self):
        self.crowd.submit(2)
        self.retry()
        self.crowd.scheduler.take_back()
        self.crowd.finish(self.crowd.join(), self.crowd.join())
        unfinished = self.crowd.count("tasks", "state != 'done'")
        self.crowd.folder.ledger.close()
        shutil.rmtree(self.crowd.path)
        assert not unfinished


TestEvents = Events.TestCase
TestEvents.settings = settings(max_examples=25, stateful_step_count=30)
