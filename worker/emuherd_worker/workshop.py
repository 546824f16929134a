"""Work through the leases that this host has claimed, on as many cores as it may use."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass

from emuherd.errors import InputError
from emuherd.jobs.results import size_limit
from emuherd.protocol import LONGEST_REASON, Assignment, Lease, Outcome
from emuherd_worker.allowance import Allowance
from emuherd_worker.client import Client
from emuherd_worker.outbox import Outbox
from emuherd_worker.runner import Runner, StoppedError
from emuherd_worker.vetting import vet

_log = logging.getLogger(__name__)

#: An idle job process is ended after this many seconds, to give its memory back.
_LINGER = 3.0
#: When work has to stop, a job of this cost or more is suspended, and a shorter one dropped.
_WORTH_SUSPENDING = 60.0


@dataclass(frozen=True, eq=False)
class _Piece:
    lease: str
    assignment: Assignment


class Workshop:
    def __init__(
        self, client: Client, outbox: Outbox, allowance: Allowance, on_finished: Callable[[], None]
    ) -> None:
        self._client = client
        self._outbox = outbox
        self._allowance = allowance
        self._on_finished = on_finished
        self._change = threading.Condition()
        self._waiting: deque[_Piece] = deque()
        self._running: dict[_Piece, Runner] = {}
        self._benches: list[threading.Thread] = []
        self._closed = False
        self.allow(allowance)

    def take(self, lease: Lease) -> None:
        for assignment in lease.assignments:
            try:
                piece = _Piece(lease.id, vet(assignment, self._allowance))
            except InputError as error:
                outcome = Outcome(seconds=0, elapsed=0, failure=str(error)[:LONGEST_REASON])
                self._finish(_Piece(lease.id, assignment), outcome, b"")
                continue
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
                self._waiting.clear()
            for piece, runner in self._running.items():
                if allowance.hindrance and piece.assignment.job.spec.cost() < _WORTH_SUSPENDING:
                    runner.close()
                runner.set_suspended(bool(allowance.hindrance))
            self._change.notify_all()

    def cancel(self, attempts: Collection[int]) -> None:
        with self._change:
            self._waiting = deque(p for p in self._waiting if p.assignment.attempt not in attempts)
            for piece, runner in self._running.items():
                if piece.assignment.attempt in attempts:
                    runner.close()

    def leases(self) -> set[str]:
        with self._change:
            return {piece.lease for piece in (*self._waiting, *self._running)}

    def running(self) -> list[str]:
        with self._change:
            return [piece.assignment.job.kind for piece in self._running]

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
                with self._change:
                    del self._running[piece]
                    self._change.notify_all()
            runner.close()

    def _can_start(self) -> bool:
        if not self._waiting or self._allowance.hindrance:
            return False
        abilities = self._allowance.abilities
        pieces = [*self._running, self._waiting[0]]
        fits = sum(each.assignment.limits.megabytes for each in pieces) <= abilities.megabytes
        return len(pieces) <= abilities.cores and (fits or not self._running)

    def _next_piece(self, runner: Runner) -> _Piece | None:
        with self._change:
            self._change.wait_for(lambda: self._closed or self._can_start(), _LINGER)
            if self._closed or not self._can_start():
                return None
            piece = self._waiting.popleft()
            self._running[piece] = runner
            return piece

    def _attempt(self, piece: _Piece, runner: Runner) -> None:
        """A piece that is dropped here goes back to the coordinator with the rest of its lease."""
        assignment = piece.assignment
        try:
            inputs = [
                self._client.fetch_input(piece.lease, digest, size_limit(need.outputs))
                for need, digest in zip(assignment.job.needs, assignment.inputs, strict=True)
            ]
            run = runner.run(assignment, inputs)
        except StoppedError:
            return
        except Exception as error:  # Whatever it was, this core goes on to the next task.
            _log.info("Gave a task back: %s", error)
            return
        kind = assignment.job.kind
        if run.outcome.failure:
            _log.warning("A %s job failed: %s", kind, run.outcome.failure)
        else:
            _log.info("Finished a %s job in %.2f s.", kind, run.outcome.elapsed)
        self._finish(piece, run.outcome, run.payload)

    def _finish(self, piece: _Piece, outcome: Outcome, payload: bytes) -> None:
        try:
            self._outbox.put(piece.lease, piece.assignment.attempt, outcome, payload)
        except OSError as error:
            _log.warning("Couldn't keep a result in %s: %s.", self._outbox.folder, error.strerror)
        self._on_finished()
