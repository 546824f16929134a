"""Compute on this machine. The only part of the coordinator that runs jobs."""

import logging
import shutil
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, field
from hashlib import sha256

from emuherd.errors import EmuherdError
from emuherd.jobs.results import BadResultError
from emuherd.jobs.simulations.devices import DeviceError
from emuherd.parameters import Point
from emuherd.protocol.work import Abilities, Assignment, Lease, Load, Outcome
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
from emuherd_worker.execution.gpu_pool import GpuPool, why_no_gpu_can_be_used
from emuherd_worker.execution.machine import Card
from emuherd_worker.execution.runner import Run, Runner, StoppedError

_log = logging.getLogger(__name__)

_TICK = 0.25  # seconds
_SECONDS_BETWEEN_REPORTS = 2
#: A GPU's process ends after so many seconds without work. The next must compile its code again.
_GPU_IDLE_SECONDS = 10
#: One for the process, so that each GPU is tested once.
_GPUS = GpuPool()

core_count = machine.core_count


@dataclass
class _Slot:
    """A share of this machine that runs one job at a time, on its GPU if it has one that fits."""

    number: int
    gpu: str | None
    runner: Runner = field(default_factory=Runner)
    gpu_runner: Runner | None = None
    gpu_used_at: float = 0.0
    busy: bool = False
    found_nothing: bool = False  # Since the last result of any slot.

    @property
    def is_done(self) -> bool:
        """Whether it will make no more work, and nothing has been left for its GPU."""
        return not self.busy and (self.found_nothing or not self.card)

    @property
    def card(self) -> Card | None:
        return next((card for card in _GPUS.cards() if card.id == self.gpu), None)

    @property
    def runners(self) -> list[Runner]:
        return [self.runner, *filter(None, [self.gpu_runner])]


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
        self._slots: list[_Slot] = []
        self._stopping = False

    def abilities(self) -> Abilities:
        """What this machine offers.

        It claims ample disk, as a full one gives a plainer message on writing than an idle queue.
        """
        with self._folder.ledger.reading() as db:
            kinds = {pinned.job.kind for pinned in pinned_jobs(db).values() if not pinned.outdated}
        return machine.abilities(
            self._cores, machine.usable_megabytes(), 10**9, kinds, _GPUS.cards()
        )

    def find_gpus(self, on_tick: Callable[[], object]) -> list[str]:
        """Test this machine's GPUs if a task could use one, and return a sentence on each."""
        with self._folder.ledger.reading() as db:
            useful = any(
                job.device_megabytes and tasks.has_unfinished(db, name, self._only)
                for name, job in pinned_jobs(db).items()
            )
        if not useful or why_no_gpu_can_be_used():
            return []

        def wanted() -> bool:
            on_tick()
            return True

        _GPUS.survey(wanted=wanted)
        abilities = self.abilities()
        with self._folder.ledger.reading() as db:
            refusals = {
                name: matching.gpu_refusal(job, abilities) for name, job in pinned_jobs(db).items()
            }
        return [
            *(f"Simulations use GPU {id_} ({offer.name})." for id_, offer in _GPUS.cards()),
            *_GPUS.problems(),
            *(
                f"This machine runs '{name}' without a GPU, as {why}."
                for name, why in refusals.items()
                if why
            ),
        ]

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
        self.find_gpus(on_tick)
        abilities = self.abilities()
        with self._folder.ledger.reading() as db:
            jobs = [pinned for pinned in pinned_jobs(db).values() if not pinned.outdated]
        # Each slot has room for the largest job, and CUDA's own memory comes on top.
        shared = abilities.beside([Load().with_gpu(gpu) for gpu in abilities.gpus])
        count, gpus = max(1, matching.slots(jobs, shared)), iter(_GPUS.ids())
        self._slots = [_Slot(number, next(gpus, None)) for number in range(count)]
        # A server's checks and a training's would each count on all the memory.
        simulating = any(pinned.job.is_simulation for pinned in jobs)
        memory_lock = self._folder.simulating_lock() if simulating else nullcontext()
        with memory_lock, ThreadPoolExecutor(count) as pool:
            try:
                working = {pool.submit(self._fill, slot, abilities, shared) for slot in self._slots}
                reported = time.monotonic()
                while working:
                    ended, working = wait(working, _TICK, FIRST_EXCEPTION)
                    for future in ended:
                        future.result()
                    if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                        reported = time.monotonic()
                        self._note_progress()
                    on_tick()
            finally:
                with self._change:
                    self._stopping = True
                    self._change.notify_all()
                for runner in self._runners():
                    runner.close()

    def _runners(self) -> list[Runner]:
        return [runner for slot in self._slots for runner in slot.runners]

    def _fill(self, slot: _Slot, abilities: Abilities, shared: Abilities) -> None:
        while lease := self._next_lease(slot, abilities):
            try:
                for assignment in lease.assignments:
                    threads = shared.threads_for(assignment.job, slot.number)
                    self._attempt(assignment, slot, threads, on_gpu=lease.device == "cuda")
            except (StoppedError, DamagedResultError):
                self._scheduler.give_up(lease)
            except BaseException:
                with suppress(EmuherdError):
                    self._scheduler.give_up(lease)
                raise
            finally:
                with self._change:
                    slot.busy = False
                    for each in self._slots:
                        each.found_nothing = False
                    self._change.notify_all()
            if slot.gpu and not slot.card:
                _GPUS.survey(wanted=lambda: not self._stopping)

    def _attempt(self, assignment: Assignment, slot: _Slot, threads: int, *, on_gpu: bool) -> None:
        inputs, place = assignment.job.given(map(self._intake.read, assignment.inputs)), None
        if assignment.job.is_simulation:
            # Named for the work, as a restarted run leases it anew.
            place = self._folder.checkpoints / assignment.work_digest()
            place.mkdir(parents=True, exist_ok=True)
        arguments = assignment, inputs, SimulationResources(threads=threads, checkpoints=place)
        run = self._run_on_gpu(slot, *arguments) if on_gpu else None
        run = run or slot.runner.run(*arguments)
        if place:
            self._folder.store.maps.receive_files(assignment.attempt, place)
        try:
            self._intake.deliver(LOCAL_HOST, assignment.attempt, run.outcome, run.payload)
        except BadResultError as error:
            raise EmuherdError(f"This machine's result is refused: {error}.") from None
        if place:
            shutil.rmtree(place, ignore_errors=True)

    def _run_on_gpu(
        self,
        slot: _Slot,
        assignment: Assignment,
        inputs: Sequence[bytes],
        resources: SimulationResources,
    ) -> Run | None:
        """Run a simulation on the slot's GPU. Returns None if that fails, or has failed."""
        if not (card := slot.card):
            return None
        slot.gpu_runner = _GPUS.runner(card)
        if self._stopping:  # It may have come too late to be closed with the others.
            slot.gpu_runner.close()
        try:
            run = slot.gpu_runner.run(assignment, inputs, resources)
        except DeviceError as error:
            _log.warning("%s", _GPUS.note_failure(card.id, str(error)))
            return None
        _GPUS.note_success(card.id)
        slot.gpu_used_at = time.monotonic()
        return run

    def _note_progress(self) -> None:
        if progress := dict(filter(None, [runner.progress for runner in self._runners()])):
            with self._folder.ledger.writing() as db:
                attempts.note_progress(db, LOCAL_HOST, progress)

    def _next_lease(self, slot: _Slot, abilities: Abilities) -> Lease | None:
        """Wait for a lease while another slot is busy, as its result may yet make more work."""
        with self._change:
            while not self._stopping:
                if slot.gpu_runner and time.monotonic() - slot.gpu_used_at > _GPU_IDLE_SECONDS:
                    slot.gpu_runner.close()
                if lease := self._lease(slot, abilities):
                    slot.busy = True
                    if slot.gpu:  # Other slots may now take what they left for it.
                        self._change.notify_all()
                    return lease
                slot.found_nothing = True
                if all(other.is_done for other in self._slots):
                    self._stopping = True
                    self._change.notify_all()
                else:
                    self._change.wait(4 * _TICK)
        return None

    def _lease(self, slot: _Slot, abilities: Abilities) -> Lease | None:
        """Lease work for the slot's GPU, or else work that no free GPU could take."""

        def offering(slots: Sequence[_Slot]) -> Abilities:
            gpus = tuple(card.offer for each in slots if not each.busy and (card := each.card))
            return abilities.model_copy(update={"gpus": gpus})

        if slot.card and (
            lease := self._scheduler.lease_here(offering([slot]), self._wants, self._only, "cuda")
        ):
            return lease
        return self._scheduler.lease_here(offering(self._slots), self._wants, self._only)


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
        run = _run_unleased(self._runner, job, point, inputs)
        return run.outcome, run.payload

    def close(self) -> None:
        """End the process that runs the jobs."""
        self._runner.close()


def _run_unleased(runner: Runner, job: CampaignJob, point: Point, inputs: Sequence[bytes]) -> Run:
    digests = tuple(sha256(payload).hexdigest() for payload in inputs)
    assignment = Assignment(
        attempt=1, job=job.job, parameters=point, inputs=digests, limits=job.limits
    )
    return runner.run(assignment, job.job.given(inputs))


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
                run = _run_unleased(runner, job, point, inputs)
                if run.outcome.failure:
                    at = ", ".join(f"{key}={value:.6g}" for key, value in point.items())
                    raise EmuherdError(f"The job '{name}' failed at {at}: {run.outcome.failure}.")
                payloads[name] = run.payload
                yield Trial(name, run.outcome.seconds, run.megabytes, len(run.payload))
