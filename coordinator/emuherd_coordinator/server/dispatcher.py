"""Offer leases to volunteers' hosts, and make Redis agree with the ledger."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable

from emuherd_coordinator.ledger import leases
from emuherd_coordinator.ledger.crowd import events, volunteers
from emuherd_coordinator.ledger.crowd.hosts import SILENCE
from emuherd_coordinator.ledger.database import Ledger
from emuherd_coordinator.scheduling.scheduler import Scheduler
from emuherd_coordinator.server.broker import Broker, BrokerDownError

_log = logging.getLogger(__name__)

_RECONCILE_SECONDS = 0.5
_SWEEP_SECONDS = 2.0
_LOG_SECONDS = 1.0
#: A worker claims a lease as soon as it hears of it, so after this long the message is lost.
_RESEND_SECONDS = 4.0
#: Shares of a core. The rest is for uploads, and a round that waits supplies more hosts at once.
_SHARE_FOR_OFFERS, _SHARE_PER_CHORE = 0.05, 0.01
#: After a full round, it rests twice the round's time. Longer would limit the work that goes out.
_SHARE_TO_CATCH_UP = 0.5
#: After twice this between sweeps, the scheduler takes itself to have been away.
_LONGEST_DELAY = SILENCE / 4


class Dispatcher:
    """Does a server's periodic work: expiring and offering leases, and keeping Redis in step.

    Attributes
    ----------
    wake
        Set when there may be work to hand out.
    trouble
        Why Redis can't be used, while it can't.
    rest
        Seconds to leave before the next step.
    """

    def __init__(self, ledger: Ledger, scheduler: Scheduler, broker: Broker) -> None:
        self.wake = threading.Event()
        self.trouble: str | None = None
        self.rest = 0.0
        self._ledger = ledger
        self._scheduler = scheduler
        self._broker = broker
        self._passwords: dict[int, str] = {}
        self._next: defaultdict[Callable[[], None], float] = defaultdict(float)

    def step(self) -> None:
        """Do whatever is due, and send out new offers."""
        self._when_due(self._scheduler.sweep, _SWEEP_SECONDS)
        self._when_due(self._log_events, _LOG_SECONDS)
        try:
            self._when_due(self.reconcile, 0 if self.trouble else _RECONCILE_SECONDS)
            self._when_due(self._resend_lost, _RESEND_SECONDS / 2)
            self._when_due(self._broker.drop_excess_connections, 10)
            started = time.thread_time()
            offers = self._scheduler.offer_leases()
            share = _SHARE_TO_CATCH_UP if self._scheduler.is_behind else _SHARE_FOR_OFFERS
            self.rest = (time.thread_time() - started) / share
            for host_id, lease_id in offers:
                if host_id not in self._passwords:
                    self.reconcile()
                if host_id in self._passwords:
                    self._broker.send(self._passwords[host_id], lease_id)
        except BrokerDownError as error:
            if not self.trouble:
                _log.warning("%s No work goes out until it is back.", error)
            self.trouble = str(error)
        else:
            if self.trouble:
                _log.info("Redis is back.")
            self.trouble = None

    def reconcile(self) -> None:
        """Make Redis's users those hosts that the ledger holds to be active."""
        with self._ledger.reading() as db:
            self._passwords = volunteers.queue_passwords(db)
        self._broker.reconcile_users(self._passwords.values())

    def host_joined(self) -> None:
        """Have the next step, at once, make the new host's Redis user."""
        self._next[self.reconcile] = 0
        self.wake.set()

    def _log_events(self) -> None:
        for sentence in events.take(self._ledger):
            _log.info("%s", sentence)

    def _resend_lost(self) -> None:
        with self._ledger.reading() as db:
            unclaimed = leases.unclaimed_leases(db, time.time() - _RESEND_SECONDS)
        queues = defaultdict(list)
        for lease in unclaimed:
            if lease.host_id in self._passwords:
                queues[self._passwords[lease.host_id]].append(lease.id)
        self._broker.resend(queues)

    def _when_due(self, chore: Callable[[], None], seconds: float) -> None:
        """Do a chore every so many seconds, or less often if that would cost too much."""
        if time.monotonic() >= self._next[chore]:
            started = time.thread_time()
            chore()
            cost = time.thread_time() - started
            delay = min(max(seconds, cost / _SHARE_PER_CHORE), _LONGEST_DELAY)
            self._next[chore] = time.monotonic() + delay
