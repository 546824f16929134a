"""Carry finished work from the outbox to the coordinator, whenever that can be reached."""

import logging
import random
import threading
import time
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress

from emuherd.protocol.uploads import MOST_BUNDLE_BYTES, Upload, pack
from emuherd_worker.volunteer.client import (
    Client,
    CutOffError,
    RefusedError,
    ServerFaultError,
    UnreachableError,
)
from emuherd_worker.volunteer.outbox import Outbox

_log = logging.getLogger(__name__)
_LONGEST_WAIT = 300.0
#: For the rest of a lease, which is meant to take a minute at most.
_LONGEST_GATHERING = 90.0

_Bundle = list[tuple[Upload, bytes]]


def deliver_all(outbox: Outbox, client: Client, skipping: Container[str] = ()) -> None:
    """One parcel that the coordinator chokes on is kept, and holds up no other."""
    fault = None
    for bundle in _bundles(outbox.parcels(skipping)):
        taken = _try_together(bundle, client)
        for parcel, payload in bundle:
            try:
                if not taken:
                    client.deliver(parcel, payload)
            except ServerFaultError as error:
                fault = error
                continue
            except RefusedError as error:
                _log.warning("The coordinator refused a result: %s", error)
            outbox.remove(parcel)
    if fault:
        raise fault


def _bundles(parcels: Iterable[tuple[Upload, bytes]]) -> Iterator[_Bundle]:
    """Each is of one lease. A parcel that is too large for one comes alone."""
    bundle: _Bundle = []
    room = MOST_BUNDLE_BYTES
    for parcel, payload in parcels:
        size = len(pack(parcel, b"")) + len(payload)
        if bundle and (size > room or parcel.lease != bundle[0][0].lease):
            yield bundle
            bundle, room = [], MOST_BUNDLE_BYTES
        bundle.append((parcel, payload))
        room -= size
    if bundle:
        yield bundle


def _try_together(bundle: _Bundle, client: Client) -> bool:
    """If not, each goes alone. Whatever refuses a large request may just hang up on it."""
    with suppress(RefusedError, UnreachableError):
        if len(bundle) > 1:
            client.deliver_bundle(bundle)
            return True
    return False


class Uploader:
    def __init__(self, outbox: Outbox, client: Client, unfinished: Callable[[], set[str]]) -> None:
        """`unfinished` gives the leases whose results should wait for those still to come."""
        self._outbox = outbox
        self._client = client
        self._unfinished = unfinished
        self._waiting_since: dict[str, float] = {}
        self._call = threading.Event()
        threading.Thread(target=self._serve, name="courier", daemon=True).start()

    def call(self) -> None:
        self._call.set()

    def _gathering(self) -> set[str]:
        now, leases = time.monotonic(), self._unfinished()
        since = {
            each: self._waiting_since.get(each, now) for each in leases & self._outbox.leases()
        }
        self._waiting_since = since
        return {each for each in leases if now - since.get(each, now) < _LONGEST_GATHERING}

    def _serve(self) -> None:
        wait = 1.0
        while True:
            self._call.clear()
            try:
                deliver_all(self._outbox, self._client, self._gathering())
                wait = 1.0
                self._call.wait(_LONGEST_GATHERING / 3 if self._waiting_since else None)
            except (UnreachableError, CutOffError, OSError):
                # The heartbeat reports these. Jitter keeps a crowd from returning as one.
                self._call.wait(wait * random.uniform(0.5, 1.5))
                wait = min(2 * wait, _LONGEST_WAIT)
