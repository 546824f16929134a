"""`results.h5`: the accepted results as one table that plain h5py reads. See docs/formats.md."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version

import h5py
import numpy as np

from emuherd.arrays import Array
from emuherd.files import replacing
from emuherd.fitting import Samples
from emuherd.jobs.results import decode
from emuherd.models.regression import MOST_POINTS
from emuherd_coordinator.campaign.campaign import Campaign, Target
from emuherd_coordinator.folder import Folder
from emuherd_coordinator.intake import Intake
from emuherd_coordinator.ledger.jobs import PinnedJob, pinned_jobs
from emuherd_coordinator.ledger.points import HOLDOUT_TIER, DesignPoint, all_points
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.store import DamagedResultError

FORMAT = "emuherd-results"
FORMAT_VERSION = 1
UNITS = "Mpc, 1/Mpc and solar masses, without h"


@dataclass(frozen=True)
class Accepted:
    task: int
    result: int
    digest: str
    #: A trusted host computed or checked it.
    verified: bool


@dataclass(frozen=True)
class Snapshot:
    """The ledger's accepted results at one moment, in the rows of the table."""

    points: list[DesignPoint]
    jobs: Mapping[str, PinnedJob]
    accepted: Mapping[str, Mapping[int, Accepted]]  # By job and row.

    @property
    def everything(self) -> list[Accepted]:
        return [each for rows in self.accepted.values() for each in rows.values()]


def take_snapshot(folder: Folder) -> Snapshot:
    with folder.ledger.reading() as db:
        points, jobs = all_points(db), pinned_jobs(db)
        done = db.execute(
            """
            SELECT point_id, job, tasks.id, result_id, digest, EXISTS (
                SELECT 1 FROM results AS replicas JOIN hosts ON hosts.id = replicas.host_id
                WHERE replicas.task_id = tasks.id AND replicas.standing = 'accepted' AND trusted
            ) FROM tasks JOIN results ON results.id = result_id WHERE state = 'done'
            """
        ).fetchall()
    rows = {point: row for row, point in enumerate(sorted({each[0] for each in done}))}
    accepted: dict[str, dict[int, Accepted]] = {name: {} for name in jobs}
    for point, job, *rest in done:
        accepted[job][rows[point]] = Accepted(*rest)
    return Snapshot([points[point] for point in rows], jobs, accepted)


def withdraw_damaged(folder: Folder) -> int:
    """Read every result in use, and withdraw those whose files have gone or changed."""
    intake, damaged = Intake(folder.ledger, folder.store), 0
    for accepted in take_snapshot(folder).everything:
        try:
            intake.read(accepted.digest)
        except DamagedResultError:
            damaged += 1
    return damaged


def write_table(folder: Folder, progress: Progress) -> Snapshot:
    """Needs the training lock. Results with damaged files are withdrawn and left out."""
    while True:
        snapshot = take_snapshot(folder)
        try:
            with replacing(folder.results_table) as draft, h5py.File(draft, "w") as file:
                _write_points(file, folder.campaign, snapshot)
                _write_results(file, folder, snapshot, progress)
        except DamagedResultError:
            withdraw_damaged(folder)
        else:
            return snapshot


def read_samples(folder: Folder, snapshot: Snapshot, target: Target) -> tuple[Samples, list[int]]:
    """An observable's samples, and the table's row for each. Only what a fit can use is read."""
    rows = sorted(snapshot.accepted.get(target.job, ()), key=lambda r: (snapshot.points[r].tier, r))
    held_out = [row for row in rows if snapshot.points[row].tier == HOLDOUT_TIER]
    rows = sorted(held_out[:MOST_POINTS] + rows[len(held_out) :][:MOST_POINTS])
    points = [snapshot.points[row] for row in rows]
    values = np.empty((len(rows), *target.observable.shape))
    if rows:
        with h5py.File(folder.results_table, "r", locking=False) as file:
            values = file[f"jobs/{target.job}/{target.output}"][rows]
    tiers = np.array([point.tier for point in points], dtype=int)
    samples = Samples(
        target.observable,
        [point.name for point in points],
        [point.values for point in points],
        values,
        tiers,
        holdout=tiers == HOLDOUT_TIER,
    )
    return samples, rows


def code_versions(jobs: Mapping[str, PinnedJob]) -> dict[str, str]:
    own = {name: version(name) for name in ("emuherd", "numpy", "scipy")}
    return own | {name: pinned for job in jobs.values() for name, pinned in job.packages.items()}


def _write_points(file: h5py.File, campaign: Campaign, snapshot: Snapshot) -> None:
    file.attrs.update(
        format=FORMAT,
        format_version=FORMAT_VERSION,
        title=campaign.settings.title,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        units=UNITS,
        versions=json.dumps(code_versions(snapshot.jobs)),
        space=campaign.space.model_dump_json(),
        design=campaign.settings.design.model_dump_json(),
    )
    points = snapshot.points
    file["points/name"] = _text([each.name for each in points])
    file["points/name"].make_scale("point")
    file["points/role"] = _text([str(each.role) for each in points])
    file["points/tier"] = np.array([each.tier for each in points], dtype=int)
    for name in campaign.space.names:
        file[f"parameters/{name}"] = np.array([each.values[name] for each in points])


def _write_results(file: h5py.File, folder: Folder, snapshot: Snapshot, progress: Progress) -> None:
    done, total = 0, len(snapshot.everything)
    for name, pinned in snapshot.jobs.items():
        datasets = _create_job(file, name, pinned, snapshot)
        for key, value in pinned.job.spec.provenance(folder.campaign.space.fixed).items():
            file[f"jobs/{name}"].attrs[key] = json.dumps(value)
        for row, accepted in sorted(snapshot.accepted[name].items()):
            arrays = decode(folder.store.get(accepted.digest), pinned.job.outputs)
            for output, values in arrays.items():
                datasets[output][row] = values
            progress("Collecting", done := done + 1, total)
    for name, target in folder.campaign.targets.items():
        if target.job in snapshot.jobs:
            file[f"observables/{name}"] = h5py.SoftLink(f"/jobs/{target.job}/{target.output}")


def _create_job(
    file: h5py.File, name: str, pinned: PinnedJob, snapshot: Snapshot
) -> dict[str, h5py.Dataset]:
    count, accepted = len(snapshot.points), snapshot.accepted[name]
    group = file.create_group(f"jobs/{name}")
    group.attrs.update(
        kind=pinned.job.kind,
        revision=pinned.job.revision,
        settings=json.dumps(pinned.job.settings),
        needs=json.dumps(pinned.needs),
    )
    digests = [accepted[row].digest if row in accepted else "" for row in range(count)]
    file[f"sha256/{name}"] = _text(digests)
    datasets = {}
    for output in pinned.job.outputs.values():
        dataset = group.create_dataset(output.name, (count, *output.shape), float, fillvalue=np.nan)
        dataset.attrs.update(
            unit=output.unit,
            description=output.description,
            axes=["point", *(axis.name for axis in output.axes)],
        )
        dataset.dims[0].label = "point"
        dataset.dims[0].attach_scale(file["points/name"])
        for place, axis in enumerate(output.axes, 1):
            scale = file.create_dataset(f"axes/{name}/{output.name}/{axis.name}", data=axis.values)
            scale.attrs["unit"] = axis.unit
            scale.make_scale(axis.name)
            dataset.dims[place].label = axis.name
            dataset.dims[place].attach_scale(scale)
        datasets[output.name] = dataset
    return datasets


def _text(strings: list[str]) -> Array:
    return np.array(strings, dtype=h5py.string_dtype())
