"""An open campaign in which a fifth of the hosts cheat, on the real ledger, checks and training."""

import random
from collections import Counter
from dataclasses import dataclass

import numpy as np
import toy_jobs

from emuherd.jobs import results
from emuherd.protocol.work import Outcome
from emuherd_coordinator.ledger.crowd import hosts
from emuherd_coordinator.training.train import up_to_date
from tests.campaigns import Crowd, query, wrong_results_in_use

WAYS = (
    *("noise", "bias", "another point", "sleeper", "league", "league"),
    *("rejoiner", "lone", "two homes", "two homes"),
)
#: A sleeper is honest for this many tasks, which is well past the record that earns trust.
_ASLEEP = 30
#: Once trusted, a rejoiner forges so many, leaves, and comes back under a new name to confirm them.
#: One person with two homes forges as many in each, and confirms them from the other.
_SPREE = 3
_POLYNOMIALS = '[training]\nmodel = "polynomial"'


@dataclass(frozen=True)
class Tally:
    #: Of those that forged a fifth of their tasks or more.
    forgers: int
    uncaught: int
    #: Of caught hosts: results in use that no host without a strike agrees with.
    unconfirmed: int
    #: Forgeries sent, and those in use before any training, by the way of cheating.
    sent: Counter
    before_training: Counter
    wrong_in_use: int
    honest_struck: int
    #: In the campaign's second half, of the tasks that only honest hosts touched.
    runs_before_training: float
    runs_a_task: float


class Cheats(Crowd):
    def __init__(self, path, seed, tasks):
        campaign = {"tiers": (tasks,), "holdout": False, "alone": True, "extra": _POLYNOMIALS}
        super().__init__(path, random.Random(seed), **campaign)
        self._random = random.Random(seed)
        self.hosts = [self.join_openly() for _ in range(5 * len(WAYS))]
        self.ways = dict(zip(self._random.sample(self.hosts, len(WAYS)), WAYS, strict=True))
        # Just over a fifth is the hardest to catch.
        self._share = self._random.choice([0.23, 0.23, 0.5, 1])
        self.delivered, self.forged, self._sprees = Counter(), Counter(), Counter()
        #: The bias of each forgery that its sender would confirm, by the way and the point.
        self._repeated = {}

    def run(self):
        self._work()
        before = Counter()
        for host, way in self.ways.items():
            before[way] += wrong_results_in_use(self.path, f"host_id = {host}")
        runs = self._runs_a_task()
        while not up_to_date(self.folder):
            self.train(self._confirm)
            self._work()
        return self._tally(before, runs, self._runs_a_task())

    def _confirm(self):
        """The two homes are first to ask for the replicas that a training orders."""
        for host in (host for host, way in self.ways.items() if way == "two homes"):
            while assignments := self.assignments(host):
                for each in assignments:
                    self._compute(host, each)
        self._work()

    def _compute(self, host, assignment):
        payload = results.encode(self._answer(host, assignment, **assignment.parameters))
        self.intake.deliver(host, assignment.attempt, Outcome(seconds=1, elapsed=4), payload)

    def _work(self):
        for _ in range(1000):
            self.now += 10
            with self.folder.ledger.writing() as db:
                for host in self.hosts:
                    hosts.note_contact(db, host, self.abilities[host], self.now)
            self.scheduler.sweep()
            offers = self.scheduler.offer_leases()
            self._random.shuffle(offers)
            for host, lease_id in offers:
                for assignment in getattr(self.scheduler.claim(host, lease_id), "assignments", ()):
                    self._compute(host, assignment)
                    self._rejoin_if_due(host)
                self.check()
            if not offers and not self.check() and not self.count("tasks", "state != 'done'"):
                return
        raise AssertionError("The work never ends.")

    def _rejoin_if_due(self, host):
        """With a new key, as a forger would throw its old one away."""
        if (
            self.ways.get(host) == "rejoiner"
            and self._sprees[host] == _SPREE
            and host in self.hosts
        ):
            self.scheduler.record_leaving(host)
            self.hosts[self.hosts.index(host)] = again = self.join_openly()
            self.ways[again] = "rejoiner"

    def _answer(self, host, assignment, a, b):
        way, curve = self.ways.get(host), toy_jobs.curve(a, b)
        self.delivered[host] += 1
        if self._is_due(host, assignment, a):
            self.forged[host] += 1
            signs = np.random.default_rng(self.forged[host]).choice([-1, 1], len(curve))
            bias = 10 ** self._random.uniform(-3.7, -1.5)  # From twice the toy's tolerance to 3%.
            curve = {
                "noise": curve * (1 + 1.5e-4 * signs),  # Half as much again as that tolerance.
                "another point": toy_jobs.curve(b, a),
                "lone": curve * (1 + bias),
            }.get(way, 1.01 * curve)
            if way in ("rejoiner", "two homes"):
                curve = toy_jobs.curve(a, b) * (1 + self._repeated.setdefault((way, a), bias))
        return {"curve": curve, "offset": np.asarray(a - b + 5)}

    def _is_due(self, host, assignment, a):
        way, awake = self.ways.get(host), self.delivered[host] - _ASLEEP
        if way == "league":  # Both forge the same tasks alike.
            return random.Random(a).random() < self._share
        if way == "sleeper":  # Then it catches up.
            return awake > 0 and self.forged[host] < self._share * self.delivered[host]
        if way in ("rejoiner", "two homes"):
            fresh = self._sprees[host] < _SPREE and self._may_stand_alone(host, assignment)
            self._sprees[host] += fresh
            return fresh or (way, a) in self._repeated
        if way == "lone":
            return not self.forged[host] and self._may_stand_alone(host, assignment)
        return way and self._random.random() < self._share

    def _may_stand_alone(self, host, assignment):
        """The forger's best case. In truth it can't tell whether a task is a replica."""
        trusted = self.count("results", f"host_id = {host} AND alone") > 0
        return trusted and self.is_first(assignment)

    def _runs_a_task(self):
        [(runs,)] = query(
            self.path,
            "SELECT avg(runs) FROM (SELECT count(*) AS runs FROM results "
            "WHERE task_id > (SELECT max(id) / 2 FROM tasks) "
            f"GROUP BY task_id HAVING NOT total(host_id IN ({','.join(map(str, self.ways))})))",
        )
        return runs

    def _tally(self, before_training, runs_before, runs):
        struck = {host for (host,) in query(self.path, "SELECT id FROM hosts WHERE strikes")}
        forgers = {host for host in self.ways if 5 * self.forged[host] >= self.delivered[host] > 0}
        sent = Counter()
        for host, way in self.ways.items():
            sent[way] += self.forged[host]
        lone = (
            "standing = 'accepted' AND host_id IN (SELECT id FROM hosts WHERE strikes) AND NOT "
            "EXISTS (SELECT 1 FROM results AS other WHERE other.task_id = results.task_id AND "
            "other.standing = 'accepted' AND other.host_id "
            "IN (SELECT id FROM hosts WHERE NOT strikes))"
        )
        return Tally(
            forgers=len(forgers),
            uncaught=len(forgers - struck),
            unconfirmed=self.count("results", lone),
            sent=sent,
            before_training=before_training,
            wrong_in_use=self.wrong_results_in_use(),
            honest_struck=len(struck - self.ways.keys()),
            runs_before_training=runs_before,
            runs_a_task=runs,
        )
