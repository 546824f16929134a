"""Train one observable's predictor from arrays, and measure it on points that it never saw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from emuherd.accuracy import Errors, Validation
from emuherd.arrays import Array, Mask
from emuherd.baselines import NONE, make_baseline
from emuherd.errors import InputError
from emuherd.interpolation import interpolation_error
from emuherd.models.regression import FEWEST_POINTS, fit_components, regress
from emuherd.observables import Observable, relative_error
from emuherd.parameters import ParameterSpace, Point
from emuherd.predictor import Predictor


@dataclass(frozen=True)
class Samples:
    """An observable's computed values, one row a point."""

    observable: Observable
    names: Sequence[str]
    points: Sequence[Point]
    values: Array
    tiers: Array
    holdout: Mask


@dataclass(frozen=True)
class Fit:
    samples: Samples
    predictor: Predictor
    validation: Validation
    #: The rows of the samples that it was trained on.
    rows: Array


def fit_observable(samples: Samples, space: ParameterSpace, baseline: str) -> Fit:
    """The samples need at least FEWEST_POINTS rows that aren't held out."""
    observable = samples.observable
    rows = np.flatnonzero(~samples.holdout)
    rows = rows[np.argsort(samples.tiers[rows], kind="stable")]
    inputs, residuals = _residuals(samples, rows, space, baseline)
    with threadpool_limits(1):  # Threads slow matrices this small.
        regression = regress(inputs, residuals)
        floor = regression.model.floor + _between_nodes(observable, samples.values[rows[:200]])
        predictor = Predictor(observable, space, baseline, replace(regression.model, floor=floor))
        holdout = holdout_errors(predictor, samples)
        by_tier = {}
        for tier in np.unique(samples.tiers[rows]) if holdout else []:
            count = int((samples.tiers[rows] <= tier).sum())
            if count >= FEWEST_POINTS:
                early = (
                    fit_components(inputs[:count], residuals[:count])
                    if count < len(rows)
                    else regression.model
                )
                early_errors = holdout_errors(
                    Predictor(observable, space, baseline, early), samples
                )
                by_tier[int(tier)] = (count, early_errors)

    truth = samples.values[rows]
    errors, stds = regression.errors.reshape(truth.shape), regression.stds.reshape(truth.shape)
    if observable.positive:
        errors = np.expm1(errors)
    else:
        errors, stds = relative_error(truth + errors, truth), relative_error(truth + stds, truth)
    left_out = Errors([samples.names[row] for row in rows.tolist()], errors, stds)
    return Fit(samples, predictor, Validation(observable, left_out, holdout, by_tier), rows)


def _residuals(
    samples: Samples, rows: Array, space: ParameterSpace, baseline: str
) -> tuple[Array, Array]:
    """The regression's inputs, and what the baseline leaves of each row."""
    model = make_baseline(baseline, samples.observable, space.names)
    inputs, residuals = [], []
    for row in rows:
        point, values = samples.points[row], samples.values[row]
        with np.errstate(all="ignore"):
            expected, features = model(point)
        if np.iscomplexobj(expected) or not np.isfinite(np.append(expected, features)).all():
            raise InputError(
                f"The baseline '{baseline}' breaks down at {samples.names[row]}; set baseline = "
                f'"{NONE}" for {samples.observable.name}.'
            )
        inputs.append(np.concatenate([space.to_unit(point), features]))
        residuals.append(
            np.ravel((np.log(values) if samples.observable.positive else values) - expected)
        )
    return np.array(inputs), np.array(residuals)


def _between_nodes(observable: Observable, values: Array) -> Array:
    """The variance that interpolating adds. It outweighs the fit's for the expansion history."""
    smooth = np.log(values) if observable.positive else values
    variance = np.zeros(observable.shape)
    for place, axis in enumerate(observable.axes, 1):
        errors = interpolation_error(axis.position(axis.values), smooth.swapaxes(place, -1))
        variance += (errors.swapaxes(place, -1) ** 2).mean(axis=0)
    return variance.ravel()


def holdout_errors(predictor: Predictor, samples: Samples) -> Errors:
    rows = np.flatnonzero(samples.holdout).tolist()
    truth = samples.values[rows]
    predicted = np.reshape([predictor(samples.points[row]) for row in rows], truth.shape)
    stds = np.reshape([predictor.std(samples.points[row]) for row in rows], truth.shape)
    return Errors(
        [samples.names[row] for row in rows],
        relative_error(predicted, truth),
        relative_error(truth + stds, truth),
    )
