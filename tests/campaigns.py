"""Toy campaigns, and a crowd that works on one in this process, by a clock that we turn."""

import json
import random
import sqlite3
import time
from contextlib import closing

import numpy as np
import toy_jobs
from safetensors.numpy import load

from emuherd.jobs import results
from emuherd.protocol.messages import JoinRequest
from emuherd.protocol.work import Abilities, Outcome
from emuherd_coordinator.insight.status import campaign_status
from emuherd_coordinator.ledger.crowd import hosts, volunteers
from emuherd_coordinator.ledger.crowd.hosts import LOCAL_HOST
from emuherd_coordinator.ledger.states import Wants
from emuherd_coordinator.points import submission
from emuherd_coordinator.results.intake import Intake
from emuherd_coordinator.running import train_emulator
from emuherd_coordinator.scheduling.local import LocalHost
from emuherd_coordinator.scheduling.scheduler import Scheduler
from emuherd_coordinator.storage.folder import Folder

ABLE = Abilities(
    cores=1,
    megabytes=4000,
    disk_megabytes=1000,
    platform="Linux x86_64",
    kinds={"toy": 1, "toy_total": 1},
    packages={},
)
NO_CHECKS = "[replication]\nspot_checks = 0\n"
NO_AUTOMATIC_TRAINING = "[training]\nautomatic = false\n"
SUM = '[jobs.sum]\nkind = "toy_total"\nneeds = ["toy"]'
WALKS = """
[jobs.walk]
kind = "toy_walk"
needs = ["toy"]
realisations = 3
[jobs.mean]
kind = "toy_mean"
needs = ["walk", "toy"]
"""
LIKELIHOOD = """loglike = {}
[training]
model = "polynomial"
[likelihood]
use = { "toy_likelihood.Toy" = {} }
priors = { a = { mean = 0.55, std = 0.1 } }
points = 40
holdout = 10
"""


def toy_campaign(path, tiers=(8, 16), job="", extra="", holdout=True, alone=False):
    """With `alone`, it has no second job."""
    path.mkdir(exist_ok=True)
    held_out = "H1 = { a = 0.31, b = 0.42 }\nH2 = { a = 0.62, b = 0.7 }" if holdout else ""
    (path / "campaign.toml").write_text(
        f"""
title = "A toy"
[parameters]
a = [0.0, 1.0]
b = [0.0, 1.0]
[design]
method = "sobol"
tiers = {list(tiers)}
[holdout]
{held_out}
[jobs.toy]
{job}
{"" if alone else SUM}
[observables]
curve = {{}}
offset = {{}}
{"" if alone else "total = {}"}
{extra}
"""
    )
    return path


def gpu_walks(realisations, **settings):
    """A job of simulations that can use a GPU with 1000 MB."""
    lines = [f"{key} = {value}" for key, value in settings.items()]
    head = ["[jobs.walk]", 'kind = "toy_walk"', 'needs = ["toy"]', "gpu_megabytes = 1000"]
    return "\n".join([*head, f"realisations = {realisations}", *lines, ""])


def edit(folder, old, new):
    path = folder / "campaign.toml"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def query(folder, sql, *values):
    with closing(sqlite3.connect(folder / "ledger.sqlite", timeout=30)) as db:
        return db.execute(sql, values).fetchall()


def count(folder, table, condition="1"):
    return query(folder, f"SELECT count(*) FROM {table} WHERE {condition}")[0][0]


def all_done(folder):
    return count(folder, "tasks") and not count(folder, "tasks", "state != 'done'")


def toy_payload(assignment, read, bias=0.0):
    if assignment.job.kind == "toy":
        a, b = assignment.parameters["a"], assignment.parameters["b"]
        arrays = {"curve": toy_jobs.curve(a, b) * (1 + bias), "offset": np.asarray(a - b + 5)}
        ballast = assignment.job.settings["ballast"]
        return results.encode(arrays | ({"load": np.ones(ballast)} if ballast else {}))
    if assignment.job.kind == "toy_walk":
        return results.encode({"end": np.asarray((assignment.realisation + 1.0) * (1 + bias))})
    arrays = results.decode(read(assignment.inputs[0]), assignment.job.needs[0].outputs)
    return results.encode({"total": arrays["curve"].sum()})


class Luck(random.Random):
    """Always draws the same number: 0 takes every chance, and 0.999 only a certain one."""

    def __init__(self, number):
        super().__init__()
        self.number = number

    def random(self):
        return self.number


class Crowd:
    write_campaign, able = staticmethod(toy_campaign), ABLE

    def __init__(self, path, rng=None, tier=1, **campaign):
        self.path = self.write_campaign(path, **campaign)
        self.now = time.time()
        self.folder = Folder(self.path)
        self.scheduler = Scheduler(self.folder.ledger, lambda: self.now)
        self.rng = rng or random.Random(1)
        self.intake = Intake(self.folder.ledger, self.folder.store, lambda: self.now, self.rng)
        self.abilities, self.offers, self.invitations = {}, {}, {}
        if tier:
            self.submit(tier)

    def submit(self, tier):
        submission.submit_tier(self.folder, tier, self.now)

    def join(self, trusted=False, sibling=None, name=None, team=None, **abilities):
        with self.folder.ledger.writing() as db:
            secret = (
                self.invitations.get(sibling)
                or volunteers.invite(db, None, self.now, trusted=trusted)[1]
            )
            request = JoinRequest(invitation=secret, name=name, team=team, host_name="private-host")
            host = volunteers.admit(db, request, self.now, open_joining=False).host
        self.invitations[host], self.offers[host] = secret, []
        self.abilities[host] = self.able.model_copy(update=abilities)
        return host

    def join_openly(self, key=None):
        request = JoinRequest(invitation=None, key=key, name=None, team=None, host_name="stranger")
        with self.folder.ledger.writing() as db:
            host = volunteers.admit(db, request, self.now, open_joining=True).host
        self.abilities[host] = self.able
        return host

    def claim(self, host):
        """A heartbeat, a round of offers, and this host's claims. Other hosts offer no cores."""
        with self.folder.ledger.writing() as db:
            db.execute("UPDATE hosts SET abilities = json_set(abilities, '$.cores', 0)")
            hosts.note_contact(db, host, self.abilities[host], self.now)
        offers = self.scheduler.offer_leases()
        return [self.scheduler.claim(host, lease) for _, lease in offers]

    def assignments(self, host):
        return [each for lease in self.claim(host) for each in lease.assignments]

    def is_first(self, assignment):
        """Whether its task has no result yet, so that it isn't a replica."""
        task = f"(SELECT task_id FROM attempts WHERE id = {assignment.attempt})"
        return not self.count("results", f"task_id = {task}")

    def deliver(self, host, assignment, bias=0.0, elapsed=1.0, failure=None, device="cpu"):
        payload = b"" if failure else toy_payload(assignment, self.intake.read, bias)
        outcome = Outcome(seconds=elapsed, elapsed=elapsed, failure=failure, device=device)
        return self.intake.deliver(host, assignment.attempt, outcome, payload)

    def work(self, host, **how):
        """All that it can get. Returns how much that was."""
        done = 0
        while assignments := self.assignments(host):
            for assignment in assignments:
                self.deliver(host, assignment, **how)
            done += len(assignments)
        return done

    def check(self):
        """The coordinator's spot checks."""
        done = 0
        while lease := self.scheduler.lease_here(self.able, [Wants.TRUSTED]):
            for assignment in lease.assignments:
                self.deliver(LOCAL_HOST, assignment)
                done += 1
        return done

    def finish(self, *workers, biases=None):
        for _ in range(200):
            if not sum(self.work(h, bias=(biases or {}).get(h, 0)) for h in workers) + self.check():
                return
        raise AssertionError("The work never ends.")

    def train(self, work):
        """As under a server with no cores of its own. `work` is called while checks wait."""

        def progress(stage, done, total, detail=""):
            if stage == "Checking" and done < total:
                work()

        with self.folder.scheduling():
            LocalHost(self.folder, 0, checks_only=True).announce()
            return train_emulator(self.folder, progress, adopt=True)

    def wait(self, seconds, heard=()):
        for _ in range(seconds // 5):
            self.now += 5
            with self.folder.ledger.writing() as db:
                for host in heard:
                    hosts.note_contact(db, host, self.abilities[host], self.now)
            self.scheduler.sweep()

    def host(self, number):
        with self.folder.ledger.reading() as db:
            return hosts.find_host(db, number, self.now)

    def status(self):
        with self.folder.scheduling():
            return campaign_status(self.folder, self.now)

    def count(self, table, condition="1"):
        return count(self.path, table, condition)

    def wrong_results_in_use(self):
        return wrong_results_in_use(self.path)


def wrong_results_in_use(path, condition="1"):
    store, wrong = Folder(path).store, 0
    for job, digest, parameters, realisation in query(
        path,
        "SELECT job, digest, parameters, realisation FROM tasks "
        "JOIN results ON results.id = result_id JOIN points ON points.id = point_id "
        f"WHERE state = 'done' AND job IN ('toy', 'sum', 'walk') AND {condition}",
    ):
        arrays, truth = load(store.get(digest)), toy_jobs.curve(**json.loads(parameters))
        if job == "walk":  # Whole or resumed, it ends at one of these.
            wrong += arrays["end"] not in [realisation + 1 + spared / 1000 for spared in range(21)]
            continue
        found, truth = (arrays["curve"], truth) if job == "toy" else (arrays["total"], truth.sum())
        wrong += not np.allclose(found, truth, rtol=1e-4, atol=0)
    return wrong


def unwatched(*progress):
    pass
