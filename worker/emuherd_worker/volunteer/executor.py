"""Work through the leases that this host has claimed, on as many cores as it may use."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from emuherd.errors import EmuherdError, InputError
from emuherd.jobs.results import size_limit
from emuherd.protocol.uploads import Upload
from emuherd.protocol.work import MAX_REASON_LENGTH, Assignment, Lease, Outcome
from emuherd_worker.execution.child_messages import SimulationResources
from emuherd_worker.execution.runner import Runner, StoppedError
from emuherd_worker.volunteer.allowance import Allowance
from emuherd_worker.volunteer.client import Client
from emuherd_worker.volunteer.home import Home
from emuherd_worker.volunteer.vetting import vet

_log = logging.getLogger(__name__)

#: An idle job process is ended after this many seconds, to give its memory back.
_IDLE_SECONDS = 3.0
#: When work has to stop, simulations and jobs this long are suspended, and others dropped.
_SUSPEND_FROM_SECONDS = 60.0


@dataclass(frozen=True, eq=False)
class _Task:
    """An assignment that this host has accepted.

    Attributes
    ----------
    inputs
        The saved inputs of a simulation that began before the worker last stopped, or None.
    """

    lease: str
    assignment: Assignment
    inputs: Sequence[bytes] | None = None


class Executor:
    """Queues the host's tasks and runs them, with one thread and one child process for each core.

    Attributes
    ----------
    imported_versions
        The package versions that its jobs have imported. They overrule the installed metadata.
    """

    def __init__(
        self, client: Client, home: Home, allowance: Allowance, on_finished: Callable[[], None]
    ) -> None:
        self._client = client
        self._outbox, self._saved = home.outbox, home.saved_simulations
        self._allowance = allowance
        self._on_finished = on_finished
        self._changed = threading.Condition()
        self._waiting: deque[_Task] = deque()
        self._running: dict[_Task, Runner] = {}
        #: Each running simulation's slot, which sets its share of the cores.
        self._slots: dict[_Task, int] = {}
        self._core_threads: list[threading.Thread] = []
        self._closed = False
        self.imported_versions: dict[str, str] = {}
        self.allow(allowance)

    def take(self, lease: Lease) -> None:
        """Queue a lease's tasks. One that the preferences don't allow is reported as failed."""
        for assignment in lease.assignments:
            try:
                self._enqueue(_Task(lease.id, vet(assignment, self._allowance)))
            except InputError as error:
                outcome = Outcome(seconds=0, elapsed=0, failure=str(error)[:MAX_REASON_LENGTH])
                self._finish(_Task(lease.id, assignment), outcome, b"")
                self._on_finished()

    def resume(self) -> None:
        """Queue the saved simulations. A heartbeat's reply cancels any that is no longer wanted."""
        for lease, assignment, inputs in self._saved.unfinished():
            try:
                self._enqueue(_Task(lease, vet(assignment, self._allowance), inputs))
            except InputError as error:
                _log.info("Dropped an unfinished simulation, as %s.", error)
                self._saved.remove(lease, assignment.attempt)
            else:
                _log.info("Resuming a %s job from its checkpoint.", assignment.job.kind)

    def allow(self, allowance: Allowance) -> None:
        """Follow a change in what the volunteer allows."""
        with self._changed:
            self._allowance = allowance
            while len(self._core_threads) < allowance.abilities.cores:
                self._core_threads.append(threading.Thread(target=self._work, daemon=True))
                self._core_threads[-1].start()
            if allowance.idle_reason:
                self._waiting = deque(task for task in self._waiting if task.inputs is not None)
            for task, runner in self._running.items():
                job = task.assignment.job
                short = not job.is_simulation and job.spec.cost() < _SUSPEND_FROM_SECONDS
                if allowance.idle_reason and short:
                    runner.close()
                runner.set_suspended(bool(allowance.idle_reason))
            self._changed.notify_all()

    def cancel(self, attempts: Collection[int]) -> None:
        """Drop these attempts, whether they are waiting or running."""
        with self._changed:
            for task in [task for task in self._waiting if task.assignment.attempt in attempts]:
                self._waiting.remove(task)
                self._saved.remove(task.lease, task.assignment.attempt)
            for task, runner in self._running.items():
                if task.assignment.attempt in attempts:
                    runner.close()

    def leases(self) -> set[str]:
        """Return the leases that have a task waiting or running."""
        with self._changed:
            return {task.lease for task in (*self._waiting, *self._running)}

    def running(self) -> list[str]:
        """Return the job kind of each running task."""
        with self._changed:
            return [task.assignment.job.kind for task in self._running]

    def progress(self) -> dict[int, float]:
        """Return the fraction done of each running simulation, by its attempt."""
        with self._changed:
            return dict(filter(None, [runner.progress for runner in self._running.values()]))

    def close(self) -> None:
        """Kill the running jobs and drop the waiting ones. Saved simulations stay on disk."""
        with self._changed:
            self._closed = True
            self._waiting.clear()
            for runner in self._running.values():
                runner.close()
            self._changed.notify_all()
        for thread in self._core_threads:
            thread.join(2)

    def _enqueue(self, task: _Task) -> None:
        with self._changed:
            self._waiting.append(task)
            self._changed.notify_all()

    def _work(self) -> None:
        """Run tasks for one core. Its child process ends when it has been idle or was stopped."""
        while not self._closed:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._can_start())
            runner = Runner(low_priority=self._allowance.preferences.low_priority)
            while not runner.closed and (task := self._next_task(runner)):
                self._attempt(task, runner)
                if not self._closed:
                    self._saved.remove(task.lease, task.assignment.attempt)
                with self._changed:
                    del self._running[task]
                    self._slots.pop(task, None)
                    self._changed.notify_all()
                self._on_finished()
            runner.close()

    def _can_start(self) -> bool:
        if not self._waiting or self._allowance.idle_reason:
            return False
        abilities = self._allowance.abilities
        tasks = [*self._running, self._waiting[0]]
        return not self._running or (
            sum(map(self._thread_count, tasks)) <= abilities.cores
            and sum(task.assignment.limits.megabytes for task in tasks) <= abilities.megabytes
            and sum(task.assignment.job.spec.disk() for task in tasks) <= abilities.disk_megabytes
        )

    def _thread_count(self, task: _Task) -> int:
        return self._allowance.abilities.threads_for(task.assignment.job, self._slot(task))

    def _slot(self, task: _Task) -> int:
        with self._changed:
            free = set(range(len(self._slots) + 1)) - set(self._slots.values())
            return self._slots.get(task, min(free))

    def _next_task(self, runner: Runner) -> _Task | None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._can_start(), _IDLE_SECONDS)
            if self._closed or not self._can_start():
                return None
            task = self._waiting.popleft()
            self._running[task] = runner
            if task.assignment.job.is_simulation:
                self._slots[task] = self._slot(task)
            return task

    def _attempt(self, task: _Task, runner: Runner) -> None:
        """Fetch a task's inputs, run it, and put its result in the outbox.

        A task that is dropped here goes back to the coordinator with the rest of its lease.
        """
        assignment = task.assignment
        try:
            inputs = task.inputs or [
                self._client.fetch_input(task.lease, digest, size_limit(need.outputs))
                for need, digest in zip(assignment.job.sources, assignment.inputs, strict=True)
            ]
            run = runner.run(assignment, inputs, self._resources(task, inputs))
        except StoppedError:
            return
        except Exception as error:  # Whatever it was, this core goes on to the next task.
            _log.info("Gave a task back: %s", error)
            return
        kind = assignment.job.kind
        self.imported_versions |= run.outcome.packages
        if run.outcome.failure:
            _log.warning("A %s job failed: %s", kind, run.outcome.failure)
        else:
            _log.info("Finished a %s job in %.2f s.", kind, run.outcome.elapsed)
        self._finish(task, run.outcome, run.payload)

    def _resources(self, task: _Task, inputs: Sequence[bytes]) -> SimulationResources | None:
        if not task.assignment.job.is_simulation:
            return None
        return SimulationResources(
            threads=self._thread_count(task),
            checkpoints=self._saved.put(task.lease, task.assignment, inputs),
            checkpoint_seconds=self._allowance.preferences.checkpoint_seconds,
        )

    def _finish(self, task: _Task, outcome: Outcome, payload: bytes) -> None:
        upload = Upload.of(task.lease, task.assignment.attempt, outcome, payload)
        try:
            self._outbox.put(upload, payload)
        except OSError as error:  # It may have taken hours, so it goes straight from memory.
            _log.warning("Couldn't keep a result in %s: %s.", self._outbox.folder, error.strerror)
            with suppress(EmuherdError):
                self._client.deliver(upload, payload)
        self._saved.remove(task.lease, task.assignment.attempt)
