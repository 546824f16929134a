"""The one path by which results and failures come in, from this machine or a volunteer's."""

import random
import time
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum, auto
from functools import partial
from hashlib import sha256
from typing import NamedTuple

from emuherd.jobs.outputs import MapOutput
from emuherd.jobs.results import BadResultError, decode
from emuherd.protocol.uploads import Upload
from emuherd.protocol.work import Outcome
from emuherd_coordinator.ledger import attempts, results, stored_values, tasks
from emuherd_coordinator.ledger.attempts import Attempt
from emuherd_coordinator.ledger.crowd import confirmations, hosts, speeds, trust, verdicts
from emuherd_coordinator.ledger.crowd.hosts import Host
from emuherd_coordinator.ledger.database import Clock, Db, Ledger
from emuherd_coordinator.ledger.jobs import PinnedJob, pinned_jobs
from emuherd_coordinator.ledger.settlement import settle
from emuherd_coordinator.ledger.states import AttemptState, HostState
from emuherd_coordinator.results.maps import map_dispute, take_maps
from emuherd_coordinator.results.replica_comparison import dispute_at
from emuherd_coordinator.storage.store import DamagedResultError, Store

#: A host draws no more checks while this many of its own wait, to bound trusted hosts' load.
_MAX_WAITING_CHECKS = 3
#: A shorter job's time is mostly overhead, and says little about its host.
_MIN_SECONDS_TO_MEASURE_SPEED = 0.5


class Receipt(StrEnum):
    """What became of an upload."""

    TAKEN = auto()
    REPEATED = auto()
    NOT_NEEDED = auto()


class UnknownAttemptError(Exception):
    """No such attempt was leased to this host."""


class _Arrival(NamedTuple):
    """A result that is checked, but not yet in the ledger. Its bytes are None if not wanted."""

    attempt: Attempt
    job: PinnedJob
    outcome: Outcome
    digest: str
    payload: bytes | None


class Intake:
    """Checks and stores what hosts deliver, compares it with its replicas, and settles its task."""

    def __init__(
        self,
        ledger: Ledger,
        store: Store,
        clock: Clock = time.time,
        rng: random.Random | None = None,
    ) -> None:
        self._ledger = ledger
        self._store = store
        self._clock = clock
        self._rng = rng or random.SystemRandom()  # A host mustn't foresee which is checked.

    def leased_job(self, host_id: int, lease_id: str, attempt_id: int) -> PinnedJob:
        """The job of an attempt that this host holds, or else UnknownAttemptError.

        The lease must match too, as attempts' ids come again after a restore from backup.
        """
        attempt, job = self._look_up(host_id, attempt_id)
        if attempt.lease_id != lease_id:
            raise UnknownAttemptError
        return job

    def _look_up(self, host_id: int, attempt_id: int) -> tuple[Attempt, PinnedJob]:
        with self._ledger.reading() as db:
            attempt = attempts.find_attempt(db, attempt_id, host_id)
            if attempt is None:
                raise UnknownAttemptError
            return attempt, pinned_jobs(db)[attempt.job]

    def deliver(self, host_id: int, attempt_id: int, outcome: Outcome, payload: bytes) -> Receipt:
        """Take in an attempt's result or failure. It is safe to repeat.

        Raises BadResultError, and records nothing, for a result that is malformed or impossible, or
        was computed with other packages than the campaign pins.
        """
        attempt, job = self._look_up(host_id, attempt_id)
        arrival = self._checked(attempt, job, outcome, sha256(payload).hexdigest(), payload)
        return self._take(host_id, [arrival])[0]

    def receive_map(
        self, host_id: int, attempt_id: int, output: MapOutput, offset: int, piece: bytes
    ) -> int:
        """Take in a piece of one of an attempt's maps, and return how much of it is not needed."""
        if not self._look_up(host_id, attempt_id)[0].awaited:
            return output.file_bytes
        if not offset and not piece:
            with self._ledger.reading() as db:
                self._store.maps.drop_abandoned(partial(attempts.is_open, db), self._clock())
        return self._store.maps.receive(attempt_id, output.name, offset, piece)

    def deliver_bundle(
        self, host_id: int, lease_id: str, bundle: Iterable[tuple[Upload, bytes]]
    ) -> list[Receipt]:
        """Take in several attempts of one lease, as `deliver` would, but in one transaction.

        Each upload's digest must have been checked against its bytes, as `unpack` does.
        """
        with self._ledger.reading() as db:
            jobs = pinned_jobs(db)
            leased = {
                (attempt.lease_id, attempt.id): attempt
                for attempt in attempts.attempts_of_lease(db, lease_id, host_id)
            }
        arrivals = []
        try:
            for upload, payload in bundle:
                if not (attempt := leased.pop((upload.lease, upload.attempt), None)):
                    raise UnknownAttemptError
                job = jobs[attempt.job]
                arrivals.append(self._checked(attempt, job, upload.outcome, upload.digest, payload))
        finally:  # What came before a bad result counts.
            receipts = self._take(host_id, arrivals)
        return receipts

    def _checked(
        self, attempt: Attempt, job: PinnedJob, outcome: Outcome, digest: str, payload: bytes
    ) -> _Arrival:
        if outcome.failure or not attempt.awaited:
            return _Arrival(attempt, job, outcome, digest, None)
        if job.packages and (outcome.packages or self._must_name_packages(attempt)):
            _check_packages(outcome.packages, job)
        arrays = job.job.check(payload, attempt.point)
        if job.job.maps:
            take_maps(self._store.maps, attempt.id, digest, job.job, arrays)
        return _Arrival(attempt, job, outcome, digest, payload)

    def _must_name_packages(self, attempt: Attempt) -> bool:
        """False if it was leased by a release whose results didn't name their packages."""
        with self._ledger.reading() as db:
            return attempt.id > stored_values.LAST_ATTEMPT_WITHOUT_PACKAGES.get(db)

    def _take(self, host_id: int, arrivals: Sequence[_Arrival]) -> list[Receipt]:
        """Put a host's results on disk, and then record them all in one transaction."""
        if not arrivals:
            return []
        wanted = {each.digest: each.payload for each in arrivals if each.payload is not None}
        self._store.put_all(wanted)
        with self._ledger.writing() as db:
            host = hosts.find_host(db, host_id, self._clock())
            entered = [self._enter(db, each, host) for each in arrivals]
            settle(db, [task for _, to_settle in entered for task in to_settle], self._clock())
        return [receipt for receipt, _ in entered]

    def _enter(self, db: Db, arrival: _Arrival, host: Host | None) -> tuple[Receipt, list[int]]:
        """Record an arrival, and return its receipt and the tasks that are left to settle."""
        job, outcome, now = arrival.job, arrival.outcome, self._clock()
        attempt = attempts.refreshed(db, arrival.attempt)
        if not attempt.awaited or host is None or host.state != HostState.ACTIVE:
            return _receipt(attempt), []
        first_in_lease = outcome.failure and not attempts.lease_has_failure(db, attempt.lease_id)
        attempts.end_attempt(db, attempt, outcome, now)
        to_settle = [attempt.task_id]
        if outcome.failure:
            first = tasks.note_failure(db, attempt.task_id, outcome.failure, trusted=host.trusted)
            if first and first_in_lease:
                hosts.note_failed_lease(db, host.id, now)
            if host.trusted and stored_values.REPLICATION.get(db).spot_checks:  # A forged input?
                tasks.order_spot_checks(db, tasks.inputs_of(db, attempt.task_id), now)
        else:
            to_settle += self._record(db, arrival, host)
            if job.cost >= _MIN_SECONDS_TO_MEASURE_SPEED and outcome.device != "mixed":
                speed = job.cost / max(outcome.elapsed, 1e-3)
                speeds.note_speed(db, host.id, job.job.kind, outcome.device, speed)
        return Receipt.TAKEN, to_settle

    def read(self, digest: str) -> bytes:
        """Read a result's bytes. If they are damaged, it is withdrawn, to be computed again."""
        try:
            return self._store.get(digest)
        except DamagedResultError:
            with self._ledger.writing() as db:
                now = self._clock()
                settle(db, results.withdraw_by_digest(db, digest, now), now)
            raise

    def _record(self, db: Db, arrival: _Arrival, host: Host) -> list[int]:
        attempt, job, outcome, digest, _ = arrival
        now, policy = self._clock(), stored_values.REPLICATION.get(db)
        others = results.live_digests(db, attempt.task_id)
        record = trust.RecordKey(host.id, attempt.job, on_gpu=outcome.device != "cpu")
        delivered, streak, vouched = trust.note_delivery(db, record)
        alone = self._rng.random() < verdicts.chance_to_stand_alone(streak, policy, vouched=vouched)
        result_id = results.add_result(
            db, attempt, digest, outcome.packages, outcome.device, alone=alone
        )
        # After a missed deadline it may hold the task twice, and one answer is all it gets.
        attempts.void_attempts(db, attempt.task_id, now, host.id)

        to_settle = []
        for other_id, other_digest in others.items():
            if other_digest == digest:
                continue
            try:
                other = decode(self._store.get(other_digest), job.job.outputs)
                arrays = decode(self._store.get(digest), job.job.outputs)
            except DamagedResultError as error:
                to_settle += results.withdraw_by_digest(db, error.digest, now)
                continue
            mixed = results.were_computed_differently(db, job, (other_id, result_id))
            dispute = dispute_at(attempt.point, other, arrays, job.job, mixed)
            if dispute := dispute or map_dispute(self._store, (other_digest, digest), job.job):
                results.add_dispute(db, attempt.task_id, (other_id, result_id), *dispute)

        drawn = self._rng.random() < verdicts.chance_of_spot_check(delivered, policy)
        if not (host.trusted or job.outdated) and (
            (drawn and tasks.checks_waiting(db, attempt.job, host.id) < _MAX_WAITING_CHECKS)
            or confirmations.is_cheap_to_check_first(db, attempt.task_id, job.cost)
        ):
            tasks.order_spot_checks(db, [attempt.task_id], now)
        return to_settle


def _check_packages(imported: Mapping[str, str], job: PinnedJob) -> None:
    for package, pin in job.packages.items():
        if package not in imported:
            raise BadResultError(
                f"it doesn't name the {package} that computed it; upgrade the worker's emuherd"
            )
        if not job.accepts(package, imported[package]):
            raise BadResultError(
                f"it was computed with {package} {imported[package]}, and the campaign pins {pin}; "
                f"install {package}=={pin}, take any other copy off Python's path (PYTHONPATH), "
                "and start again"
            )


def _receipt(attempt: Attempt) -> Receipt:
    ended = attempt.state in (AttemptState.DELIVERED, AttemptState.FAILED)
    return Receipt.REPEATED if ended else Receipt.NOT_NEEDED
