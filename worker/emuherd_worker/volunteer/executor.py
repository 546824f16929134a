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
from emuherd.protocol.work import LONGEST_REASON, Assignment, Lease, Outcome
from emuherd_worker.execution.child_messages import SimulationResources
from emuherd_worker.execution.runner import Runner, StoppedError
from emuherd_worker.volunteer.allowance import Allowance
from emuherd_worker.volunteer.client import Client
from emuherd_worker.volunteer.home import Home
from emuherd_worker.volunteer.vetting import vet

_log = logging.getLogger(__name__)

#: An idle job process is ended after this many seconds, to give its memory back.
_LINGER = 3.0
#: When work has to stop, a simulation or a job of this cost is suspended, and others dropped.
_WORTH_SUSPENDING = 60.0


@dataclass(frozen=True, eq=False)
class _Piece:
    lease: str
    assignment: Assignment
    #: Those of a simulation that was begun before the worker last stopped.
    inputs: Sequence[bytes] | None = None


class Executor:
    def __init__(
        self, client: Client, home: Home, allowance: Allowance, on_finished: Callable[[], None]
    ) -> None:
        self._client = client
        self._outbox, self._shelf = home.outbox, home.shelf
        self._allowance = allowance
        self._on_finished = on_finished
        self._change = threading.Condition()
        self._waiting: deque[_Piece] = deque()
        self._running: dict[_Piece, Runner] = {}
        #: Of each simulation that is running. It sets the share of the cores.
        self._slots: dict[_Piece, int] = {}
        self._benches: list[threading.Thread] = []
        self._closed = False
        #: The versions that its jobs turned out to import. They overrule the installed metadata.
        self.imported: dict[str, str] = {}
        self.allow(allowance)

    def take(self, lease: Lease) -> None:
        for assignment in lease.assignments:
            try:
                piece = _Piece(lease.id, vet(assignment, self._allowance))
            except InputError as error:
                outcome = Outcome(seconds=0, elapsed=0, failure=str(error)[:LONGEST_REASON])
                self._finish(_Piece(lease.id, assignment), outcome, b"")
                self._on_finished()
                continue
            with self._change:
                self._waiting.append(piece)
                self._change.notify_all()

    def resume(self) -> None:
        """Go on with the simulations on the shelf. A heartbeat's reply says if any isn't wanted."""
        for lease, assignment, inputs in self._shelf.unfinished():
            try:
                piece = _Piece(lease, vet(assignment, self._allowance), inputs)
            except InputError as error:
                _log.info("Dropped an unfinished simulation, as %s.", error)
                self._shelf.remove(lease, assignment.attempt)
                continue
            _log.info("Resuming a %s job from its checkpoint.", assignment.job.kind)
            with self._change:
                self._waiting.append(piece)
                self._change.notify_all()

    def allow(self, allowance: Allowance) -> None:
        """Follow a change in what the volunteer allows."""
        with self._change:
            self._allowance = allowance
            while len(self._benches) < allowance.abilities.cores:
                self._benches.append(threading.Thread(target=self._work, daemon=True))
                self._benches[-1].start()
            if allowance.hindrance:
                self._waiting = deque(each for each in self._waiting if each.inputs is not None)
            for piece, runner in self._running.items():
                job = piece.assignment.job
                short = not job.is_simulation and job.spec.cost() < _WORTH_SUSPENDING
                if allowance.hindrance and short:
                    runner.close()
                runner.set_suspended(bool(allowance.hindrance))
            self._change.notify_all()

    def cancel(self, attempts: Collection[int]) -> None:
        with self._change:
            for piece in [each for each in self._waiting if each.assignment.attempt in attempts]:
                self._waiting.remove(piece)
                self._shelf.remove(piece.lease, piece.assignment.attempt)
            for piece, runner in self._running.items():
                if piece.assignment.attempt in attempts:
                    runner.close()

    def leases(self) -> set[str]:
        with self._change:
            return {piece.lease for piece in (*self._waiting, *self._running)}

    def running(self) -> list[str]:
        with self._change:
            return [piece.assignment.job.kind for piece in self._running]

    def progress(self) -> dict[int, float]:
        with self._change:
            return dict(filter(None, [runner.progress for runner in self._running.values()]))

    def close(self) -> None:
        with self._change:
            self._closed = True
            self._waiting.clear()
            for runner in self._running.values():
                runner.close()
            self._change.notify_all()
        for bench in self._benches:
            bench.join(2)

    def _work(self) -> None:
        """One core's thread. Its runner lasts until it has been idle a while, or was stopped."""
        while not self._closed:
            with self._change:
                self._change.wait_for(lambda: self._closed or self._can_start())
            runner = Runner(low_priority=self._allowance.preferences.low_priority)
            while not runner.closed and (piece := self._next_piece(runner)):
                self._attempt(piece, runner)
                if not self._closed:
                    self._shelf.remove(piece.lease, piece.assignment.attempt)
                with self._change:
                    del self._running[piece]
                    self._slots.pop(piece, None)
                    self._change.notify_all()
                self._on_finished()
            runner.close()

    def _can_start(self) -> bool:
        if not self._waiting or self._allowance.hindrance:
            return False
        abilities = self._allowance.abilities
        pieces = [*self._running, self._waiting[0]]
        wanted = [each.assignment for each in pieces]
        return not self._running or (
            sum(map(self._threads, pieces)) <= abilities.cores
            and sum(each.limits.megabytes for each in wanted) <= abilities.megabytes
            and sum(each.job.spec.disk() for each in wanted) <= abilities.disk_megabytes
        )

    def _threads(self, piece: _Piece) -> int:
        return self._allowance.abilities.threads_for(piece.assignment.job, self._slot(piece))

    def _slot(self, piece: _Piece) -> int:
        with self._change:
            free = set(range(len(self._slots) + 1)) - set(self._slots.values())
            return self._slots.get(piece, min(free))

    def _next_piece(self, runner: Runner) -> _Piece | None:
        with self._change:
            self._change.wait_for(lambda: self._closed or self._can_start(), _LINGER)
            if self._closed or not self._can_start():
                return None
            piece = self._waiting.popleft()
            self._running[piece] = runner
            if piece.assignment.job.is_simulation:
                self._slots[piece] = self._slot(piece)
            return piece

    def _attempt(self, piece: _Piece, runner: Runner) -> None:
        """A piece that is dropped here goes back to the coordinator with the rest of its lease."""
        assignment = piece.assignment
        try:
            inputs = piece.inputs or [
                self._client.fetch_input(piece.lease, digest, size_limit(need.outputs))
                for need, digest in zip(assignment.job.sources, assignment.inputs, strict=True)
            ]
            run = runner.run(assignment, inputs, self._facilities(piece, inputs))
        except StoppedError:
            return
        except Exception as error:  # Whatever it was, this core goes on to the next task.
            _log.info("Gave a task back: %s", error)
            return
        kind = assignment.job.kind
        self.imported |= run.outcome.packages
        if run.outcome.failure:
            _log.warning("A %s job failed: %s", kind, run.outcome.failure)
        else:
            _log.info("Finished a %s job in %.2f s.", kind, run.outcome.elapsed)
        self._finish(piece, run.outcome, run.payload)

    def _facilities(self, piece: _Piece, inputs: Sequence[bytes]) -> SimulationResources | None:
        if not piece.assignment.job.is_simulation:
            return None
        return SimulationResources(
            threads=self._threads(piece),
            checkpoints=self._shelf.put(piece.lease, piece.assignment, inputs),
            checkpoint_seconds=self._allowance.preferences.checkpoint_seconds,
        )

    def _finish(self, piece: _Piece, outcome: Outcome, payload: bytes) -> None:
        parcel = Upload.of(piece.lease, piece.assignment.attempt, outcome, payload)
        try:
            self._outbox.put(parcel, payload)
        except OSError as error:  # It may have taken hours, so it goes straight from memory.
            _log.warning("Couldn't keep a result in %s: %s.", self._outbox.folder, error.strerror)
            with suppress(EmuherdError):
                self._client.deliver(parcel, payload)
        self._shelf.remove(piece.lease, piece.assignment.attempt)
