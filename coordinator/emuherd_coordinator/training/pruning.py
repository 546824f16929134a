"""Work out the true likelihood near its peak, and keep for that level only the points near it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from emuherd.fitting.recipe import Samples
from emuherd_coordinator.campaign.targets import LOGLIKE
from emuherd_coordinator.inference.tempering import DEPTH
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.training.samples import Material, TrainingSet


def prune(folder: Folder, found: TrainingSet) -> None:
    """A training point that was drawn near the peak, but lies further out, serves the box."""
    heights = _loglike_samples(folder, found) if folder.campaign.settings.likelihood else None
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

    likelihood = CampaignLikelihood(
        folder, trimmed=[m.samples.observable for m in found.materials.values()]
    )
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
        near, observable=LOGLIKE, values=values, error_scales=np.ones(len(values)), parts={}
    )
