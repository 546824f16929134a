"""Save a trained emulator as the next version in `emulators/`, with its report."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from hashlib import sha256

from emuherd import Emulator
from emuherd.files import write_atomically
from emuherd.fitting.fit import Fit
from emuherd.prediction.loading import EMULATOR_FILE, load
from emuherd_coordinator.ledger import emulators, superseding
from emuherd_coordinator.ledger.emulators import TrainingSummary, Version
from emuherd_coordinator.ledger.views.browsing import version_points
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.training.worse_version import why_worse

REPORT_FILE = "report.html"


@dataclass(frozen=True)
class NewVersion:
    """A trained emulator that isn't saved yet, with what the ledger will record of it."""

    emulator: Emulator
    summary: TrainingSummary
    fits: Sequence[Fit]
    result_ids: Collection[int]
    fingerprint: str


def add_version(
    folder: Folder, candidate: NewVersion, progress: Progress, *, adopt: bool
) -> Version:
    """Write a version's files, and only then record it. It needs the training lock.

    Unless `adopt` is set, it doesn't become the current one if it is clearly worse than that.
    """
    from emuherd_coordinator.training.report.page import write_report  # Matplotlib is slow to load.

    with folder.ledger.reading() as db:
        known = emulators.all_versions(db)
        current = emulators.current_version(known)
        # Once a recomputation is whole, the old revision's emulator is no rival.
        adopt |= bool(current and current.superseded and not superseding.is_recomputing(db))
    worse = None
    if (
        current
        and not current.rests_on_withdrawn
        and not adopt
        and folder.emulator_files.read_intact(current)
    ):
        worse = _why_not_adopt(folder, candidate, current)
    number = known[-1].number + 1 if known else 1
    emulator = candidate.emulator.with_provenance(version=number)
    digest = sha256(content := emulator.to_bytes()).hexdigest()
    version = Version(number, time.time(), candidate.fingerprint, digest, candidate.summary, worse)

    place = folder.version_folder(number)
    place.mkdir(parents=True, exist_ok=True)
    write_atomically(place / EMULATOR_FILE, content)
    write_report(
        place / REPORT_FILE, emulator, version, [fit.validation for fit in candidate.fits], progress
    )
    with folder.ledger.writing() as db:
        emulators.add_version(db, version, candidate.result_ids)
    folder.updated_emulator()
    return folder.versions()[-1]


def _why_not_adopt(folder: Folder, candidate: NewVersion, current: Version) -> str | None:
    current_emulator = load(folder.version_folder(current.number))
    if (
        lacking := current_emulator.keys()
        & folder.campaign.targets.keys() - candidate.emulator.keys()
    ):
        return f"it lacks {min(lacking)}, which version {current.number} has"
    with folder.ledger.reading() as db:
        seen = {point.name for point in version_points(db, current.number)}
    return why_worse(candidate.fits, current, current_emulator, seen)
