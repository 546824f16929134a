"""Offer leases to the volunteers' hosts that have room for work."""

import heapq
import math
from collections import Counter
from collections.abc import Iterator, Mapping

from emuherd.jobs.simulations.devices import DeviceName
from emuherd.protocol.work import MAX_LEASE_TASKS, Abilities
from emuherd_coordinator.ledger import leases, tasks
from emuherd_coordinator.ledger.crowd import hosts, speeds
from emuherd_coordinator.ledger.crowd.hosts import Holding, Host
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import PinnedJob, pinned_jobs
from emuherd_coordinator.ledger.states import Wants
from emuherd_coordinator.scheduling import lease_expiry, matching

#: Short tasks are batched up to this many seconds, so that messages cost little beside them.
_LEASE_SECONDS = 20.0
#: A crowd that would finish more leases than this gets longer ones, up to five minutes.
_MAX_LEASES_PER_SECOND, _LONGEST_LEASE = 15, 300.0
#: A round holds the ledger, so it ends after this many tasks, and the next one goes on.
_MAX_TASKS_PER_ROUND = 1000
#: A host may claim any speed, so no more of a job's tasks than this are kept from processors.
_MAX_KEPT_FOR_GPUS = 200


def longest_lease(cores: int) -> float:
    """The seconds of work in a lease, for a crowd of so many cores with plenty to do."""
    return min(max(_LEASE_SECONDS, cores / _MAX_LEASES_PER_SECOND), _LONGEST_LEASE)


def is_kept_for_gpus(db: Db, name: str, job: PinnedJob, now: float) -> bool:
    """Whether the GPUs at work on a job would finish all that waits before a core finished one.

    Only those that hold its tasks and aren't late count, so nothing waits for a GPU that is gone.
    """
    if job.device_megabytes is None:
        return False
    speed = speeds.speed_of_gpus_at_work(db, name, job, now, _MAX_KEPT_FOR_GPUS)
    kept = min(int(speed), _MAX_KEPT_FOR_GPUS)
    return tasks.count_wanting(db, name, Wants.FIRST, kept) < kept


def pace_of(db: Db, host: Host) -> matching.Pace:
    """What the ledger has learned of a host's speeds."""
    return matching.Pace(speeds.speeds_of(db, [host.id])[host.id], host.speed)


class OfferRound:
    """One pass over the hosts that have room for work: GPUs and then cores, fastest first."""

    def __init__(self, db: Db, now: float) -> None:
        self._db, self._now = db, now
        self._jobs = pinned_jobs(db)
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

    @property
    def is_full(self) -> bool:
        """Whether it has offered all that one round may, so that hosts may still be waiting."""
        return self._room <= 0

    def offers(self) -> list[tuple[int, str]]:
        """Make the leases, and return each one's host and id."""
        on_gpus = any(self._jobs[name].device_megabytes for name, _ in self._left)
        with_room = (
            hosts.hosts_with_room(self._db, self._now, on_gpus=on_gpus) if self._left else []
        )
        if not with_room:
            return []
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
        offers = []
        if on_gpus:
            offers = self._offers_for("cuda", with_room, seconds)
            # A replica isn't kept, as the GPU's volunteer may have made the first result.
            self._left -= {
                (name, wants)
                for name, wants in self._left
                if wants == Wants.FIRST
                and is_kept_for_gpus(self._db, name, self._jobs[name], self._now)
            }
        return offers + self._offers_for("cpu", with_room, seconds)

    def _offers_for(
        self,
        device: DeviceName,
        with_room: list[tuple[Host, dict[DeviceName, Holding]]],
        seconds: float,
    ) -> list[tuple[int, str]]:
        return [
            (host.id, lease_id)
            for leases_per_slot in (1, 2)  # Every idle slot gets a lease before any gets a spare.
            for host, held in with_room
            if self._left and not self.is_full
            for lease_id in self._supply(host, held, device, leases_per_slot, seconds)
        ]

    def _tasks_in_a_lease(self, job: str, seconds: float) -> int:
        return min(MAX_LEASE_TASKS, math.ceil(seconds / self._jobs[job].cost))

    def _supply(
        self,
        host: Host,
        held: Mapping[DeviceName, Holding],
        device: DeviceName,
        leases_per_slot: int,
        seconds: float,
    ) -> Iterator[str]:
        abilities, holding = host.abilities, held[device]
        if abilities is None:
            return
        most_slots = abilities.cores if device == "cpu" else len(abilities.gpus)
        if holding.leases >= leases_per_slot * most_slots:
            return
        jobs, slots = self._jobs_and_slots(host.id, abilities, device, held["cuda"].leases)
        pace = pace_of(self._db, host)
        while holding.leases < leases_per_slot * slots and not self.is_full:
            if device == "cuda":
                jobs = self._with_gpu_room(host.id, abilities, jobs, leases_per_slot)
            left = self._left if host.trusted else self._left - self._trusted_only
            eligible = [(name, wants) for name, wants in left if name in jobs]
            candidates = heapq.merge(*(self._candidates(host, *pair) for pair in eligible))
            most = MAX_LEASE_TASKS if host.trusted else host.quota_left - self._given[host.id]
            batch = matching.fill_lease(candidates, jobs, pace, device, seconds, most)
            if not batch.tasks:
                return
            ahead = holding.seconds / slots if holding.leases >= slots else 0
            yield offer_batch(self._db, host, batch, ahead, self._now)
            holding.leases += 1
            holding.seconds += batch.seconds
            self._given[host.id] += len(batch.tasks)
            self._room -= len(batch.tasks)

    def _jobs_and_slots(
        self, host_id: int, abilities: Abilities, device: DeviceName, gpu_leases: int
    ) -> tuple[dict[str, PinnedJob], int]:
        """The jobs for a host's GPUs, or for its cores beside them, and how many run at once."""
        if device == "cuda":
            waiting = {name: self._jobs[name] for name, _ in self._left}
            jobs = matching.jobs_for_gpus(waiting, abilities)
            return jobs, abilities.gpu_slots([pinned.job for pinned in jobs.values()])
        if gpu_leases:
            held = [self._jobs[name].job for name in leases.gpu_leases_by_job(self._db, host_id)]
            abilities = abilities.beside(abilities.gpu_loads(held)[:gpu_leases])
        jobs = matching.runnable_jobs(self._jobs, abilities)
        return jobs, matching.slots(jobs.values(), abilities)

    def _with_gpu_room(
        self, host_id: int, abilities: Abilities, jobs: Mapping[str, PinnedJob], per_slot: int
    ) -> dict[str, PinnedJob]:
        """Leave out the jobs that have their share of leases for the GPUs that they fit."""
        held = leases.gpu_leases_by_job(self._db, host_id)
        return {
            name: pinned
            for name, pinned in jobs.items()
            if held[name] < per_slot * abilities.gpu_slots([pinned.job])
        }

    def _candidates(self, host: Host, job: str, wants: Wants) -> list[tasks.ReadyTask]:
        ready = list(tasks.candidates(self._db, host, [job], [wants], MAX_LEASE_TASKS))
        if not ready and not tasks.count_wanting(self._db, job, wants, 1):
            self._left.discard((job, wants))
        return ready


def offer_batch(db: Db, host: Host, batch: matching.Batch, ahead: float, now: float) -> str:
    """Lease a batch to a host, and return the lease's id.

    `ahead` is the seconds of work that the host must finish before it can begin. A GPU's lease has
    the deadline of the host's processor, which goes on with the work if the GPU fails.
    """
    hosts.use_quota(db, host.id, len(batch.tasks), now)
    due = now + lease_expiry.due_after(batch.seconds)
    slowdown = max(1, batch.cpu_seconds / batch.seconds)
    deadline = now + lease_expiry.deadline_after(slowdown * (ahead + batch.seconds))
    return leases.offer_lease(
        db, host.id, batch.tasks, batch.seconds, due, deadline, now, batch.device
    )
