"""Copy a campaign while it is at work, and check the copy."""

import shutil
import stat
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from emuherd.errors import InputError
from emuherd.prediction.loading import read_emulator
from emuherd_coordinator.ledger import emulators, stored_values, superseding
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.views.accepted import accepted_results
from emuherd_coordinator.results.maps import damaged_maps
from emuherd_coordinator.storage.folder import CAMPAIGN_FILE, LEDGER_FILE, SUPERSEDED, Folder
from emuherd_coordinator.storage.map_store import MAPS
from emuherd_coordinator.storage.relocation import CHAINS

_FOLDERS = ("results", MAPS, "emulators", "server", CHAINS, SUPERSEDED)
_FILES = ("emulator.*", "*.yaml", "*.yml")


def back_up(folder: Folder, target: Path) -> list[Path]:
    """Copy a campaign, and return its damaged or missing files, relative to its folder.

    The ledger is copied first. Files are written before it names them, so it lacks none.
    """
    if target.exists():
        raise InputError(f"{target} exists; name a new folder for the backup.")
    if target.resolve().is_relative_to(folder.path.resolve()):
        raise InputError(f"{target} is inside the campaign; name a folder outside it.")
    target.mkdir(parents=True)
    try:
        folder.ledger.copy_to(target / LEDGER_FILE)
        # The campaign file is last, so that half a backup won't open.
        for pattern in (*_FOLDERS, *_FILES, CAMPAIGN_FILE):
            for source in folder.path.glob(pattern):
                _copy(source, target / source.name)
        copy = Folder(target, despite_edits=True)
        with closing(copy.ledger):
            damaged = [file.relative_to(target) for file in _damaged(copy)]
    except BaseException:
        shutil.rmtree(target, ignore_errors=True)
        raise
    digests = tuple(file.stem for file in damaged if file.parent.name == "results")
    if digests and not folder.read_only:
        with folder.ledger.writing() as db:
            stored_values.DAMAGED.set(db, digests)
    return damaged


def _copy(source: Path, target: Path) -> None:
    """Copy a file or folder. What is private stays so, but the owner may write to the copy."""
    if source.name.startswith((".", "redis.")):  # Locks, drafts and what each start writes anew.
        return
    if source.is_dir():
        target.mkdir(stat.S_IMODE(source.stat().st_mode) | stat.S_IRWXU)
        for child in source.iterdir():
            _copy(child, target / child.name)
    elif source.exists():
        shutil.copy2(source, target)
        target.chmod(stat.S_IMODE(target.stat().st_mode) | stat.S_IWUSR)


def _damaged(folder: Folder) -> Iterator[Path]:
    if not folder.ledger.is_sound():
        yield folder.path / LEDGER_FILE
        return
    with folder.ledger.reading() as db:
        digests, versions = superseding.digests_to_keep(db), emulators.all_versions(db)
        in_use, jobs = accepted_results(db), pinned_jobs(db)
    yield from (folder.store.path(sha) for sha in digests if not folder.store.is_intact(sha))
    for result in in_use:
        if (job := jobs[result.job].job).maps:
            yield from damaged_maps(folder.store, result.digest, job)
    for version in versions:
        if not folder.emulator_files.read_intact(version):
            yield folder.emulator_files.path(version.number)
    if folder.emulator.exists():
        try:
            read_emulator(folder.emulator)
        except InputError:
            yield folder.emulator
