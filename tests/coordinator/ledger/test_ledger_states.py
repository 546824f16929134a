"""Any order of events leaves the ledger within its rules, and able to finish as advised."""

import re
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from emuherd.protocol.messages import JoinRequest
from emuherd_coordinator.admin import access, steering
from emuherd_coordinator.insight.waiting import what_waits
from emuherd_coordinator.ledger import settlement, stored_values, tasks
from emuherd_coordinator.ledger.crowd import hosts, volunteers
from emuherd_coordinator.ledger.database import Ledger
from emuherd_coordinator.ledger.states import Wants
from emuherd_coordinator.results.snapshot import withdraw_damaged
from emuherd_coordinator.scheduling.scheduler import Scheduler
from emuherd_coordinator.storage.store import DamagedResultError
from tests.campaigns import ABLE, NO_CHECKS, Crowd, query
from tests.faults.audit import broken_rules

HOSTS = st.integers(0, 3)
INDEX = st.integers(0, 99)
RULES = st.sampled_from(["", NO_CHECKS, "[replication]\nquorum = 3\n"])
#: Such a host takes every task that it may, in one round of offers.
AMPLE = ABLE.model_copy(update={"cores": 64, "megabytes": 10**6})


def bring_online(db, now, *, checking):
    """Start the worker of every host that may work, and perhaps the coordinator's checks."""
    for (host,) in db.execute("SELECT id FROM hosts WHERE state = 'active'").fetchall():
        hosts.note_contact(db, host, AMPLE, now)
    stored_values.LOCAL_WANTS.set(db, (Wants.TRUSTED,) if checking else ())


def follow(db, advice, now):
    """Do the least that the sentence asks for, and return the hosts that this adds."""
    wanted = re.search(r"for a (trusted host|host|\w+ volunteer)", advice)[1].split()[0]
    (at_hand,) = db.execute(
        "SELECT count(DISTINCT volunteer_id) FROM hosts "
        "WHERE id > 1 AND state = 'active' AND resting_until <= ?",
        [now],
    ).fetchone()
    needed = ["trusted", "host", "second", "third", "fourth", "fifth", "sixth"].index(wanted)
    added = []
    for _ in range(needed - at_hand if needed else 1):
        _, secret = volunteers.invite(db, None, now, trusted=wanted == "trusted")
        request = JoinRequest(invitation=secret, name=None, team=None, host_name="advised")
        added.append(volunteers.admit(db, request, now, open_joining=False).host)
        hosts.note_contact(db, added[-1], AMPLE, now)
    return added


def rehearse(crowd, checking, followed=None):
    """On a copy of the ledger: the advice, and the jobs of each kind of task that nobody takes."""
    with closing(Ledger(crowd.path / "ledger.sqlite", scratch=True)) as ledger:
        scheduler = Scheduler(ledger, lambda: crowd.now)
        scheduler.take_back()
        with ledger.writing() as db:
            bring_online(db, crowd.now, checking=checking)
            advice = list(what_waits(db, crowd.now))
            followed and follow(db, followed, crowd.now)
            before = tasks.wanted_counts(db)
        while scheduler.offer_leases() or (
            checking and scheduler.lease_here(AMPLE, [Wants.TRUSTED])
        ):
            pass
        with ledger.reading() as db:
            after = tasks.wanted_counts(db)
    return advice, [job for job, wants in before if after[job, wants] == before[job, wants]]


class Events(RuleBasedStateMachine):
    crowd = None

    @initialize(rules=RULES, pair=st.booleans(), checking=st.booleans())
    def start(self, rules, pair, checking):
        """With `pair`, there are only two volunteers, who begin with all that they can do."""
        self.crowd = Crowd(Path(tempfile.mkdtemp()), tiers=(3, 5), holdout=False, extra=rules)
        first, second = self.crowd.join(), self.crowd.join()
        last = second if pair else self.crowd.join()
        self.hosts = [first, self.crowd.join(sibling=first), second, last]
        self.held, self.checking = [], checking
        if pair:
            self.crowd.finish(first, second)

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

    @invariant()
    def advice_is_given_where_work_stalls_and_gets_it_on(self):
        advice, stalled = rehearse(self.crowd, self.checking)
        assert [sentence.split("'")[1] for sentence in advice] == stalled
        for sentence, job in zip(advice, stalled, strict=True):
            _, still_stalled = rehearse(self.crowd, self.checking, followed=sentence)
            assert still_stalled.count(job) < stalled.count(job), sentence

    def finish_as_advised(self):
        crowd = self.crowd
        for _ in range(8):
            crowd.finish(*crowd.abilities)
            with crowd.folder.ledger.writing() as db:
                bring_online(db, crowd.now, checking=True)
                if not (advice := next(what_waits(db, crowd.now), None)):
                    return
                crowd.abilities |= dict.fromkeys(follow(db, advice, crowd.now), AMPLE)

    def teardown(self):
        if self.crowd is None:
            return
        self.crowd.submit(2)
        self.retry()
        self.crowd.scheduler.take_back()
        self.finish_as_advised()
        unfinished = self.crowd.count("tasks", "state != 'done'")
        self.crowd.folder.ledger.close()
        shutil.rmtree(self.crowd.path)
        assert not unfinished


TestEvents = Events.TestCase
TestEvents.settings = settings(max_examples=25, stateful_step_count=30)
