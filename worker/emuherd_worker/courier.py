"""Carry finished work from the outbox to the coordinator, whenever that can be reached."""

import logging
import random
import threading

from emuherd_worker.client import (
    Client,
    CutOffError,
    RefusedError,
    ServerFaultError,
    UnreachableError,
)
from emuherd_worker.outbox import Outbox

_log = logging.getLogger(__name__)
_LONGEST_WAIT = 300.0


def deliver_all(outbox: Outbox, client: Client) -> None:
    """One parcel that the coordinator chokes on is kept, and holds up no other."""
    fault = None
    for parcel, payload in outbox:
        try:
            client.deliver(parcel, payload)
        except ServerFaultError as error:
            fault = error
            continue
        except RefusedError as error:
            _log.warning("The coordinator refused a result: %s", error)
        outbox.remove(parcel)
    if fault:
        raise fault


class Courier:
    def __init__(self, outbox: Outbox, client: Client) -> None:
        self._outbox = outbox
        self._client = client
        self._call = threading.Event()
        threading.Thread(target=self._serve, name="courier", daemon=True).start()

    def call(self) -> None:
        self._call.set()

    def _serve(self) -> None:
        wait = 1.0
        while True:
            self._call.clear()
            try:
                deliver_all(self._outbox, self._client)
                wait = 1.0
                self._call.wait()
            except (UnreachableError, CutOffError, OSError):
                # The heartbeat reports these. Jitter keeps a crowd from returning as one.
                self._call.wait(wait * random.uniform(0.5, 1.5))
                wait = min(2 * wait, _LONGEST_WAIT)
