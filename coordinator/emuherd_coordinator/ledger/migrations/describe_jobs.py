"""The second half of migration 004: describe the jobs of a ledger from before descriptions."""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from emuherd.errors import InputError
from emuherd.observables import Axis
from emuherd.parameters import ParameterSpace
from emuherd.prediction.loading import read_emulator
from emuherd_coordinator.campaign.description import JobDescription
from emuherd_coordinator.ledger import jobs, stored_values
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import PinnedJob
from emuherd_coordinator.ledger.migrations import first_revisions

#: The attributes of a job in results.h5 that aren't its provenance.
_IDENTITY = {"kind", "revision", "settings", "needs"}
#: Only outliers are judged by it, as no replica is computed for such a job.
_TOLERANCE = 1e-3


def describe_early_jobs(db: Db, results_table: Path, emulator: Path) -> None:
    """Store a description of each job that lacks one.

    It comes from the installed kind if that fits, or else from `first_revisions` or results.h5.
    """
    space = stored_values.SPACE.get(db)
    assert space is not None  # It is pinned with the jobs.
    for name in jobs.undescribed_jobs(db):
        known = jobs.pinned_jobs(db)
        pinned, description = known[name], None
        if not pinned.outdated:
            description = JobDescription.of(pinned.job, space.fixed)
        elif set(pinned.needs).isdisjoint(jobs.undescribed_jobs(db)):
            inputs = [JobDescription.of(known[need].job, space.fixed) for need in pinned.needs]
            description = first_revisions.describe(pinned.job, inputs, space.fixed)
        if description := description or _from_files(name, pinned, space, results_table, emulator):
            jobs.describe_job(db, name, description)


def _from_files(
    name: str, pinned: PinnedJob, space: ParameterSpace, results_table: Path, emulator: Path
) -> JobDescription | None:
    """Describe a job from results.h5, which has its outputs and axes, and from the emulator."""
    if not h5py.is_hdf5(results_table):
        return None
    with h5py.File(results_table, locking=False) as file:
        group = file.get(f"jobs/{name}")
        if group is None or not any(np.ravel(file[f"sha256/{name}"][()])):
            return None
        fitted, constraints = _from_emulator(emulator, file, name)
        outputs = [
            _output(file, name, key) | fitted.get(key, {})
            for key in group
            if "description" in group[key].attrs
        ]
        runs = file[f"sha256/{name}"].shape[1:]
        provenance = {k: json.loads(v) for k, v in group.attrs.items() if k not in _IDENTITY}
    return JobDescription(
        outputs=outputs,
        takes=space.names,
        constraints=constraints,
        realisations=runs[0] if runs else None,
        cost=pinned.limits.seconds / 60,  # As the limits follow from them by default.
        megabytes=max(1, pinned.limits.megabytes // 4),
        provenance=provenance,
    )


def _output(file: h5py.File, job: str, name: str) -> dict[str, Any]:
    dataset, computed = file[f"jobs/{job}/{name}"], file[f"sha256/{job}"][()] != b""
    fields = {"name": name, "description": dataset.attrs["description"], "tolerance": _TOLERANCE}
    if dataset.dtype.names:
        columns = list(json.loads(dataset.attrs["units"]).items())
        return fields | {"unit": "", "positive": False, "table": (columns, len(dataset))}
    axes = []
    for axis in dataset.attrs["axes"][computed.ndim :]:
        nodes = file[f"axes/{job}/{name}/{axis}"]
        axes.append(Axis(name=axis, unit=nodes.attrs["unit"], scale="linear", nodes=nodes[()]))
    positive = bool((dataset[()][computed] > 0).all())
    return fields | {
        "unit": dataset.attrs["unit"],
        "axes": axes,
        "positive": positive,
        "measure": "relative" if positive else "typical",
        "trusted": tuple(dataset.attrs.get("trusted", (None, None))),
    }


def _from_emulator(
    path: Path, file: h5py.File, job: str
) -> tuple[dict[str, dict[str, Any]], dict[str, str]]:
    """How each of the job's emulated outputs was fitted, and what physics forbids."""
    try:
        emulator = read_emulator(path)
    except (InputError, OSError):
        return {}, {}
    fitted = {}
    for name in emulator.keys() & file.get("observables", {}).keys():
        *_, source, output = file["observables"].get(name, getlink=True).path.split("/")
        if source == job:
            observable, stored = emulator[name].observable, _output(file, job, output)
            fitted[output] = {
                **observable.model_dump(include={"positive", "measure"}),
                "baseline": emulator[name].parts[0].part.baseline_name,
                "axes": [
                    whole.model_copy(update={"scale": used.scale})
                    for whole, used in zip(stored["axes"], observable.axes, strict=True)
                ],
            }
    physics = {
        label.removeprefix("physics_"): text
        for label, text in emulator.space.constraints.items()
        if label.startswith("physics_")
    }
    return fitted, physics
