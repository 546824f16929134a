"""`emuherd-worker run`: send heartbeats, claim leases, and follow the volunteer's preferences."""

import logging
import math
import random
import threading
import time
from collections import Counter
from contextlib import suppress

from filelock import Timeout

from emuherd.errors import EmuherdError
from emuherd.files import remove_unfinished
from emuherd.protocol.messages import HEARTBEAT_SECONDS, MAX_LEASES_HELD, Heartbeat
from emuherd.protocol.work import Abilities
from emuherd_worker.execution.gpu_pool import GpuPool
from emuherd_worker.volunteer.allowance import Allowance, AllowanceReader
from emuherd_worker.volunteer.client import BusyError, RefusedError, UnreachableError
from emuherd_worker.volunteer.consumer import Consumer
from emuherd_worker.volunteer.executor import Executor
from emuherd_worker.volunteer.home import Home, WorkerState
from emuherd_worker.volunteer.joining import member_client
from emuherd_worker.volunteer.uploader import Uploader, deliver_all

_log = logging.getLogger(__name__)
_TICK = 0.5  # seconds
#: A lost heartbeat is sent again after this share of the usual pause, so that a large crowd doesn't
#: overrun a server that has just come back.
_RETRY_SHARE = (0.2, 0.4)


def run_worker(
    home: Home, cores: int | None, stop_after: float = math.inf, stop_when_idle: float = math.inf
) -> None:
    """Compute for the home's campaign.

    It ends after `stop_after` seconds, after `stop_when_idle` seconds without work, when the
    volunteer leaves or interrupts, or when the coordinator no longer accepts the host.
    """
    home.membership()
    try:
        lock = home.lock().acquire(timeout=1)
    except Timeout:
        raise EmuherdError(f"A worker is running from {home.path} already.") from None
    with lock:
        remove_unfinished(home.outbox.folder, time.time())
        worker = _Worker(home, cores)
        try:
            worker.work_until_stopped(stop_after, stop_when_idle)
        finally:
            worker.shut_down()


class _Worker:
    """The running worker: its executor, uploader, queue consumer and heartbeats."""

    def __init__(self, home: Home, cores: int | None) -> None:
        self._home = home
        self._membership = home.membership()
        self._gpus = GpuPool()
        self._gpu_findings: tuple[str, ...] = ()
        self._allowance_reader = AllowanceReader(home, cores, self._gpus)
        self._allowance = self._allowance_reader.read()
        self._client = member_client(self._membership)
        self._gather = False
        self._uploader = Uploader(
            home.outbox, self._client, lambda: self._executor.leases() if self._gather else set()
        )
        self._executor = Executor(
            self._client, home, self._allowance, self._gpus, self._uploader.wake
        )
        self._executor.resume()
        self._consumer = Consumer(self._membership, self._claim)
        self._notices: tuple[str, ...] = ()
        self._credit: float | None = None
        self._last_lease = time.monotonic()
        self._fatal_error: EmuherdError | None = None
        self._stopping = False
        self._heartbeat_due = threading.Event()
        # A thread of its own, so that a silent network never delays a pause.
        self._heartbeats = threading.Thread(target=self._send_heartbeats, daemon=True)
        self._heartbeats.start()
        self._surveys = threading.Thread(target=self._survey_gpus, daemon=True)
        self._surveys.start()

    def work_until_stopped(self, stop_after: float, stop_when_idle: float) -> None:
        """Apply the preferences and note the state twice a second, until it is time to stop."""
        _log.info("Working for '%s' at %s.", self._membership.title, self._membership.address)
        started = last_busy = time.monotonic()
        saved_state = None
        while self._home.is_member():
            if self._fatal_error:
                raise self._fatal_error
            self._apply(self._allowance_reader.read())
            now = time.monotonic()
            busy = self._executor.leases() or self._allowance.testing_gpus
            last_busy = now if busy else max(last_busy, self._last_lease)
            time_is_up = now - started > stop_after
            if time_is_up or now - last_busy > stop_when_idle:
                _log.info("Stopping, as %s.", "time is up" if time_is_up else "there is no work")
                return
            if (state := self._state()) != saved_state:
                with suppress(OSError):
                    self._home.save_state(saved_state := state)
            time.sleep(_TICK)
        _log.info("This home has left the campaign.")

    def shut_down(self) -> None:
        """Stop the jobs and hand back those without a checkpoint, so that nobody waits for them."""
        self._stopping = True
        self._heartbeat_due.set()
        self._executor.close()
        self._heartbeats.join(2)
        self._surveys.join(2)
        with suppress(EmuherdError):
            deliver_all(self._home.outbox, self._client)
        with suppress(EmuherdError):
            self._client.heartbeat(self._heartbeat(self._allowance.stopped))
        notices = (str(self._fatal_error),) if self._fatal_error else ()
        state = WorkerState(doing="stopped", notices=notices, credit=self._credit)
        with suppress(OSError):
            self._home.save_state(state)
        if (waiting := len(self._home.outbox)) and not self._fatal_error:
            _log.info("%d results wait in the outbox, and are delivered on the next run.", waiting)

    def _apply(self, allowance: Allowance) -> None:
        before, self._allowance = self._allowance, allowance
        self._executor.allow(allowance)
        if allowance.idle_reason != before.idle_reason:
            reason = allowance.idle_reason
            _log.info(f"Not computing, as {reason}." if reason else "Computing again.")
        if allowance.offered.cores != before.offered.cores or allowance.cards != before.cards:
            self._heartbeat_due.set()
        self._note_gpus(allowance)

    def _note_gpus(self, allowance: Allowance) -> None:
        offered = [
            f"GPU {id_} ({offer.name}) has passed its test, and offers {offer.megabytes} MB."
            for id_, offer in allowance.cards
        ]
        findings = (*offered, *self._gpus.problems()) if allowance.preferences.gpu else ()
        for finding in findings:
            if finding not in self._gpu_findings:
                _log.info("%s", finding)
        self._gpu_findings = findings

    def _survey_gpus(self) -> None:
        def wanted() -> bool:
            return self._allowance.may_use_gpus and not self._stopping

        while not self._stopping:
            if wanted():
                with suppress(OSError):  # No process could be started just now.
                    low_priority = self._allowance.preferences.low_priority
                    self._gpus.survey(low_priority=low_priority, wanted=wanted)
            time.sleep(_TICK)

    def _state(self) -> WorkerState:
        running = Counter(self._executor.running())
        doing = "computing " + ", ".join(f"{count} {kind}" for kind, count in running.items())
        if self._allowance.idle_reason:
            doing = f"not computing, as {self._allowance.idle_reason}"
        elif not running:
            doing = "waiting for work"
        if done := self._executor.progress().values():
            doing += f" (simulations {', '.join(f'{fraction:.0%}' for fraction in done)} done)"
        return WorkerState(
            doing=doing, notices=self._notices, credit=self._credit, gpus=self._gpu_findings
        )

    def _claim(self, lease_id: str) -> None:
        if self._stopping or self._allowance.idle_reason:
            return
        with suppress(EmuherdError):  # A stale or repeated id claims nothing.
            self._executor.take(self._client.claim(lease_id))
            self._last_lease = time.monotonic()

    def _heartbeat(self, abilities: Abilities) -> Heartbeat:
        # In this order, a lease whose last job ends in between is still seen.
        held = [
            *self._executor.leases(),
            *self._home.saved_simulations.leases(),
            *self._home.outbox.leases(),
        ]
        packages = abilities.packages | self._executor.imported_versions
        return Heartbeat(
            abilities=abilities.model_copy(update={"packages": packages}),
            held=frozenset(held[:MAX_LEASES_HELD]),
            progress=self._executor.progress(),
        )

    def _send_heartbeats(self) -> None:
        restarted, disconnected, pause = time.monotonic(), False, float(HEARTBEAT_SECONDS)
        while not self._stopping:
            self._heartbeat_due.clear()
            try:
                reply = self._client.heartbeat(self._heartbeat(self._allowance.offered))
                if disconnected:
                    _log.info("The coordinator answers again.")
                disconnected = False
                self._executor.cancel(reply.cancelled)
                self._consumer.listen_at(reply.queue)
                self._gather = reply.gather
                self._uploader.wake()
                notices, self._credit = reply.notices, reply.credit
                wait = pause = reply.pause
                if reply.missing_messages:
                    notices += (f"No messages arrive from port {reply.queue.port}; is it blocked?",)
                    if time.monotonic() - restarted > 2 * HEARTBEAT_SECONDS:
                        restarted = time.monotonic()
                        self._consumer.restart()
            except BusyError as busy:
                notices, wait = self._notices, busy.seconds
            except (UnreachableError, RefusedError) as error:
                notices = (f"{error} The worker keeps trying.",)
                wait = pause * random.uniform(*_RETRY_SHARE)
                disconnected = True
            except EmuherdError as error:
                self._fatal_error = error
                return
            for notice in set(notices) - set(self._notices):
                _log.warning("%s", notice)
            self._notices = notices
            self._heartbeat_due.wait(wait)
