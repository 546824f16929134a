"""What each observable is trained on: its results, corrected as the campaign asks."""

from dataclasses import dataclass, field, replace
from typing import Any

import h5py
import numpy as np

from emuherd.arrays import Array
from emuherd.fitting.correction import Correction, correct, paired_points
from emuherd.fitting.recipe import Recipe, Samples
from emuherd.observables import error_scales
from emuherd_coordinator.campaign.targets import Target
from emuherd_coordinator.ledger.points import HOLDOUT_TIER, NEAR_PEAK
from emuherd_coordinator.results.snapshot import Snapshot
from emuherd_coordinator.storage.folder import Folder


@dataclass(frozen=True)
class Material:
    samples: Samples
    recipe: Recipe
    correction: Correction | None = None


@dataclass
class TrainingSet:
    materials: dict[str, Material] = field(default_factory=dict)
    #: Sentences on what it had to do without.
    notes: list[str] = field(default_factory=list)
    #: For the provenance, once there are results near the likelihood's peak.
    likelihood: dict[str, Any] | None = None


def gather(folder: Folder, snapshot: Snapshot) -> TrainingSet:
    """Needs the snapshot's results.h5."""
    campaign, found, uncorrected = folder.campaign, TrainingSet(), set()
    needed = campaign.pairs_needed
    for name, target in campaign.targets.items():
        samples, fine = read_samples(folder, snapshot, target), None
        if target.corrected_by:
            fine = read_samples(folder, snapshot, replace(target, job=target.corrected_by))
            if paired_points(samples, fine) < needed:
                uncorrected.add(target.corrected_by)
                fine = None
        best = campaign.steps[target.best_job if fine else target.job].job.outputs[target.output]
        samples, recipe, correction = samples.on(best.trusted_axes), target.recipe, None
        if samples.observable != target.observable:
            recipe = replace(
                recipe,
                parts=[
                    replace(
                        recipe.parts[0], whole=samples.observable, observable=samples.observable
                    )
                ],
            )
            axis = samples.observable.axes[0]
            found.notes.append(
                f"{name} covers only {axis.name} = {axis.nodes[0]:g} to {axis.nodes[-1]:g} "
                f"{axis.unit}, where its results can be trusted."
            )
        if fine:
            correction = correct(samples, fine.on(best.trusted_axes), campaign.space, recipe)
            samples = correction.samples
        found.materials[name] = Material(samples, recipe, correction)
    for job in sorted(uncorrected):
        found.notes.append(f"Not corrected to '{job}': that needs {needed} paired results.")
    return found


def read_samples(folder: Folder, snapshot: Snapshot, target: Target) -> Samples:
    tiers = {row: snapshot.points[row].tier for row in snapshot.accepted.get(target.job, ())}
    rows = sorted(row for row in tiers if tiers[row] >= HOLDOUT_TIER)
    near = {row for row in rows if snapshot.points[row].origin == NEAR_PEAK}
    training = sum(tiers[row] > HOLDOUT_TIER for row in rows)
    target.recipe.method.check_points(training, target.observable)  # Before they fill the memory.
    outputs = folder.campaign.steps[target.job].job.outputs

    def read(output: str) -> Array:
        if not rows:
            return np.empty((0, *outputs[output].shape))
        with folder.results_table.open("rb") as stream, h5py.File(stream) as file:
            return file[f"jobs/{target.job}/{output}"][rows]

    values, autos = read(target.output), [read(each) for each in outputs[target.output].autos]
    parts = (part.observable for part in target.recipe.parts)
    own_tiers = np.array([tiers[row] for row in rows], dtype=int)
    return Samples(
        target.observable,
        [snapshot.points[row].name for row in rows],
        [snapshot.points[row].values for row in rows],
        values,
        error_scales(target.observable, values, autos),
        own_tiers,
        holdout=own_tiers == HOLDOUT_TIER,
        near_peak=np.array([row in near for row in rows], dtype=bool),
        noise=read(noise) if (noise := outputs[target.output].training.noise) else None,
        parts={each.name: read(each.name) for each in parts if each != target.observable},
    )
