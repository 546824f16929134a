"""Copy a campaign while it is at work."""

import shutil
from pathlib import Path

from emuherd.errors import InputError
from emuherd_coordinator.folder import CAMPAIGN_FILE, LEDGER_FILE, Folder


def back_up(folder: Folder, target: Path) -> None:
    """The ledger is copied first. Files are written before it names them, so it lacks none."""
    if target.exists():
        raise InputError(f"{target} exists; name a new folder for the backup.")
    if target.resolve().is_relative_to(folder.path.resolve()):
        raise InputError(f"{target} is inside the campaign; name a folder outside it.")
    target.mkdir(parents=True)
    try:
        folder.ledger.copy_to(target / LEDGER_FILE)
        passing = shutil.ignore_patterns(".*", "redis.*")
        for name in ("results", "emulators", "server"):
            if (folder.path / name).exists():
                shutil.copytree(folder.path / name, target / name, ignore=passing)
        for current in folder.path.glob("emulator.*"):
            shutil.copy2(current, target)
        shutil.copy2(folder.path / CAMPAIGN_FILE, target)  # Last, so half a backup won't open.
    except BaseException:
        shutil.rmtree(target, ignore_errors=True)
        raise
