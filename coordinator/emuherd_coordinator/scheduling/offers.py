"""Offer leases to the volunteers' hosts that have room for work."""

import heapq
import math
from collections import Counter
from collections.abc import Iterator

from emuherd.protocol.work import MAX_LEASE_TASKS, Abilities
from emuherd_coordinator.ledger import leases, tasks
from emuherd_coordinator.ledger.crowd import hosts
from emuherd_coordinator.ledger.crowd.hosts import Host
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.states import Wants
from emuherd_coordinator.scheduling import lease_expiry, matching

#: Short tasks are batched up to this many seconds, so that messages cost little beside them.
_LEASE_SECONDS = 20.0
#: A crowd that would finish more leases than this gets longer ones, up to five minutes.
_MAX_LEASES_PER_SECOND, _LONGEST_LEASE = 15, 300.0
#: A round holds the ledger, so it ends after this many tasks, and the next one goes on.
_MAX_TASKS_PER_ROUND = 1000


def longest_lease(cores: int) -> float:
    """The seconds of work in a lease, for a crowd of so many cores with plenty to do."""
    return min(max(_LEASE_SECONDS, cores / _MAX_LEASES_PER_SECOND), _LONGEST_LEASE)


class OfferRound:
    """One pass over the hosts that have room for work, fastest first."""

    def __init__(self, db: Db, now: float) -> None:
        self._db, self._now = db, now
        self._jobs = pinned_jobs(db)
        # For each host: how many leases it holds, and their seconds.
        self._held: dict[int, tuple[int, float]] = {}
        self._given: Counter[int] = Counter()
        self._room = _MAX_TASKS_PER_ROUND
        # Kinds of task, as (job, wants), that there are still some of.
        self._left = {
            (name, wants)
            for name in self._jobs
            for wants in Wants
            if tasks.count_wanting(db, name, wants, 1)
        }
        # Those that no untrusted host need look through.
        self._trusted_only = {
            (name, Wants.TRUSTED)
            for name in self._jobs
            if not tasks.has_checks_for_invited(db, name)
        }

    def offers(self) -> list[tuple[int, str]]:
        """Make the leases, and return each one's host and id."""
        with_room = hosts.hosts_with_room(self._db, self._now) if self._left else []
        if not with_room:
            return []
        self._held = {host.id: (count, seconds) for host, count, seconds in with_room}
        # Near the end, leases shrink, so that no host sits on work while another idles.
        cores = hosts.cores_on_offer(self._db, self._now)
        longest = longest_lease(cores)
        backlog = sum(
            self._jobs[name].cost
            * tasks.count_wanting(
                self._db, name, wants, 4 * cores * self._tasks_in_a_lease(name, longest)
            )
            for name, wants in self._left
        )
        seconds = min(longest, max(1.0, backlog / (4 * cores)))
        return [
            (host.id, lease_id)
            for leases_per_core in (1, 2)  # Every idle core gets a lease before any gets a spare.
            for host, _, _ in with_room
            if host.abilities and self._left and self._room > 0
            for lease_id in self._supply(host, host.abilities, leases_per_core, seconds)
        ]

    def _tasks_in_a_lease(self, job: str, seconds: float) -> int:
        return min(MAX_LEASE_TASKS, math.ceil(seconds / self._jobs[job].cost))

    def _supply(
        self, host: Host, abilities: Abilities, leases_per_core: int, seconds: float
    ) -> Iterator[str]:
        held, held_seconds = self._held[host.id]
        if held >= leases_per_core * abilities.cores:
            return
        jobs = matching.runnable_jobs(self._jobs, abilities)
        slots = matching.slots(jobs.values(), abilities)
        while held < leases_per_core * slots and self._room > 0:
            left = self._left if host.trusted else self._left - self._trusted_only
            eligible = [(name, wants) for name, wants in left if name in jobs]
            candidates = heapq.merge(*(self._candidates(host, *pair) for pair in eligible))
            most = MAX_LEASE_TASKS if host.trusted else host.quota_left - self._given[host.id]
            batch = matching.fill_lease(candidates, jobs, host.speed, seconds, most)
            if not batch.tasks:
                return
            ahead = held_seconds / slots if held >= slots else 0
            yield offer_batch(self._db, host, batch, ahead, self._now)
            self._held[host.id] = held, held_seconds = held + 1, held_seconds + batch.seconds
            self._given[host.id] += len(batch.tasks)
            self._room -= len(batch.tasks)

    def _candidates(self, host: Host, job: str, wants: Wants) -> list[tasks.ReadyTask]:
        ready = list(tasks.candidates(self._db, host, [job], [wants], MAX_LEASE_TASKS))
        if not ready and not tasks.count_wanting(self._db, job, wants, 1):
            self._left.discard((job, wants))
        return ready


def offer_batch(db: Db, host: Host, batch: matching.Batch, ahead: float, now: float) -> str:
    """Lease a batch to a host, and return the lease's id.

    `ahead` is the seconds of work that the host must finish before it can begin.
    """
    hosts.use_quota(db, host.id, len(batch.tasks), now)
    due = now + lease_expiry.due_after(batch.seconds)
    deadline = now + lease_expiry.deadline_after(ahead + batch.seconds)
    return leases.offer_lease(db, host.id, batch.tasks, batch.seconds, due, deadline, now)
