"""Check a result's maps as they arrive, read them again, and delete those that none needs."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from emuherd.arrays import Array, Arrays
from emuherd.jobs.job import Job
from emuherd.jobs.kind import SimulationKind
from emuherd.jobs.maps import read_map, rms_difference
from emuherd.jobs.results import BadResultError, decode
from emuherd_coordinator.ledger import attempts, superseding
from emuherd_coordinator.results.replica_comparison import Dispute
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.storage.map_store import MapStore
from emuherd_coordinator.storage.store import DamagedResultError, Store


def take_maps(store: MapStore, attempt: int, digest: str, job: Job, arrays: Arrays) -> None:
    """Store the maps that were uploaded for a result, or drop them and raise `BadResultError`."""
    try:
        _check_uploads(store, attempt, digest, job, arrays)
    except BadResultError:
        store.drop_uploads(attempt)
        raise
    for name in job.maps:
        store.store_upload(attempt, digest, name)


def _check_uploads(store: MapStore, attempt: int, digest: str, job: Job, arrays: Arrays) -> None:
    maps = {
        name: store.read_upload(attempt, digest, output, arrays[name])
        for name, output in job.maps.items()
    }
    impossibility = None
    if isinstance(job.spec, SimulationKind):  # An outdated job has only its kind's description.
        with np.errstate(all="ignore"):  # A stranger's numbers may overflow.
            impossibility = next(iter(job.spec.impossible_maps(maps, arrays)), None)
    del maps  # Windows can't delete a file that is mapped.
    if impossibility:
        raise BadResultError(impossibility)


def map_dispute(store: Store, digests: tuple[str, str], job: Job) -> Dispute | None:
    """Compare two replicas' maps, pixel by pixel. None means that they agree, or one is gone."""
    for name, output in job.maps.items():
        one, other = (stored_map(store, digest, job, name) for digest in digests)
        difference = 0 if one is None or other is None else rms_difference(one, other)
        if difference > output.tolerance:
            return Dispute(name, difference, excused=False)
    return None


def stored_map(store: Store, digest: str, job: Job, name: str) -> Array | None:
    """Return the pixels of one of a result's maps, unless it is missing or damaged."""
    with suppress(BadResultError, DamagedResultError):
        row = decode(store.get(digest), job.outputs)[name]
        return read_map(store.maps.path(digest, name), job.maps[name], row)
    return None


def damaged_maps(store: Store, digest: str, job: Job) -> Iterator[Path]:
    """Yield the files of a result's maps that are missing or changed. An export's has none."""
    with suppress(DamagedResultError):
        arrays = decode(store.get(digest), job.outputs)
        for name in job.maps:
            if len(arrays[name]) and stored_map(store, digest, job, name) is None:
                yield store.maps.path(digest, name)


def drop_unused_maps(folder: Folder, now: float) -> None:
    """Delete the maps of results that were withdrawn, and uploads that were given up."""
    with folder.ledger.reading() as db:
        folder.store.maps.drop_abandoned(partial(attempts.is_open, db), now)
        folder.store.maps.drop_all_but(set(superseding.digests_to_keep(db)), now)
