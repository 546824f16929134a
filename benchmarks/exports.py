"""What an export weighs, and how an emulator that is trained from it differs from the original.

python benchmarks/exports.py emulators ORIGINAL REBUILT
python benchmarks/exports.py size CAMPAIGN SCRATCH [--copies N] [--precision SHARE] [--tier N ...]

`emulators` compares the two at 200 random points. `size` exports a campaign and restores it in the
new folder SCRATCH, and measures both commands. With --copies, it first makes a campaign with that
many copies of each result, a little changed. That suits a campaign with one job, of the kind cmb.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import emuherd
from emuherd.console import show_table
from emuherd.jobs.results import decode, encode
from emuherd_coordinator.ledger.exports.restored_rows import RestoredTask, restore_points
from emuherd_coordinator.ledger.states import TaskState
from emuherd_coordinator.results.snapshot import take_snapshot
from emuherd_coordinator.storage.folder import Folder


def holdout_rms(emulator: emuherd.Emulator, name: str) -> float:
    errors = emulator.provenance["validation"][name]
    return (errors.get("holdout") or errors["leave_one_out"])["rms"]


def compare(original: emuherd.Emulator, rebuilt: emuherd.Emulator) -> None:
    """Print each observable's difference over the original's std, and both hold-out errors."""
    points, rows = original.space.sample(200, seed=7), []
    batch = {name: np.array([point[name] for point in points]) for name in original.space.varied}
    for name in rebuilt:
        ratios = [np.nan]  # loglike answers only near the peak.
        if name != "loglike":
            std = original[name].std(batch)
            ratios = np.abs(rebuilt[name](batch) - original[name](batch))[std > 0] / std[std > 0]
        figures = np.sqrt(np.mean(np.square(ratios))), np.percentile(ratios, 99)
        errors = holdout_rms(original, name), holdout_rms(rebuilt, name)
        rows.append([name, *(f"{f:.2g}" for f in figures), *(f"{e:.3g}" for e in errors)])
    show_table(["observable", "rms/std", "99%/std", "original's error %", "rebuilt's %"], rows)


def measured(*arguments: object) -> list[str]:
    """Run a command, and return its name, CPU seconds and peak megabytes."""
    child = subprocess.Popen([sys.executable, "-m", "emuherd_coordinator", *map(str, arguments)])
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(1)
    seconds = usage.ru_utime + usage.ru_stime
    return [str(arguments[0]), f"{seconds:.1f}", f"{usage.ru_maxrss / 1000:.0f}"]


def multiplied(campaign: Path, path: Path, copies: int) -> Path:
    """Make a campaign with copies of each result, at points that differ a little in ns."""
    path.mkdir()
    shutil.copy(campaign / "campaign.toml", path)
    old, new, restored = Folder(campaign), Folder(path), []
    snapshot, middle = take_snapshot(old), np.mean(old.campaign.space.varied["ns"].range)
    ((name, pinned),) = snapshot.jobs.items()
    for copy in range(copies):
        for row, (result,) in snapshot.accepted[name].items():
            point, arrays = (
                snapshot.points[row],
                decode(old.store.get(result.digest), pinned.job.outputs),
            )
            ns = point.values["ns"] + copy * np.copysign(1e-4, middle - point.values["ns"])
            if copy:
                point = replace(
                    point, name=f"{point.name}/{copy}", values=point.values | {"ns": ns}
                )
            payload = encode({key: (1 + copy / 100) * array for key, array in arrays.items()})
            restored.append((point, {name: [RestoredTask(TaskState.DONE, new.store.put(payload))]}))
    with new.ledger.writing() as db:
        new.record_campaign(db, time.time())
        restore_points(db, restored, time.time())
    return path


def size(campaign: Path, scratch: Path, copies: int, options: list[str]) -> None:
    scratch.mkdir()
    if copies > 1:
        campaign = multiplied(campaign, scratch / "copies", copies)
    file, restored = scratch / "export", scratch / "campaign"
    rows = [
        measured("export", campaign, file, *options),
        measured("init", restored, "--from", file),
    ]
    show_table(["command", "CPU seconds", "peak MB"], rows)
    results = [result.stat().st_size for result in (restored / "results").iterdir()]
    exported = file.stat().st_size
    print(
        f"{len(results)} results of {sum(results) / 1e6:.0f} MB went into {exported / 1e6:.2f} MB"
    )
    print(f"{exported / len(results):.0f} bytes a result")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["emulators", "size"])
    parser.add_argument("first")
    parser.add_argument("second")
    parser.add_argument("--copies", type=int, default=1)
    options, for_export = parser.parse_known_args()
    if options.what == "size":
        size(Path(options.first), Path(options.second), options.copies, for_export)
    else:
        compare(emuherd.load(options.first), emuherd.load(options.second))


if __name__ == "__main__":
    main()
