"""Hand tasks to hosts as leases, and take them back. `run` and `serve` share it."""

import time
from collections.abc import Callable, Collection, Sequence

from emuherd.protocol import MOST_IN_A_LEASE, Abilities, Lease
from emuherd_coordinator import matching
from emuherd_coordinator.ledger import facts, hosts, leases, tasks
from emuherd_coordinator.ledger.database import Db, Ledger
from emuherd_coordinator.ledger.hosts import LOCAL_HOST, SILENCE, Host
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.states import HostState, Wants

Clock = Callable[[], float]

#: Short tasks are batched up to this many seconds, so that messages cost little beside them.
_LEASE_SECONDS = 20.0
_LOCAL_LEASE_SECONDS = 1.0
#: A silent host keeps a lease longer than this until its deadline: it may be working offline.
_SHORT_LEASE = 600.0
#: A heartbeat that left the host just before a claim may arrive just after it.
_CLAIM_GRACE = 5.0


class Scheduler:
    def __init__(self, ledger: Ledger, clock: Clock = time.time) -> None:
        self._ledger = ledger
        self._clock = clock
        self._listening_since = self._last_sweep = clock()

    def lease_here(self, abilities: Abilities, wants: Sequence[Wants]) -> Lease | None:
        """Work for the machine that holds the folder, which needs no message to claim it."""
        with self._ledger.writing() as db:
            now = self._clock()
            host = hosts.find_host(db, LOCAL_HOST, now)
            assert host is not None
            lease_id = _offer(db, host, abilities, wants, _LOCAL_LEASE_SECONDS, now)
            if lease_id is None:
                return None
            return leases.claim_lease(db, lease_id, LOCAL_HOST, now)

    def offer_leases(self) -> list[tuple[int, str]]:
        """Keep each volunteer's core supplied with a lease to run and one to follow."""
        with self._ledger.writing() as db:
            now = self._clock()
            jobs = pinned_jobs(db)
            online = [
                (host, host.abilities)
                for host in hosts.online_hosts(db, now)
                if host.id != LOCAL_HOST and host.abilities and host.resting_until <= now
            ]
            # Near the end, leases shrink, so that no host sits on work while another idles.
            cores = sum(abilities.cores for _, abilities in online)
            backlog = sum(
                job.cost * tasks.count_wanting(db, name, wants, 4 * MOST_IN_A_LEASE * cores)
                for name, job in jobs.items()
                for wants in Wants
            )
            if not backlog:
                return []
            seconds = min(_LEASE_SECONDS, max(1.0, backlog / (4 * cores)))
            held = dict.fromkeys((host.id for host, _ in online), 0)
            for lease in leases.open_leases(db):
                held[lease.host_id] = held.get(lease.host_id, 0) + 1
            offers = []
            for depth in (1, 2):  # Every idle core is fed before any gets a spare.
                for host, abilities in sorted(online, key=lambda each: -each[0].speed):
                    fitting = [j for j in jobs.values() if not matching.refusal(j, abilities)]
                    wants = list(Wants) if host.trusted else [Wants.FIRST, Wants.REPLICA]
                    while held[host.id] < depth * matching.slots(fitting, abilities):
                        fresh = hosts.find_host(db, host.id, now) or host
                        if not (lease_id := _offer(db, fresh, abilities, wants, seconds, now)):
                            break
                        offers.append((host.id, lease_id))
                        held[host.id] += 1
            return offers

    def claim(self, host_id: int, lease_id: str) -> Lease | None:
        with self._ledger.writing() as db:
            return leases.claim_lease(db, lease_id, host_id, self._clock())

    def hear(self, host_id: int, abilities: Abilities, held: Collection[str]) -> None:
        """A heartbeat. What the host has claimed and no longer holds goes to others."""
        with self._ledger.writing() as db:
            now = self._clock()
            hosts.note_contact(db, host_id, abilities, now)
            dropped = [
                lease.id
                for lease in leases.open_leases(db, host_id)
                if lease.id not in held
                and (not abilities.cores or now - (lease.claimed_at or now) > _CLAIM_GRACE)
            ]
            leases.take_back(db, dropped, now)

    def see_off(self, host_id: int) -> None:
        """The host leaves. Its results and credit stay."""
        with self._ledger.writing() as db:
            hosts.set_state(db, host_id, HostState.LEFT)
        self.take_back(host_id)

    def sweep(self) -> None:
        """Take back leases that are late or on silent hosts, and duplicate stragglers."""
        with self._ledger.writing() as db:
            now = self._clock()
            if now - self._last_sweep > SILENCE / 2:  # It was we who were away, not the hosts.
                self._listening_since = now
            self._last_sweep = now
            if now - self._listening_since < SILENCE / 2:
                tasks.hurry_stragglers(db, now)
                return
            everyone = {host.id: host for host in hosts.all_hosts(db, now)}
            late = [
                lease
                for lease in leases.open_leases(db)
                if lease.deadline < now or _abandoned(lease, everyone[lease.host_id], now)
            ]
            for host_id in {lease.host_id for lease in late}:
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


def _offer(
    db: Db, host: Host, abilities: Abilities, wants: Sequence[Wants], seconds: float, now: float
) -> str | None:
    if facts.PAUSED.get(db):
        return None
    jobs = {
        name: job for name, job in pinned_jobs(db).items() if not matching.refusal(job, abilities)
    }
    most = MOST_IN_A_LEASE if host.trusted else host.quota_left
    candidates = tasks.candidates(db, host, jobs, wants, MOST_IN_A_LEASE)
    chosen = matching.fill_lease(candidates, jobs, host.speed, seconds, most)
    if not chosen:
        return None
    total = chosen[-1][1]
    hosts.use_quota(db, host.id, len(chosen), now)
    due = [(task, now + matching.due_after(so_far)) for task, so_far in chosen]
    return leases.offer_lease(db, host.id, due, total, now + matching.deadline_after(total), now)


def _abandoned(lease: leases.OpenLease, host: Host, now: float) -> bool:
    if host.id == LOCAL_HOST:
        return False
    if host.online(now):
        return lease.claimed_at is None and now - lease.offered_at > SILENCE
    long_and_begun = lease.claimed_at is not None and lease.seconds > _SHORT_LEASE
    return host.state != HostState.ACTIVE or not long_and_begun
