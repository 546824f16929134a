"""Choose the points that train the near-peak layer, by their true log-likelihood."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from emuherd.fitting.recipe import Samples
from emuherd_coordinator.campaign.targets import LOGLIKE
from emuherd_coordinator.inference.samplers.tempering import PEAK_DEPTH
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.training.samples import FitInput, TrainingSet


def prune(folder: Folder, training_set: TrainingSet) -> None:
    """Count a point as near the peak only if its true likelihood is, and add `loglike`'s samples.

    A training point that was drawn near the peak, but lies further out, trains only the fit over
    the complete box.
    """
    if not folder.campaign.settings.likelihood:
        return
    loglikes = _loglike_samples(folder, training_set)
    if loglikes is None or training_set.likelihood is None:
        return
    peak = float(loglikes.values[~loglikes.holdout].max(initial=-np.inf))
    training_set.likelihood["peak"] = peak
    is_near = loglikes.values >= peak - PEAK_DEPTH
    kept = set(loglikes.take(is_near).names)
    for name, fit_input in training_set.fit_inputs.items():
        samples = fit_input.samples
        near = np.array([point in kept for point in samples.names], dtype=bool)
        wanted = near | ~(samples.near_peak & samples.holdout)
        training_set.fit_inputs[name] = replace(
            fit_input, samples=replace(samples, near_peak=near).take(wanted)
        )
    if not is_near.all():
        training_set.notes.append(
            f"Of {len(is_near)} points drawn near the likelihood's peak, {(~is_near).sum()} lie "
            f"more than {PEAK_DEPTH:g} below it, and are pruned from that level."
        )
    if folder.campaign.loglike:
        near_peak = loglikes.take(is_near)
        training_set.fit_inputs[LOGLIKE.name] = FitInput(near_peak, folder.campaign.loglike)


def _loglike_samples(folder: Folder, data: TrainingSet) -> Samples | None:
    """The true log-likelihood at the near-peak points that have every observable.

    None if none of them is for training.
    """
    rows: Mapping[str, Mapping[str, int]] = {
        name: {point: row for row, point in enumerate(fit_input.samples.names)}
        for name, fit_input in data.fit_inputs.items()
    }
    first = next(iter(data.fit_inputs.values())).samples
    complete = np.array([all(n in rows[name] for name in rows) for n in first.names], dtype=bool)
    near = first.take(first.near_peak & complete)
    if near.holdout.all():
        return None
    from emuherd_coordinator.inference.likelihood import CampaignLikelihood  # Cobaya is an extra.

    likelihood = CampaignLikelihood(
        folder, trimmed=[m.samples.observable for m in data.fit_inputs.values()]
    )
    values = np.array(
        [
            likelihood.computed(
                point, {n: m.samples.values[rows[n][name]] for n, m in data.fit_inputs.items()}
            )
            for name, point in zip(near.names, near.points, strict=True)
        ]
    )
    data.likelihood = likelihood.record()
    return replace(
        near, observable=LOGLIKE, values=values, error_scales=np.ones(len(values)), parts={}
    )
