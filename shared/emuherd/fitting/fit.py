"""Put an observable's fitted parts together, and measure the sum."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from emuherd.arrays import Array, Mask
from emuherd.fitting.correction import Correction
from emuherd.fitting.outlook import outlook
from emuherd.fitting.part_fit import PartFit
from emuherd.fitting.recipe import Recipe, Samples
from emuherd.fitting.validation import Errors, Validation
from emuherd.models.ellipsoid import Ellipsoid
from emuherd.models.model import MIN_POINTS, Model
from emuherd.models.shared_error import SharedError
from emuherd.numerics.points import as_batch
from emuherd.observables import scaled_errors
from emuherd.parameters import ParameterSpace
from emuherd.prediction.parts import TrainedPart
from emuherd.prediction.predictor import Predictor

#: A local fit answers this far beyond its furthest point, as fresh points scatter further.
_DOMAIN_MARGIN = 1.3
_MAX_TESTED = 200  # Of the points that half a training set leaves over.
#: Left-out errors above this share of the values' scatter show that a fit has learned nothing.
_UNLEARNED = 0.75
_CONTRADICTS = 4  # In stds.


@dataclass(frozen=True)
class Fit:
    """A trained observable, with what it was trained on and its measured errors."""

    samples: Samples
    predictor: Predictor
    validation: Validation


def fit_observable(
    samples: Samples,
    space: ParameterSpace,
    recipe: Recipe,
    correction: Correction | None = None,
    shared: SharedError | None = None,
) -> Fit:
    """Fit each part of an observable, and measure the errors of their sum.

    `shared` is any error of the samples' values that they all have. The samples need MIN_POINTS
    points that aren't held out. BLAS's threads only slow it down.
    """
    observable = samples.observable
    training = samples.take(~samples.holdout)
    box, peak = (
        samples.take(samples.holdout & (samples.near_peak == near)) for near in (False, True)
    )
    recipe.method.check_points(len(training.points), observable)
    part_fits = [PartFit(training, part, recipe.method) for part in recipe.parts]

    def predictor(models: Sequence[Model], shared: SharedError | None = None) -> Predictor:
        parts = [
            TrainedPart(p.part, m, levels=p.levels, shared=shared)
            for p, m in zip(part_fits, models, strict=True)
        ]
        return Predictor(observable, space, parts)

    models = [part_fit.regression.model for part_fit in part_fits]
    if recipe.method.least_std:
        models[0] = models[0].with_added_variance(part_fits[0].least_variance())
    holdout, near_peak = errors_at(predictor(models), box), errors_at(predictor(models), peak)
    by_tier = {}
    if holdout:
        # Tiers near the peak do next to nothing for the box, and count with its last one.
        for tier in np.setdiff1d(training.tiers, training.tiers[training.near_peak])[:-1].tolist():
            rows = (training.tiers <= tier) & ~training.near_peak
            if (count := training.distinct(rows)) >= MIN_POINTS:
                early = predictor([part_fit.model_of(rows) for part_fit in part_fits])
                by_tier[tier] = (count, errors_at(early, box, with_stds=False))
        by_tier[int(training.tiers.max())] = (len(set(training.names)), holdout)
    left_out = _left_out(training, part_fits)
    validation = Validation(observable, left_out, holdout, by_tier, near_peak)
    if not recipe.local:
        half, half_and_whole = _half_of(training), None
        if training.distinct(half) >= MIN_POINTS:
            rough = predictor([part_fit.model_of(half) for part_fit in part_fits])
            others = ~half & ~training.near_peak
            others &= others.cumsum() <= _MAX_TESTED * len(half) // len(set(training.names))
            from_half = errors_at(rough, training.take(others), with_stds=False)
            half_and_whole = from_half.errors, left_out.errors[others]
        gains = outlook(predictor(models), training, [left_out, holdout], half_and_whole)
        validation = replace(validation, outlook=gains)
    if correction:  # The errors above were measured against corrected values, so they lack its own.
        for index, part_fit in enumerate(part_fits if correction.ratio_stds else ()):
            ratio_std = correction.ratio_stds[part_fit.part.observable.name][~samples.holdout]
            models[index] = models[index].with_added_variance(part_fit.variance_of(ratio_std))
        costly, cheap = correction.costly, correction.cheap_values
        uncorrected = None if cheap is None else _errors(costly, cheap, np.nan * cheap)
        corrected = errors_at(predictor(models, shared), costly), uncorrected
        validation = replace(validation, corrected=corrected, ratio=correction.left_out)
    parts = predictor(models, shared).parts
    if len(parts) == 1 and parts[0].part.is_whole:
        parts = [replace(parts[0], interpolation_std=part_fits[0].between_nodes())]
    if recipe.local:
        parts = [replace(parts[0], domain=Ellipsoid.around(part_fits[0].inputs, _DOMAIN_MARGIN))]
    return Fit(samples, Predictor(observable, space, parts), validation)


def contradicted(fits: Iterable[Fit]) -> list[str]:
    """A warning for each fit whose hold-out errors lie mostly far outside its std."""
    notes = []
    for fit in fits:
        tested = fit.validation.holdout
        claimed = tested.errors != 0
        beyond = (np.abs(tested.errors) > _CONTRADICTS * tested.stds)[claimed]
        if beyond.size and beyond.mean() > 0.5:
            notes.append(
                f"Most of {fit.samples.observable.name}'s errors at the hold-out are over "
                f"{_CONTRADICTS} std, so don't trust its std; train on more points, or check those."
            )
    return notes


def unlearned(fits: Iterable[Fit]) -> list[str]:
    """A warning for each fit that predicts left-out points little better than a constant would."""
    notes = []
    for fit in fits:
        training = fit.samples.take(~fit.samples.holdout)
        scatter = training.values - np.median(training.values, axis=0)
        scatter = np.abs(scaled_errors(scatter, training.error_scales)).mean()
        if np.abs(fit.validation.leave_one_out.errors).mean() > _UNLEARNED * scatter > 0:
            notes.append(
                f"{training.observable.name} doesn't follow the parameters, as its errors are "
                "about as large as its own scatter; check that both tables have their rows in one "
                "order, and that no parameter is missing."
            )
    return notes


def _half_of(training: Samples) -> Mask:
    """A random half of the points that serve the box."""
    box = list(dict.fromkeys(compress(training.names, ~training.near_peak)))
    return np.isin(training.names, np.random.default_rng(0).permutation(box)[: len(box) // 2])


def errors_at(predictor: Predictor, samples: Samples, *, with_stds: bool = True) -> Errors:
    """The errors of a predictor at the samples' points."""
    if not samples.points:
        return _errors(samples, samples.values, samples.values)
    predicted = predictor(batch := as_batch(samples.points))
    return _errors(samples, predicted, predictor.std(batch) if with_stds else np.nan * predicted)


def _errors(samples: Samples, predicted: Array, stds: Array) -> Errors:
    errors = scaled_errors(predicted - samples.values, samples.error_scales)
    return Errors(samples.names, errors, scaled_errors(stds, samples.error_scales))


def _left_out(training: Samples, part_fits: Sequence[PartFit]) -> Errors:
    """The errors of the sum of the parts, with each point left out in turn."""
    totals, variances = np.zeros_like(training.values), np.zeros_like(training.values)
    for part_fit in part_fits:
        for rows, addends, stds in part_fit.left_out():
            totals[rows] += addends.reshape(totals[rows].shape)
            variances[rows] += stds.reshape(totals[rows].shape) ** 2
    return _errors(training, totals, np.sqrt(variances))
