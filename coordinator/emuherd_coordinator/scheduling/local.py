"""Compute on this machine. The only part of the coordinator that runs jobs."""

import shutil
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass
from hashlib import sha256

from emuherd.errors import EmuherdError
from emuherd.jobs.results import BadResultError
from emuherd.parameters import Point
from emuherd.protocol.work import Abilities, Assignment, Lease, Outcome
from emuherd_coordinator.campaign.job_graph import CampaignJob
from emuherd_coordinator.campaign.outdated import OutdatedJob
from emuherd_coordinator.ledger import attempts, stored_values, tasks
from emuherd_coordinator.ledger.crowd import hosts
from emuherd_coordinator.ledger.crowd.hosts import LOCAL_HOST
from emuherd_coordinator.ledger.jobs import PinnedJob, pinned_jobs
from emuherd_coordinator.ledger.states import Wants
from emuherd_coordinator.results.intake import Intake
from emuherd_coordinator.scheduling import matching
from emuherd_coordinator.scheduling.scheduler import Scheduler
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.storage.store import DamagedResultError
from emuherd_worker.execution import machine
from emuherd_worker.execution.child_messages import SimulationResources
from emuherd_worker.execution.runner import Runner, StoppedError

_TICK = 0.25  # seconds
_SECONDS_BETWEEN_REPORTS = 2


core_count = machine.core_count


class LocalHost:
    """The machine that holds the folder, as a host.

    It is trusted, and delivers by the same path as any other. With `checks_only` it takes only
    tasks that need a trusted host, and with `only` just the tasks with those ids.
    """

    def __init__(
        self,
        folder: Folder,
        cores: int,
        *,
        checks_only: bool = False,
        only: Collection[int] | None = None,
    ) -> None:
        self._folder = folder
        self._cores = cores
        self._only = only
        self._wants = (Wants.TRUSTED,) if checks_only else tuple(Wants)
        self._scheduler = Scheduler(folder.ledger)
        self._intake = Intake(folder.ledger, folder.store)
        self._change = threading.Condition()
        self._busy = 0
        self._stopping = False

    def abilities(self) -> Abilities:
        """What this machine offers.

        It claims ample disk, as a full one gives a plainer message on writing than an idle queue.
        """
        with self._folder.ledger.reading() as db:
            kinds = {pinned.job.kind for pinned in pinned_jobs(db).values() if not pinned.outdated}
        return machine.abilities(self._cores, machine.usable_megabytes(), 10**9, kinds)

    def check_able(self) -> None:
        """Raise an error with the reason, if this machine can't run a job that it would have to."""
        abilities = self.abilities()
        with self._folder.ledger.reading() as db:
            for name, job in pinned_jobs(db).items():
                if not tasks.has_unfinished(db, name, self._only):
                    continue
                if job.outdated:
                    raise EmuherdError(job.outdated)
                if why := matching.refusal(job, abilities):
                    raise EmuherdError(f"This machine can't run the job '{name}': {why}.")

    def announce(self) -> None:
        """Record this machine's heartbeat, so that `status` knows what it will take."""
        abilities = self.abilities()
        with self._folder.ledger.writing() as db:
            hosts.note_contact(db, LOCAL_HOST, abilities, time.time())
            stored_values.LOCAL_WANTS.set(db, self._wants if self._cores else ())

    def work(self, on_tick: Callable[[], object] = lambda: None) -> None:
        """Compute until nothing is left that this machine can take, or `on_tick` raises."""
        self._stopping = False
        abilities = self.abilities()
        with self._folder.ledger.reading() as db:
            jobs = [pinned for pinned in pinned_jobs(db).values() if not pinned.outdated]
        count = max(1, matching.slots(jobs, abilities))
        # A server's checks and a training's would each count on all the memory.
        simulating = any(pinned.job.is_simulation for pinned in jobs)
        memory_lock = self._folder.simulating_lock() if simulating else nullcontext()
        runners = [Runner() for _ in range(count)]
        with memory_lock, ThreadPoolExecutor(count) as pool:
            try:
                slots = {
                    pool.submit(self._fill_slot, *pair, abilities) for pair in enumerate(runners)
                }
                reported = time.monotonic()
                while slots:
                    ended, slots = wait(slots, _TICK, FIRST_EXCEPTION)
                    for slot in ended:
                        slot.result()
                    if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                        reported = time.monotonic()
                        self._note_progress(runners)
                    on_tick()
            finally:
                with self._change:
                    self._stopping = True
                    self._change.notify_all()
                for runner in runners:
                    runner.close()

    def _fill_slot(self, slot: int, runner: Runner, abilities: Abilities) -> None:
        while lease := self._next_lease(abilities):
            try:
                for assignment in lease.assignments:
                    self._attempt(assignment, runner, abilities.threads_for(assignment.job, slot))
            except (StoppedError, DamagedResultError):
                self._scheduler.give_up(lease)
            except BaseException:
                with suppress(EmuherdError):
                    self._scheduler.give_up(lease)
                raise
            finally:
                with self._change:
                    self._busy -= 1
                    self._change.notify_all()

    def _attempt(self, assignment: Assignment, runner: Runner, threads: int) -> None:
        inputs, place = [self._intake.read(digest) for digest in assignment.inputs], None
        if assignment.job.is_simulation:
            # Named for the work, as a restarted run leases it anew.
            place = self._folder.checkpoints / assignment.work_digest()
            place.mkdir(parents=True, exist_ok=True)
        resources = SimulationResources(threads=threads, checkpoints=place)
        run = runner.run(assignment, inputs, resources)
        try:
            self._intake.deliver(LOCAL_HOST, assignment.attempt, run.outcome, run.payload)
        except BadResultError as error:
            raise EmuherdError(f"This machine's result is refused: {error}.") from None
        if place:
            shutil.rmtree(place, ignore_errors=True)

    def _note_progress(self, runners: Sequence[Runner]) -> None:
        if progress := dict(filter(None, [runner.progress for runner in runners])):
            with self._folder.ledger.writing() as db:
                attempts.note_progress(db, LOCAL_HOST, progress)

    def _next_lease(self, abilities: Abilities) -> Lease | None:
        """Wait for a lease while another slot is busy, as its result may yet make more work."""
        with self._change:
            while not self._stopping:
                if lease := self._scheduler.lease_here(abilities, self._wants, self._only):
                    self._busy += 1
                    return lease
                if not self._busy:
                    break
                self._change.wait(4 * _TICK)
        return None


class TrialRunner:
    """Runs jobs whose results enter no ledger."""

    def __init__(self) -> None:
        self._runner = Runner()

    def run(self, job: PinnedJob, point: Point, inputs: Sequence[bytes]) -> bytes | None:
        """Run a job on these inputs, and return its result's bytes, or None if it fails."""
        outcome, payload = self.attempt(job, point, inputs)
        return None if outcome.failure else payload

    def attempt(
        self, job: PinnedJob, point: Point, inputs: Sequence[bytes]
    ) -> tuple[Outcome, bytes]:
        """Run a job on these inputs, and return how that ended, with any result's bytes."""
        run = self._runner.run(_unleased(job, point, inputs), inputs)
        return run.outcome, run.payload

    def close(self) -> None:
        """End the process that runs the jobs."""
        self._runner.close()


def _unleased(job: CampaignJob, point: Point, inputs: Sequence[bytes]) -> Assignment:
    digests = tuple(sha256(payload).hexdigest() for payload in inputs)
    return Assignment(attempt=1, job=job.job, parameters=point, inputs=digests, limits=job.limits)


@dataclass(frozen=True)
class Trial:
    """What one job took, in a run for `emuherd plan`."""

    job: str
    seconds: float
    megabytes: float
    result_bytes: int


def try_points(work: Sequence[tuple[Point, Mapping[str, CampaignJob]]]) -> Iterator[Trial]:
    """Run these jobs at each point, and keep nothing."""
    with closing(Runner()) as runner:
        for point, jobs in work:
            payloads: dict[str, bytes] = {}
            for name, job in jobs.items():
                if isinstance(job.job, OutdatedJob):
                    raise EmuherdError(job.job.why)
                inputs = [payloads[need] for need in job.needs]
                run = runner.run(_unleased(job, point, inputs), inputs)
                if run.outcome.failure:
                    at = ", ".join(f"{key}={value:.6g}" for key, value in point.items())
                    raise EmuherdError(f"The job '{name}' failed at {at}: {run.outcome.failure}.")
                payloads[name] = run.payload
                yield Trial(name, run.outcome.seconds, run.megabytes, len(run.payload))
