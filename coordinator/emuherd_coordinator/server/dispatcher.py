"""Offer leases to volunteers' hosts, and make Redis agree with the ledger."""

import logging
import threading
import time
from collections import defaultdict

from emuherd_coordinator.ledger import leases, volunteers
from emuherd_coordinator.ledger.database import Ledger
from emuherd_coordinator.scheduler import Scheduler
from emuherd_coordinator.server.broker import Broker, BrokerDownError

_log = logging.getLogger(__name__)

_RECONCILE_SECONDS = 0.5
_SWEEP_SECONDS = 2.0
#: A worker claims a lease as soon as it hears of it, so after this long the message is lost.
_RESEND_SECONDS = 4.0


class Dispatcher:
    """`step` does what is due. `wake` is set when there may be work to hand out."""

    def __init__(self, ledger: Ledger, scheduler: Scheduler, broker: Broker) -> None:
        self.wake = threading.Event()
        self.trouble: str | None = None
        self._ledger = ledger
        self._scheduler = scheduler
        self._broker = broker
        self._passwords: dict[int, str] = {}
        self._next: defaultdict[str, float] = defaultdict(float)

    def step(self) -> None:
        if self._due("sweep", _SWEEP_SECONDS):
            self._scheduler.sweep()
        try:
            if self.trouble or self._due("reconcile", _RECONCILE_SECONDS):
                self.reconcile()
            if self._due("resend", _RESEND_SECONDS / 2):
                self._resend_lost()
            if self._due("connections", 10):
                self._broker.drop_hoarded_connections()
            for host_id, lease_id in self._scheduler.offer_leases():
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
        with self._ledger.reading() as db:
            self._passwords = volunteers.queue_passwords(db)
        self._broker.reconcile_users(self._passwords.values())

    def host_joined(self) -> None:
        self._next["reconcile"] = 0
        self.wake.set()

    def _resend_lost(self) -> None:
        with self._ledger.reading() as db:
            unclaimed = [each for each in leases.open_leases(db) if each.claimed_at is None]
        late = {
            each.host_id for each in unclaimed if time.time() - each.offered_at > _RESEND_SECONDS
        }
        queues = defaultdict(list)
        for lease in unclaimed:
            if lease.host_id in late and lease.host_id in self._passwords:
                queues[self._passwords[lease.host_id]].append(lease.id)
        self._broker.resend(queues)

    def _due(self, chore: str, seconds: float) -> bool:
        if due := time.monotonic() >= self._next[chore]:
            self._next[chore] = time.monotonic() + seconds
        return due
