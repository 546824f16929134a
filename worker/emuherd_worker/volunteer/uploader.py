"""Send finished work from the outbox to the coordinator, whenever that can be reached."""

import logging
import random
import threading
import time
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from emuherd.protocol.uploads import MAX_BUNDLE_BYTES, Upload, pack
from emuherd_worker.volunteer.client import (
    BusyError,
    Client,
    CutOffError,
    RefusedError,
    ServerFaultError,
    UnreachableError,
)
from emuherd_worker.volunteer.outbox import Outbox

_log = logging.getLogger(__name__)
_MAX_RETRY_SECONDS = 300.0
#: Seconds that a result may wait for the rest of its lease, which should take five minutes at
#: most.
_LONGEST_GATHERING = 360.0

_Bundle = list[tuple[Upload, bytes]]


def deliver_all(outbox: Outbox, client: Client, skipping: Container[str] = ()) -> None:
    """Deliver the outbox's uploads, except those of the leases in `skipping`.

    An upload that makes the coordinator fail is kept for later, and holds up no other.
    """
    fault = None
    for bundle in _bundles(outbox.uploads(skipping)):
        with_maps = any(outbox.maps(upload) for upload, _ in bundle)
        delivered = not with_maps and _try_as_bundle(bundle, client)
        for upload, payload in bundle:
            try:
                if not delivered:
                    _deliver(upload, payload, outbox.maps(upload), client)
            except ServerFaultError as error:
                fault = error
                continue
            except RefusedError as error:
                _log.warning("The coordinator refused a result: %s", error)
            outbox.remove(upload)
    if fault:
        raise fault


def _deliver(upload: Upload, payload: bytes, maps: list[Path], client: Client) -> None:
    """Send one upload. Its maps get a second try, as the coordinator may have lost a part."""
    if maps:
        with suppress(RefusedError):
            return client.deliver(upload, payload, maps)
    return client.deliver(upload, payload, maps)


def _bundles(uploads: Iterable[tuple[Upload, bytes]]) -> Iterator[_Bundle]:
    """Group uploads into bundles of one lease each. One that is too large to share comes alone."""
    bundle: _Bundle = []
    room = MAX_BUNDLE_BYTES
    for upload, payload in uploads:
        size = len(pack(upload, b"")) + len(payload)
        if bundle and (size > room or upload.lease != bundle[0][0].lease):
            yield bundle
            bundle, room = [], MAX_BUNDLE_BYTES
        bundle.append((upload, payload))
        room -= size
    if bundle:
        yield bundle


def _try_as_bundle(bundle: _Bundle, client: Client) -> bool:
    """Send the uploads in one request, and return whether that worked.

    A lost connection counts as a no, as a proxy that refuses a large request may just hang up.
    """
    if len(bundle) == 1:
        return False
    try:
        client.deliver_bundle(bundle)
    except BusyError:
        raise  # One request for each result would be the last thing that it needs.
    except (RefusedError, UnreachableError):
        return False
    return True


class Uploader:
    """A thread that empties the outbox, and retries with a growing delay.

    `unfinished` returns the leases whose results should wait for those still to come.
    """

    def __init__(self, outbox: Outbox, client: Client, unfinished: Callable[[], set[str]]) -> None:
        self._outbox = outbox
        self._client = client
        self._unfinished_leases = unfinished
        self._waiting_since: dict[str, float] = {}
        self._woken = threading.Event()
        threading.Thread(target=self._keep_delivering, name="uploader", daemon=True).start()

    def wake(self) -> None:
        """Have the thread look at the outbox now."""
        self._woken.set()

    def _leases_to_hold_back(self) -> set[str]:
        now, leases = time.monotonic(), self._unfinished_leases()
        waiting = leases & self._outbox.leases()
        since = {lease: self._waiting_since.get(lease, now) for lease in waiting}
        self._waiting_since = since
        return {lease for lease in leases if now - since.get(lease, now) < _LONGEST_GATHERING}

    def _keep_delivering(self) -> None:
        wait = 1.0
        while True:
            self._woken.clear()
            try:
                deliver_all(self._outbox, self._client, self._leases_to_hold_back())
                wait = 1.0
                self._woken.wait(_LONGEST_GATHERING / 3 if self._waiting_since else None)
            except BusyError as busy:
                time.sleep(busy.seconds)
            except (UnreachableError, CutOffError, OSError):
                # The heartbeat reports these. Jitter keeps a crowd from retrying all at once.
                self._woken.wait(wait * random.uniform(0.5, 1.5))
                wait = min(2 * wait, _MAX_RETRY_SECONDS)
