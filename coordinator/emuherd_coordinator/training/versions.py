"""Keep each trained version in `emulators/`, and the current one as `emulator.h5`."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

from filelock import FileLock

from emuherd import Emulator, EmulatorFileError
from emuherd.files import write_whole
from emuherd.fitting.fit import Fit
from emuherd.prediction.loading import EMULATOR_FILE, WITHDRAWN_SUFFIX, load, read_emulator
from emuherd_coordinator.insight.browsing import version_points
from emuherd_coordinator.ledger import emulators, superseding
from emuherd_coordinator.ledger.emulators import TrainingSummary, Version
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.training.comparison import why_worse

REPORT_FILE = "report.html"


@dataclass(frozen=True)
class NewVersion:
    emulator: Emulator
    summary: TrainingSummary
    fits: Sequence[Fit]
    result_ids: Collection[int]
    fingerprint: str


def add_version(
    folder: Folder, candidate: NewVersion, progress: Progress, *, adopt: bool
) -> Version:
    """Needs the training lock. Its files are whole before the ledger knows of it."""
    from emuherd_coordinator.training.report.page import write_report  # Matplotlib is slow to load.

    with folder.ledger.reading() as db:
        known = emulators.all_versions(db)
        current = emulators.current_version(known)
        # Once a recomputation is whole, the old revision's emulator is no rival.
        adopt |= bool(current and current.superseded and not superseding.is_recomputing(db))
    worse = None
    if current and not current.marked and not adopt and whole_file(folder, current):
        worse = _why_passed_over(folder, candidate, current)
    number = known[-1].number + 1 if known else 1
    emulator = candidate.emulator.with_provenance(version=number)
    digest = sha256(content := emulator.to_bytes()).hexdigest()
    version = Version(
        number, time.time(), candidate.fingerprint, digest, candidate.summary, worse, False
    )

    place = folder.version_folder(number)
    place.mkdir(parents=True, exist_ok=True)
    write_whole(place / EMULATOR_FILE, content)
    write_report(
        place / REPORT_FILE, emulator, version, [fit.validation for fit in candidate.fits], progress
    )
    with folder.ledger.writing() as db:
        emulators.add_version(db, version, candidate.result_ids)
        version = emulators.all_versions(db)[-1]
    publish_current(folder)
    return version


def publish_current(folder: Folder) -> None:
    """Make `emulator.h5` the version that the ledger holds to be current, and show the marks."""
    with FileLock(folder.path / ".publishing.lock"):
        with folder.ledger.reading() as db:
            known = emulators.all_versions(db)
        for version in known:
            if version.marked:
                _mark_withdrawn(folder.version_folder(version.number) / EMULATOR_FILE, version)
        current = emulators.current_version(known)
        if current and (content := whole_file(folder, current)):
            if not folder.emulator.exists() or folder.emulator.read_bytes() != content:
                write_whole(folder.emulator, content)
            folder.emulator.with_suffix(WITHDRAWN_SUFFIX).unlink(missing_ok=True)
        elif current and current.marked:
            _mark_withdrawn(folder.emulator, current)


def _mark_withdrawn(path: Path, version: Version) -> None:
    """Inside the file, so that every copy from now on says so too."""
    if path.is_file() and sha256(path.read_bytes()).hexdigest() == version.digest:
        read_emulator(path).with_provenance(withdrawn=True).save(path)
        path.with_suffix(WITHDRAWN_SUFFIX).unlink(missing_ok=True)


def whole_file(folder: Folder, version: Version) -> bytes | None:
    """The version's emulator file, unless it has gone or changed. Then it is trained again."""
    path = folder.version_folder(version.number) / EMULATOR_FILE
    content = path.read_bytes() if path.is_file() else b""
    digest = sha256(content).hexdigest()
    whole = digest == version.digest or (version.marked and _has_mark(path, digest))
    return content if whole else None


@lru_cache(4)
def _has_mark(path: Path, digest: str) -> bool:
    """The mark changes a file's digest, so its own checksum must vouch for it, once a digest."""
    try:
        return read_emulator(path).withdrawn
    except EmulatorFileError:
        return False


def _why_passed_over(folder: Folder, candidate: NewVersion, current: Version) -> str | None:
    incumbent = load(folder.version_folder(current.number))
    for name in incumbent.keys() & folder.campaign.targets.keys() - candidate.emulator.keys():
        return f"it lacks {name}, which version {current.number} has"
    with folder.ledger.reading() as db:
        seen = {point.name for point in version_points(db, current.number)}
    return why_worse(candidate.fits, current, incumbent, seen)
