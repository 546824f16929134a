"""Hand tasks to hosts as leases, and take them back. `run` and `serve` share it."""

import heapq
import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from emuherd.protocol.work import MOST_IN_A_LEASE, Abilities, Lease
from emuherd_coordinator.ledger import attempts, facts, leases, tasks
from emuherd_coordinator.ledger.crowd import confirmations, hosts, trust
from emuherd_coordinator.ledger.crowd.hosts import LOCAL_HOST, SILENCE, Host
from emuherd_coordinator.ledger.database import Db, Ledger
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.settlement import settle
from emuherd_coordinator.ledger.states import HostState, Wants
from emuherd_coordinator.scheduling import matching

Clock = Callable[[], float]

#: Short tasks are batched up to this many seconds, so that messages cost little beside them.
_LEASE_SECONDS = 20.0
#: A crowd that would finish more leases than this gets longer ones, up to a minute.
_LEASES_A_SECOND, _LONGEST_LEASE = 15, 60.0
_LOCAL_LEASE_SECONDS = 1.0
#: A silent host keeps a lease longer than this until its deadline: it may be working offline.
_SHORT_LEASE = 600.0
#: The same for a simulation under way, which a host that was stopped goes on with.
_SHORT_SIMULATION = 120.0
#: A heartbeat that left the host just before a claim may arrive just after it.
_CLAIM_GRACE = 5.0
#: Once the scheduler is back, hosts have this long to be heard before they lose anything.
_RETURN_GRACE = SILENCE / 2


class Scheduler:
    def __init__(self, ledger: Ledger, clock: Clock = time.time) -> None:
        self._ledger = ledger
        self._clock = clock
        self._listening_since = self._last_sweep = clock()

    def lease_here(
        self, abilities: Abilities, wants: Sequence[Wants], only: Collection[int] | None = None
    ) -> Lease | None:
        """Work for the machine that holds the folder. Tasks named by id go out in a pause too."""
        with self._ledger.writing() as db:
            now = self._clock()
            host = hosts.find_host(db, LOCAL_HOST, now)
            if host is None or (only is None and facts.PAUSED.get(db)):
                return None
            jobs = matching.fitting(pinned_jobs(db), abilities)
            found = tasks.candidates(db, host, jobs, wants, MOST_IN_A_LEASE, only)
            batch = matching.fill_lease(
                found, jobs, host.speed, _LOCAL_LEASE_SECONDS, MOST_IN_A_LEASE
            )
            if not batch.tasks:
                return None
            return leases.claim_lease(db, _offer(db, host, batch, 0, now), LOCAL_HOST, now)

    def offer_leases(self) -> list[tuple[int, str]]:
        """Keep each volunteer's core supplied with a lease to run and one to follow."""
        with self._ledger.noting() as db:
            return [] if facts.PAUSED.get(db) else _Round(db, self._clock()).offers()

    def claim(self, host_id: int, lease_id: str) -> Lease | None:
        with self._ledger.writing() as db:
            return leases.claim_lease(db, lease_id, host_id, self._clock())

    def hear(
        self,
        host_id: int,
        abilities: Abilities,
        held: Collection[str],
        progress: Mapping[int, float] | None = None,
    ) -> None:
        """A heartbeat. What the host has claimed and no longer holds goes to others."""
        with self._ledger.noting() as db:
            now = self._clock()
            hosts.note_contact(db, host_id, abilities, now)
            attempts.note_progress(db, host_id, progress or {})
            dropped = [
                lease.id
                for lease in leases.open_leases(db, host_id)
                if lease.id not in held
                and (not abilities.cores or now - (lease.claimed_at or now) > _CLAIM_GRACE)
            ]
            leases.take_back(db, dropped, now)
            # Or it could take the same tasks and drop them for ever.
            if dropped and abilities.cores:
                hosts.note_mishap(db, host_id, now)

    def see_off(self, host_id: int) -> None:
        """The host leaves. Its results and credit stay, and its last results get replicas."""
        with self._ledger.writing() as db:
            trust.set_state(db, host_id, HostState.LEFT)
            now = self._clock()
            settle(db, confirmations.confirm_last_results(db, host_id), now)
        self.take_back(host_id)

    def sweep(self) -> None:
        """Take back leases that are late or on silent hosts, and duplicate stragglers."""
        with self._ledger.noting() as db:
            now = self._clock()
            # It was we who were away, and not the hosts; or our clock was set.
            if not 0 <= now - self._last_sweep <= SILENCE / 2:
                self._listening_since = now
            self._last_sweep = now
            hosts.leave_the_future(db, now)
            leases.leave_the_future(db, now)
            if now - self._listening_since < _RETURN_GRACE:
                tasks.hurry_stragglers(db, now)
                return
            late, missed = [], set()
            for lease in leases.leases_at_risk(db, now):
                host = hosts.find_host(db, lease.host_id, now)
                if host and (lease.deadline < now or _abandoned(lease, host, now)):
                    late.append(lease)
                    missed |= set() if host.abilities and host.abilities.stopping else {host.id}
            for host_id in missed:
                hosts.note_mishap(db, host_id, now)
            leases.take_back(db, [lease.id for lease in late], now)
            tasks.hurry_stragglers(db, now)

    def take_back(self, host_id: int | None = None) -> None:
        """All open leases, or one host's."""
        with self._ledger.writing() as db:
            leases.take_back(
                db, [each.id for each in leases.open_leases(db, host_id)], self._clock()
            )

    def give_up(self, lease: Lease) -> None:
        with self._ledger.writing() as db:
            leases.take_back(db, [lease.id], self._clock())


class _Round:
    """One pass over the hosts that have room for work, fastest first."""

    def __init__(self, db: Db, now: float) -> None:
        self._db, self._now = db, now
        self._jobs = pinned_jobs(db)
        #: For each host: how many leases it holds, and their seconds.
        self._held: dict[int, tuple[int, float]] = {}
        self._given: Counter[int] = Counter()
        #: Kinds of task, as (job, wants), that there are still some of.
        self._left = {
            (name, wants)
            for name in self._jobs
            for wants in Wants
            if tasks.count_wanting(db, name, wants, 1)
        }
        #: Those that no untrusted host need look through.
        self._trusted_only = {
            (name, Wants.TRUSTED)
            for name in self._jobs
            if not tasks.has_checks_for_invited(db, name)
        }

    def offers(self) -> list[tuple[int, str]]:
        hungry = hosts.hungry_hosts(self._db, self._now) if self._left else []
        if not hungry:
            return []
        self._held = {host.id: (count, seconds) for host, count, seconds in hungry}
        # Near the end, leases shrink, so that no host sits on work while another idles.
        cores = hosts.cores_on_offer(self._db, self._now)
        longest = min(max(_LEASE_SECONDS, cores / _LEASES_A_SECOND), _LONGEST_LEASE)
        backlog = sum(
            self._jobs[name].cost
            * tasks.count_wanting(self._db, name, wants, 4 * cores * self._filling(name, longest))
            for name, wants in self._left
        )
        seconds = min(longest, max(1.0, backlog / (4 * cores)))
        return [
            (host.id, lease_id)
            for depth in (1, 2)  # Every idle core is fed before any gets a spare.
            for host, _, _ in hungry
            if host.abilities and self._left
            for lease_id in self._feed(host, host.abilities, depth, seconds)
        ]

    def _filling(self, job: str, seconds: float) -> int:
        return min(MOST_IN_A_LEASE, math.ceil(seconds / self._jobs[job].cost))

    def _feed(self, host: Host, abilities: Abilities, depth: int, seconds: float) -> Iterator[str]:
        held, held_seconds = self._held[host.id]
        if held >= depth * abilities.cores:
            return
        jobs = matching.fitting(self._jobs, abilities)
        slots = matching.slots(jobs.values(), abilities)
        while held < depth * slots:
            left = self._left if host.trusted else self._left - self._trusted_only
            open_to_it = [(name, wants) for name, wants in left if name in jobs]
            found = heapq.merge(*(self._candidates(host, *each) for each in open_to_it))
            most = MOST_IN_A_LEASE if host.trusted else host.quota_left - self._given[host.id]
            batch = matching.fill_lease(found, jobs, host.speed, seconds, most)
            if not batch.tasks:
                return
            ahead = held_seconds / slots if held >= slots else 0
            yield _offer(self._db, host, batch, ahead, self._now)
            self._held[host.id] = held, held_seconds = held + 1, held_seconds + batch.seconds
            self._given[host.id] += len(batch.tasks)

    def _candidates(self, host: Host, job: str, wants: Wants) -> list[tasks.ReadyTask]:
        found = list(tasks.candidates(self._db, host, [job], [wants], MOST_IN_A_LEASE))
        if not found and not tasks.count_wanting(self._db, job, wants, 1):
            self._left.discard((job, wants))
        return found


def _offer(db: Db, host: Host, batch: matching.Batch, ahead: float, now: float) -> str:
    """`ahead` is the seconds of work that the host must finish before it can begin."""
    hosts.use_quota(db, host.id, len(batch.tasks), now)
    due = now + matching.due_after(batch.seconds)
    deadline = now + matching.deadline_after(ahead + batch.seconds)
    return leases.offer_lease(db, host.id, batch.tasks, batch.seconds, due, deadline, now)


def _abandoned(lease: leases.OpenLease, host: Host, now: float) -> bool:
    if host.id == LOCAL_HOST:
        return False
    if host.online(now):
        return lease.claimed_at is None and now - lease.offered_at > SILENCE
    short = _SHORT_SIMULATION if lease.simulating else _SHORT_LEASE
    long_and_begun = lease.claimed_at is not None and lease.seconds > short
    return host.state != HostState.ACTIVE or not long_and_begun
