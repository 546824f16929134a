"""`emuherd-worker run`: keep in touch with the coordinator, and follow the volunteer's wishes."""

import logging
import math
import threading
import time
from collections import Counter
from contextlib import suppress

from filelock import Timeout

from emuherd.errors import EmuherdError
from emuherd.files import remove_unfinished
from emuherd.protocol.messages import HEARTBEAT_SECONDS, MOST_LEASES_HELD, Heartbeat
from emuherd.protocol.work import Abilities
from emuherd_worker.volunteer.allowance import Allowance, AllowanceReader
from emuherd_worker.volunteer.client import RefusedError, UnreachableError
from emuherd_worker.volunteer.consumer import Consumer
from emuherd_worker.volunteer.executor import Executor
from emuherd_worker.volunteer.home import Home, WorkerState
from emuherd_worker.volunteer.joining import member_client
from emuherd_worker.volunteer.uploader import Uploader, deliver_all

_log = logging.getLogger(__name__)
_TICK = 0.5  # seconds
_RETRY_SECONDS = 3


def run_worker(
    home: Home, cores: int | None, stop_after: float = math.inf, stop_when_idle: float = math.inf
) -> None:
    """Until a time is up, the volunteer leaves or interrupts, or the host is cut off."""
    home.membership()
    try:
        held = home.lock().acquire(timeout=1)
    except Timeout:
        raise EmuherdError(f"A worker is running from {home.path} already.") from None
    with held:
        remove_unfinished(home.outbox.folder, time.time())
        worker = _Worker(home, cores)
        try:
            worker.follow_wishes(stop_after, stop_when_idle)
        finally:
            worker.sign_off()


class _Worker:
    def __init__(self, home: Home, cores: int | None) -> None:
        self._home = home
        self._membership = home.membership()
        self._reader = AllowanceReader(home, cores)
        self._allowance = self._reader.read()
        self._client = member_client(self._membership)
        self._gather = False
        self._courier = Uploader(
            home.outbox, self._client, lambda: self._workshop.leases() if self._gather else set()
        )
        self._workshop = Executor(self._client, home, self._allowance, self._courier.call)
        self._workshop.resume()
        self._consumer = Consumer(self._membership, self._claim)
        self._notices: tuple[str, ...] = ()
        self._credit: float | None = None
        self._last_lease = time.monotonic()
        self._fatal: EmuherdError | None = None
        self._ending = False
        self._speak_now = threading.Event()
        # A thread of its own, so that a silent network never delays a pause.
        self._heart = threading.Thread(target=self._keep_in_touch, name="heartbeat", daemon=True)
        self._heart.start()

    def follow_wishes(self, stop_after: float, stop_when_idle: float) -> None:
        _log.info("Working for '%s' at %s.", self._membership.title, self._membership.address)
        started = busy = time.monotonic()
        noted = None
        while self._home.is_member():
            if self._fatal:
                raise self._fatal
            self._follow(self._reader.read())
            now = time.monotonic()
            busy = now if self._workshop.leases() else max(busy, self._last_lease)
            if now - started > stop_after or now - busy > stop_when_idle:
                _log.info(
                    "Stopping, as %s.",
                    "time is up" if now - started > stop_after else "there is no work",
                )
                return
            if (state := self._state()) != noted:
                with suppress(OSError):
                    self._home.keep_state(noted := state)
            time.sleep(_TICK)
        _log.info("This home has left the campaign.")

    def sign_off(self) -> None:
        """Hand back all that has no checkpoint at once, so that nobody waits for it."""
        self._ending = True
        self._speak_now.set()
        self._workshop.close()
        self._heart.join(2)
        with suppress(EmuherdError):
            deliver_all(self._home.outbox, self._client)
            self._client.heartbeat(
                self._beat(
                    self._allowance.abilities.model_copy(update={"cores": 0, "stopping": True})
                )
            )
        last_word = (str(self._fatal),) if self._fatal else ()
        with suppress(OSError):
            self._home.keep_state(
                WorkerState(doing="stopped", notices=last_word, credit=self._credit)
            )
        if (waiting := len(self._home.outbox)) and not self._fatal:
            _log.info("%d results wait in the outbox, and are delivered on the next run.", waiting)

    def _follow(self, allowance: Allowance) -> None:
        before, self._allowance = self._allowance, allowance
        self._workshop.allow(allowance)
        if allowance.hindrance != before.hindrance:
            _log.info(
                f"Not computing, as {allowance.hindrance}."
                if allowance.hindrance
                else "Computing again."
            )
        if allowance.offered.cores != before.offered.cores:
            self._speak_now.set()

    def _state(self) -> WorkerState:
        running = Counter(self._workshop.running())
        doing = "computing " + ", ".join(f"{count} {kind}" for kind, count in running.items())
        if self._allowance.hindrance:
            doing = f"not computing, as {self._allowance.hindrance}"
        elif not running:
            doing = "waiting for work"
        if done := self._workshop.progress().values():
            doing += f" (simulations {', '.join(f'{each:.0%}' for each in done)} done)"
        return WorkerState(doing=doing, notices=self._notices, credit=self._credit)

    def _claim(self, lease_id: str) -> None:
        if self._ending or self._allowance.hindrance:
            return
        with suppress(EmuherdError):  # A stale or repeated id claims nothing.
            self._workshop.take(self._client.claim(lease_id))
            self._last_lease = time.monotonic()

    def _beat(self, abilities: Abilities) -> Heartbeat:
        # In this order, a lease whose last job ends in between is still seen.
        held = [*self._workshop.leases(), *self._home.shelf.leases(), *self._home.outbox.leases()]
        packages = abilities.packages | self._workshop.imported
        return Heartbeat(
            abilities=abilities.model_copy(update={"packages": packages}),
            held=frozenset(held[:MOST_LEASES_HELD]),
            progress=self._workshop.progress(),
        )

    def _keep_in_touch(self) -> None:
        restarted, lost = time.monotonic(), False
        while not self._ending:
            self._speak_now.clear()
            try:
                reply = self._client.heartbeat(self._beat(self._allowance.offered))
                if lost:
                    _log.info("The coordinator answers again.")
                lost = False
                self._workshop.cancel(reply.cancelled)
                self._consumer.listen_at(reply.queue)
                self._gather = reply.gather
                self._courier.call()
                notices, self._credit, wait = reply.notices, reply.credit, reply.pause
                if reply.missing_messages:
                    notices += (f"No messages arrive from port {reply.queue.port}; is it blocked?",)
                    if time.monotonic() - restarted > 2 * HEARTBEAT_SECONDS:
                        restarted = time.monotonic()
                        self._consumer.restart()
            except (UnreachableError, RefusedError) as error:
                notices, wait = (f"{error} The worker keeps trying.",), _RETRY_SECONDS
                lost = True
            except EmuherdError as error:
                self._fatal = error
                return
            for notice in set(notices) - set(self._notices):
                _log.warning("%s", notice)
            self._notices = notices
            self._speak_now.wait(wait)
