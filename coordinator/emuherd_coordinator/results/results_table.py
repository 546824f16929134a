"""`results.h5`: the accepted results as one table for h5py. See docs/reference/formats.md."""

import json
import time
from collections.abc import Collection, Mapping
from datetime import UTC, datetime

import h5py
import numpy as np

from emuherd.arrays import Array
from emuherd.files import atomic_writer
from emuherd.jobs.outputs import MapOutput, TableOutput
from emuherd.jobs.results import decode
from emuherd_coordinator.campaign.campaign import Campaign
from emuherd_coordinator.ledger.jobs import PinnedJob
from emuherd_coordinator.ledger.views.accepted import Accepted
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.results.maps import drop_unused_maps
from emuherd_coordinator.results.revalidation import revalidate_results
from emuherd_coordinator.results.snapshot import Snapshot, take_snapshot, withdraw_damaged
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.storage.map_store import MapStore
from emuherd_coordinator.storage.store import DamagedResultError

FORMAT = "emuherd-results"
FORMAT_VERSION = 1


def write_table(
    folder: Folder, progress: Progress, left_out: Mapping[str, Collection[str]] = {}
) -> Snapshot:
    """Write results.h5, and return the snapshot that it holds. It needs the training lock.

    Results with damaged files are withdrawn and left out. `left_out` is as for `take_snapshot`.
    """
    revalidate_results(folder)
    drop_unused_maps(folder, time.time())
    while True:
        snapshot = take_snapshot(folder, left_out)
        try:
            with atomic_writer(folder.results_table) as draft, h5py.File(draft, "w") as file:
                _write_points(file, folder.campaign, snapshot)
                _write_results(file, folder, snapshot, progress)
        except DamagedResultError:
            left_out = {**left_out, "whose files need a backup": withdraw_damaged(folder)}
        else:
            return snapshot


def _write_points(file: h5py.File, campaign: Campaign, snapshot: Snapshot) -> None:
    file.attrs.update(
        format=FORMAT,
        format_version=FORMAT_VERSION,
        title=campaign.settings.title,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        units=campaign.units,
        versions=json.dumps(snapshot.code_versions()),
        space=campaign.space.model_dump_json(),
        design=campaign.settings.design.model_dump_json(),
    )
    points = snapshot.points
    file["points/name"] = _text([point.name for point in points])
    file["points/name"].make_scale("point")
    file["points/role"] = _text([str(point.role) for point in points])
    file["points/origin"] = _text([point.origin for point in points])
    file["points/tier"] = np.array([point.tier for point in points], dtype=int)
    for name in campaign.space.names:
        file[f"parameters/{name}"] = np.array([point.values[name] for point in points])


def _write_results(file: h5py.File, folder: Folder, snapshot: Snapshot, progress: Progress) -> None:
    done, total = 0, len(snapshot.all_results)
    for name, pinned in snapshot.jobs.items():
        placed = _by_place(snapshot, name)
        datasets = _create_job(file, name, pinned, len(snapshot.points), placed)
        for key, value in pinned.job.spec.provenance(folder.campaign.space.fixed).items():
            file[f"jobs/{name}"].attrs[key] = json.dumps(value)
        if own := pinned.job.own:
            draws = [own.at(point.values) for point in snapshot.points]
            for key in (*own.varied, *own.fixed):
                file[f"own_parameters/{name}/{key}"] = [
                    [draw[key] for draw in row] for row in draws
                ]
        for place, accepted in placed.items():
            arrays = decode(folder.store.get(accepted.digest), pinned.job.outputs)
            for output, values in arrays.items():
                if output in pinned.job.maps:
                    has_file = folder.store.maps.path(accepted.digest, output).exists()
                    datasets[output][place] = MapStore.name(accepted.digest, output) * has_file
                elif datasets[output].dtype.names:
                    _append_rows(datasets[output], place, values)
                else:
                    datasets[output][place] = values
            progress("Collecting", done := done + 1, total)
    for name, target in folder.campaign.targets.items():
        if target.job in snapshot.jobs and not target.boxes:
            file[f"observables/{name}"] = h5py.SoftLink(f"/jobs/{target.job}/{target.output}")


def _by_place(snapshot: Snapshot, job: str) -> dict[tuple[int, ...], Accepted]:
    """A job's results by their index in the file: the row, and for a simulation the realisation."""
    simulated = snapshot.jobs[job].job.is_simulation
    return {
        (row, result.realisation) if simulated else (row,): result
        for row, results in sorted(snapshot.accepted[job].items())
        for result in results
    }


def _create_job(
    file: h5py.File,
    name: str,
    pinned: PinnedJob,
    points: int,
    placed: dict[tuple[int, ...], Accepted],
) -> dict[str, h5py.Dataset]:
    leading = {"point": points}
    leading |= {"realisation": pinned.job.realisations} if pinned.job.is_simulation else {}
    group = file.create_group(f"jobs/{name}")
    group.attrs.update(
        kind=pinned.job.kind,
        revision=pinned.job.revision,
        settings=json.dumps(pinned.job.settings),
        needs=json.dumps(pinned.needs),
    )
    digests = np.full(tuple(leading.values()), "", h5py.string_dtype())
    for at, accepted in placed.items():
        digests[at] = accepted.digest
    file[f"sha256/{name}"] = digests
    for package in pinned.packages:
        versions = np.full_like(digests, "")
        for at, accepted in placed.items():
            versions[at] = pinned.versions_behind(accepted.packages)[package]
        file[f"versions/{name}/{package}"] = versions
    datasets = {}
    for output in pinned.job.outputs.values():
        if isinstance(output, MapOutput):
            paths = datasets[output.name] = group.create_dataset(
                output.name, digests.shape, digests.dtype
            )
            paths.attrs.update(unit=output.unit, description=output.description, nside=output.nside)
            continue
        if isinstance(output, TableOutput):
            datasets[output.name] = _create_table(group, output, digests.shape)
            continue
        shape = (*digests.shape, *output.shape)
        dataset = group.create_dataset(output.name, shape, float, fillvalue=np.nan)
        dataset.attrs.update(
            unit=output.unit,
            description=output.description,
            axes=[*leading, *(axis.name for axis in output.axes)],
        )
        if output.trusted_axes != output.axes:
            dataset.attrs["trusted"] = output.trusted_axes[0].values[[0, -1]]
        for place, label in enumerate(leading):
            dataset.dims[place].label = label
        dataset.dims[0].attach_scale(file["points/name"])
        for place, axis in enumerate(output.axes, len(leading)):
            scale = file.create_dataset(f"axes/{name}/{output.name}/{axis.name}", data=axis.values)
            scale.attrs["unit"] = axis.unit
            scale.make_scale(axis.name)
            dataset.dims[place].label = axis.name
            dataset.dims[place].attach_scale(scale)
        datasets[output.name] = dataset
    return datasets


def _create_table(group: h5py.Group, table: TableOutput, places: tuple[int, ...]) -> h5py.Dataset:
    """Make a dataset for all the job's rows, and one for where each result's start and stop."""
    columns = np.dtype([(name, np.float32) for name, _ in table.columns])
    dataset = group.create_dataset(table.name, (0,), columns, maxshape=(None,), chunks=(4096,))
    dataset.attrs.update(description=table.description, units=json.dumps(dict(table.columns)))
    group.create_dataset(f"{table.name}_rows", (*places, 2), np.int64)
    return dataset


def _append_rows(dataset: h5py.Dataset, place: tuple[int, ...], rows: Array) -> None:
    start = len(dataset)
    dataset.resize((start + len(rows),))
    dataset[start:] = rows.astype(np.float32).reshape(-1).view(dataset.dtype)
    dataset.parent[f"{dataset.name}_rows"][place] = start, len(dataset)


def _text(strings: list[str]) -> Array:
    return np.array(strings, dtype=h5py.string_dtype())
