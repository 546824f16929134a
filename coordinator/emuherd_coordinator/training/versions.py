"""Keep each trained version in `emulators/`, and the current one as `emulator.h5`."""

import io
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from filelock import FileLock

from emuherd import Emulator, EmulatorFileError, ParameterError, emulator_file
from emuherd.accuracy import Validation
from emuherd.files import write_whole
from emuherd.fitting import Samples, holdout_errors
from emuherd_coordinator.folder import Folder
from emuherd_coordinator.ledger import emulators
from emuherd_coordinator.ledger.emulators import TrainingSummary, Version
from emuherd_coordinator.progress import Progress

EMULATOR_FILE = "emulator.h5"
REPORT_FILE = "report.html"

#: Clearly worse is this many times the rms error, and by more than this many percent.
_WORSE_TIMES, _WORSE_BY = 2.0, 0.02


@dataclass(frozen=True)
class Candidate:
    emulator: Emulator
    summary: TrainingSummary
    validations: Sequence[Validation]
    samples: Sequence[Samples]
    result_ids: Collection[int]
    fingerprint: str


def add_version(
    folder: Folder, candidate: Candidate, progress: Progress, *, adopt: bool
) -> Version:
    """Needs the training lock. Its files are whole before the ledger knows of it."""
    from emuherd_coordinator.training.report.page import (
        write_report,
    )  # Matplotlib is slow to import.

    with folder.ledger.reading() as db:
        known = emulators.all_versions(db)
    current = emulators.current_version(known)
    worse = None
    if current and not current.marked and not adopt:
        worse = _why_worse(folder, candidate, current)
    number = known[-1].number + 1 if known else 1
    version = Version(number, time.time(), candidate.fingerprint, candidate.summary, worse, False)

    place = folder.version_folder(number)
    place.mkdir(parents=True, exist_ok=True)
    buffer = io.BytesIO()
    emulator_file.save(candidate.emulator, buffer)
    write_whole(place / EMULATOR_FILE, buffer.getvalue())
    write_report(place / REPORT_FILE, candidate.emulator, version, candidate.validations, progress)
    with folder.ledger.writing() as db:
        emulators.add_version(db, version, candidate.result_ids)
        version = emulators.all_versions(db)[-1]
    publish_current(folder)
    return version


def publish_current(folder: Folder) -> None:
    """Make `emulator.h5` the version that the ledger holds to be current."""
    with FileLock(folder.path / ".publishing.lock"):
        with folder.ledger.reading() as db:
            known = emulators.all_versions(db)
        current = emulators.current_version([each for each in known if is_whole(folder, each)])
        if current:
            content = (folder.version_folder(current.number) / EMULATOR_FILE).read_bytes()
            if not folder.emulator.exists() or folder.emulator.read_bytes() != content:
                write_whole(folder.emulator, content)


def is_whole(folder: Folder, version: Version) -> bool:
    return (folder.version_folder(version.number) / EMULATOR_FILE).is_file()


def _why_worse(folder: Folder, candidate: Candidate, current: Version) -> str | None:
    """Both face today's hold-out. Without one, their leave-one-out errors are compared."""
    try:
        incumbent = emulator_file.load(folder.version_folder(current.number))
    except EmulatorFileError:
        return None
    for name in incumbent.keys() & folder.campaign.targets.keys() - candidate.emulator.keys():
        return f"it lacks {name}, which version {current.number} has"
    for samples in candidate.samples:
        name = samples.observable.name
        if name not in incumbent or incumbent[name].observable != samples.observable:
            continue
        summary = candidate.summary.validation[name]
        new, old = summary.leave_one_out.rms, current.summary.validation[name].leave_one_out.rms
        if summary.holdout:
            try:
                errors = holdout_errors(incumbent[name], samples).errors
            except ParameterError:
                continue
            new, old = summary.holdout.rms, 100 * float(np.sqrt((errors**2).mean()))
        if new > max(_WORSE_TIMES * old, old + _WORSE_BY):
            return (
                f"its rms error in {name} is {new:.3g}%, "
                f"against {old:.3g}% for version {current.number}"
            )
    return None
