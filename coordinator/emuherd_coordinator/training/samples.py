"""What each observable is trained on: its results, corrected and pruned as the campaign asks."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import h5py
import numpy as np

from emuherd.arrays import Array
from emuherd.fitting.correction import Correction, correct, paired_points
from emuherd.fitting.recipe import Recipe, Samples
from emuherd.observables import yardsticks
from emuherd_coordinator.campaign.targets import LOGLIKE, Target
from emuherd_coordinator.folder import Folder
from emuherd_coordinator.inference.tempering import DEPTH
from emuherd_coordinator.ledger.points import HOLDOUT_TIER, NEAR_PEAK
from emuherd_coordinator.snapshot import Snapshot

#: Beyond one for each parameter, a ratio needs these many pairs to be fitted and tested.
_SPARE_PAIRS = 4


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
    needed = len(campaign.space.varied) + _SPARE_PAIRS
    for name, target in campaign.targets.items():
        samples, correction = read_samples(folder, snapshot, target), None
        if target.corrected_by:
            fine = read_samples(folder, snapshot, replace(target, job=target.corrected_by))
            if paired_points(samples, fine) >= needed:
                correction = correct(samples, fine, campaign.space, target.recipe)
                samples = correction.samples
            else:
                uncorrected.add(target.corrected_by)
        found.materials[name] = Material(samples, target.recipe, correction)
    for job in sorted(uncorrected):
        found.notes.append(f"Not corrected to '{job}': that needs {needed} paired results.")
    if campaign.settings.likelihood:
        _prune(folder, found)
    return found


def read_samples(folder: Folder, snapshot: Snapshot, target: Target) -> Samples:
    """Past what a fit can use, the box's highest tiers are left unread."""
    accepted, most = snapshot.accepted.get(target.job, ()), target.recipe.method.most_points
    tiers = {row: snapshot.points[row].tier for row in accepted}
    near = {row for row in accepted if snapshot.points[row].origin == NEAR_PEAK}
    order = sorted(tiers, key=lambda row: (row not in near, tiers[row], row))
    held_out = [row for row in order if tiers[row] == HOLDOUT_TIER]
    rows = sorted(held_out[:most] + [row for row in order if tiers[row] > HOLDOUT_TIER][:most])
    outputs = folder.campaign.steps[target.job].job.outputs

    def read(output: str) -> Array:
        if not rows:
            return np.empty((0, *outputs[output].shape))
        with h5py.File(folder.results_table, "r", locking=False) as file:
            return file[f"jobs/{target.job}/{output}"][rows]

    values, autos = read(target.output), [read(each) for each in outputs[target.output].autos]
    parts = (piece.observable for piece in target.recipe.pieces)
    own_tiers = np.array([tiers[row] for row in rows], dtype=int)
    return Samples(
        target.observable,
        [snapshot.points[row].name for row in rows],
        [snapshot.points[row].values for row in rows],
        values,
        yardsticks(target.observable, values, autos),
        own_tiers,
        holdout=own_tiers == HOLDOUT_TIER,
        near_peak=np.array([row in near for row in rows], dtype=bool),
        parts={each.name: read(each.name) for each in parts if each != target.observable},
    )


def _prune(folder: Folder, found: TrainingSet) -> None:
    """A training point that was drawn near the peak, but lies further out, serves the box."""
    heights = _loglike_samples(folder, found)
    if heights is None or found.likelihood is None:
        return
    peak = found.likelihood["peak"] = float(heights.values[~heights.holdout].max(initial=-np.inf))
    deep = heights.values >= peak - DEPTH
    kept = set(heights.take(deep).names)
    for name, material in found.materials.items():
        samples = material.samples
        near = np.array([point in kept for point in samples.names], dtype=bool)
        wanted = near | ~(samples.near_peak & samples.holdout)
        found.materials[name] = replace(
            material, samples=replace(samples, near_peak=near).take(wanted)
        )
    if not deep.all():
        found.notes.append(
            f"Of {len(deep)} points drawn near the likelihood's peak, {(~deep).sum()} lie more "
            f"than {DEPTH:g} below it, and are pruned from that level."
        )
    if folder.campaign.loglike:
        found.materials[LOGLIKE.name] = Material(heights.take(deep), folder.campaign.loglike)


def _loglike_samples(folder: Folder, found: TrainingSet) -> Samples | None:
    """At the near-peak points that have every observable. None if none is for training."""
    rows: Mapping[str, Mapping[str, int]] = {
        name: {point: row for row, point in enumerate(each.samples.names)}
        for name, each in found.materials.items()
    }
    first = next(iter(found.materials.values())).samples
    whole = np.array([all(n in each for each in rows.values()) for n in first.names], dtype=bool)
    near = first.take(first.near_peak & whole)
    if near.holdout.all():
        return None
    from emuherd_coordinator.inference.likelihood import CampaignLikelihood  # Cobaya is an extra.

    likelihood = CampaignLikelihood(folder)
    values = np.array(
        [
            likelihood.computed(
                point, {n: m.samples.values[rows[n][name]] for n, m in found.materials.items()}
            )
            for name, point in zip(near.names, near.points, strict=True)
        ]
    )
    found.likelihood = likelihood.record()
    return replace(
        near, observable=LOGLIKE, values=values, yardsticks=np.ones(len(values)), parts={}
    )
