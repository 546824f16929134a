"""Hand tasks to hosts as leases, and take them back. `run` and `serve` share it."""

import heapq
import time
from collections.abc import Collection, Mapping, Sequence
from itertools import product

from emuherd.jobs.simulations.devices import DeviceName
from emuherd.protocol.work import MAX_LEASE_TASKS, Abilities, Lease
from emuherd_coordinator.ledger import attempts, leases, stored_values, tasks
from emuherd_coordinator.ledger.crowd import confirmations, hosts, trust
from emuherd_coordinator.ledger.crowd.hosts import LOCAL_HOST, SILENCE
from emuherd_coordinator.ledger.database import Clock, Ledger
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.settlement import settle
from emuherd_coordinator.ledger.states import HostState, Wants
from emuherd_coordinator.scheduling import lease_expiry, matching
from emuherd_coordinator.scheduling.offers import OfferRound, is_kept_for_gpus, offer_batch, pace_of

_LOCAL_LEASE_SECONDS = 1.0
#: A heartbeat that left the host just before a claim may arrive just after it.
_CLAIM_GRACE = 5.0
#: Once the scheduler is back, hosts have this share of their silence to be heard before any lease
#: expires.
_RETURN_GRACE = 0.5


class Scheduler:
    """The transactions that hand out leases and take them back, by a clock that tests can set.

    Attributes
    ----------
    is_behind
        The last round of offers was full, so the next should follow soon.
    """

    def __init__(self, ledger: Ledger, clock: Clock = time.time) -> None:
        self.is_behind = False
        self._ledger = ledger
        self._clock = clock
        self._listening_since = self._last_sweep = clock()

    def lease_here(
        self,
        abilities: Abilities,
        wants: Sequence[Wants],
        only: Collection[int] | None = None,
        device: DeviceName = "cpu",
    ) -> Lease | None:
        """Lease work to the machine that holds the folder. Tasks in `only` go out when paused.

        Of its GPUs, `abilities` has those that are free. The processor leaves them what they fit.
        """
        with self._ledger.writing() as db:
            now = self._clock()
            host = hosts.find_host(db, LOCAL_HOST, now)
            if host is None or (only is None and stored_values.PAUSED.get(db)):
                return None
            jobs = matching.runnable_jobs(pinned_jobs(db), abilities)
            for_gpus = matching.jobs_for_gpus(jobs, abilities).keys()
            names = for_gpus if device == "cuda" else jobs.keys() - for_gpus
            kept = {
                (name, Wants.FIRST)
                for name in names
                if device == "cpu" and is_kept_for_gpus(db, name, jobs[name], now)
            }
            ready = heapq.merge(
                *(
                    tasks.candidates(db, host, [name], [want], MAX_LEASE_TASKS, only)
                    for name, want in set(product(names, wants)) - kept
                )
            )
            batch = matching.fill_lease(
                ready, jobs, pace_of(db, host), device, _LOCAL_LEASE_SECONDS, MAX_LEASE_TASKS
            )
            if not batch.tasks:
                return None
            return leases.claim_lease(db, offer_batch(db, host, batch, 0, now), LOCAL_HOST, now)

    def offer_leases(self) -> list[tuple[int, str]]:
        """Keep each volunteer's core and GPU supplied with a lease to run and one to follow."""
        with self._ledger.writing_unsynced() as db:
            if stored_values.PAUSED.get(db):
                self.is_behind = False
                return []
            round_ = OfferRound(db, self._clock())
            offers = round_.offers()
        self.is_behind = round_.is_full
        return offers

    def claim(self, host_id: int, lease_id: str) -> Lease | None:
        """Hand a host the work of a lease that it was offered, once."""
        with self._ledger.writing() as db:
            return leases.claim_lease(db, lease_id, host_id, self._clock())

    def record_heartbeat(
        self,
        host_id: int,
        abilities: Abilities,
        held: Collection[str],
        progress: Mapping[int, float] | None = None,
        silence: float = SILENCE,
    ) -> None:
        """Record a heartbeat. What the host has claimed and no longer holds goes to others."""
        with self._ledger.writing_unsynced() as db:
            now = self._clock()
            hosts.note_contact(db, host_id, abilities, now, silence)
            attempts.note_progress(db, host_id, progress or {})
            dropped = [
                lease.id
                for lease in leases.open_leases(db, host_id)
                if lease.id not in held
                and (not abilities.cores or now - (lease.claimed_at or now) > _CLAIM_GRACE)
            ]
            leases.take_back(db, dropped, now)
            # Otherwise it could take the same tasks and drop them for ever.
            if dropped and abilities.cores:
                hosts.note_failed_lease(db, host_id, now)

    def record_leaving(self, host_id: int) -> None:
        """Record that a host leaves. Its credit stays, and its last results get replicas."""
        with self._ledger.writing() as db:
            trust.set_state(db, host_id, HostState.LEFT)
            now = self._clock()
            settle(db, confirmations.confirm_last_results(db, host_id), now)
        self.take_back(host_id)

    def sweep(self) -> None:
        """Take back the leases that have expired, and let second hosts try stragglers."""
        with self._ledger.writing_unsynced() as db:
            now = self._clock()
            # After a gap, the scheduler was away and not the hosts, or its clock was set.
            if not 0 <= now - self._last_sweep <= SILENCE / 2:
                self._listening_since = now
            self._last_sweep = now
            hosts.clamp_future_times(db, now)
            leases.clamp_future_times(db, now)
            if now - self._listening_since >= _RETURN_GRACE * hosts.longest_silence(db):
                lease_expiry.expire_leases(db, now)
            tasks.duplicate_stragglers(db, now)

    def take_back(self, host_id: int | None = None) -> None:
        """Take back all open leases, or one host's."""
        with self._ledger.writing() as db:
            held = [lease.id for lease in leases.open_leases(db, host_id)]
            leases.take_back(db, held, self._clock())

    def give_up(self, lease: Lease) -> None:
        """Take back a lease that this machine has stopped working on."""
        with self._ledger.writing() as db:
            leases.take_back(db, [lease.id], self._clock())
