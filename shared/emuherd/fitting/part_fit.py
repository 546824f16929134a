"""Fit one part of an observable: take out its baseline, and regress what is left."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from emuherd.arrays import Array, Mask
from emuherd.baselines import NONE
from emuherd.errors import InputError
from emuherd.fitting.jumps import jumping_nodes
from emuherd.fitting.recipe import Method, Samples
from emuherd.interpolation import MidpointErrors
from emuherd.models import find_model
from emuherd.models.error_bars import MEDIAN_TO_STD
from emuherd.models.model import MIN_POINTS, Model, Problem, Regression
from emuherd.models.polynomial.fitting import fit_polynomials
from emuherd.models.repeated_values import BetweenLevels, groups_of, levels_of
from emuherd.numerics.points import CHUNK, as_batch, in_chunks
from emuherd.observables import MEASURES, Observable
from emuherd.parameters import Point
from emuherd.physics.axes import axis_physics
from emuherd.prediction.parts import Part

#: An rms error that nobody would notice, in each measure.
NEGLIGIBLE_ERROR = dict.fromkeys(MEASURES, 1e-5) | {"cosmic": 1e-3}
#: No point's noise counts for over this many times the usual, so that a forged one spoils nothing.
_MAX_NOISE = 4.0
#: With errors below this share of NEGLIGIBLE_ERROR, a heavier kind of model has nothing to gain.
_NOTHING_TO_GAIN = 0.1
_SPIKE = 5.0  # Times the usual error.
#: Where the truth jumps, an error counts for this many times less in choosing the model.
_JUMP_DISCOUNT = 1000.0


class _Candidate(NamedTuple):
    regression: Regression[Model]
    levels: tuple[BetweenLevels, ...]


class PartFit:
    """The fit of one part at the samples' points, which are all for training."""

    def __init__(self, samples: Samples, part: Part, method: Method) -> None:
        self.part, self._samples, self._method = part, samples, method
        self._values = samples.values_of(part).reshape(len(samples.points), -1)
        self.guesses, self.inputs = _guesses(part, samples)
        self._units = np.column_stack(part.space.to_unit(as_batch(samples.points)))
        groups, self._tied = groups_of(self._units, samples.names)
        self._residuals = self._residuals_of(self._values)
        noise, cuts = self._pooled_noise(), {}
        for name, values in method.cuts.items():
            if name in part.parameters:
                low, high = part.space.varied[name].range
                cuts[part.parameters.index(name)] = [(v - low) / (high - low) for v in values]
        if part.baseline.cuts and not method.cuts:
            cuts[self.inputs.shape[1] - 1] = list(part.baseline.cuts)
        self._problem = replace(
            problem_for(
                part.observable, part.whole, self.inputs, self._residuals, self._error_scales()
            ),
            groups=groups,
            near_peak=samples.near_peak,
            noise=noise,
            # No logarithm evens out values that change sign, so their sizes must.
            uneven=part.whole.measure == "typical" and noise is None,
            order=method.order,
            cuts=cuts,
            clusters=method.clusters,
        )
        if part.spiky_from is not None:
            self._remove_spikes(int(part.observable.axes[0].values.searchsorted(part.spiky_from)))

    @cached_property
    def _best(self) -> _Candidate:
        """The kind of model, among those allowed, that best predicts left-out points and levels."""
        trials = []
        for kind in self._method.candidates(*self.inputs.shape):
            regression = find_model(kind).fit(self._problem)
            if regression.model.kind != kind:
                raise InputError(
                    f"The model '{kind}' calls its kind '{regression.model.kind}', so its files "
                    "couldn't be read; give both the same name."
                )
            trials.append(_Candidate(regression, tuple(self._between_levels(regression))))
            if self._mean_error(trials[-1]) < _NOTHING_TO_GAIN * self._problem.negligible_error:
                break
        return min(trials, key=self._mean_error)

    @property
    def regression(self) -> Regression[Model]:
        return self._best.regression

    @property
    def levels(self) -> tuple[BetweenLevels, ...]:
        return self._best.levels

    def model_of(self, rows: Mask) -> Model:
        """A quick fit of the same kind to only these rows, whose error bars mean nothing."""
        return find_model(self.regression.model.kind).quick_fit(self._problem.take(rows))

    def rough_model(self) -> Model:
        """A quick fit of the first allowed kind to all rows, whose error bars mean nothing."""
        kind = self._method.candidates(*self.inputs.shape)[0]
        return find_model(kind).quick_fit(self._problem)

    def _between_levels(self, regression: Regression[Model]) -> Iterator[BetweenLevels]:
        """The error between the levels of each parameter that has only a few values.

        It is half the error of fits that lack whole levels, as that doubles the gap.
        """
        for place, along in enumerate(self._units.T):
            levels, excesses = levels_of(along), []
            inner = levels[:0] if place in self._tied else levels[1:-1]
            for first in range(min(len(inner), 3)):
                out = np.isin(along.round(9), inner[first::3])
                if (~out).sum() >= MIN_POINTS:
                    rough = find_model(regression.model.kind).quick_fit(self._problem.take(~out))
                    errors = predict_rows(rough, self.inputs[out]) - self._residuals[out]
                    excesses.append((errors**2 - regression.errors[out] ** 2).mean(axis=0))
            if excesses:
                yield BetweenLevels(place, levels, np.sqrt(np.max(excesses, axis=0, initial=0)) / 2)

    def _mean_error(self, trial: _Candidate) -> float:
        """The mean of each point's rms error. In a mean of squares, one far point would decide."""
        squares = trial.regression.errors**2 + sum(between.midway**2 for between in trial.levels)
        return float(np.sqrt((squares / self._problem.error_scales**2).mean(axis=1)).mean())

    def left_out(self) -> Iterator[tuple[slice, Array, Array]]:
        """For a few rows at a time: their addends as the other rows predict them, and the std."""
        for rows, points in in_chunks(self._samples.points):
            guess = self.guesses[rows]
            smooth = self.part.smooth(guess, self._residuals[rows] + self.regression.errors[rows])
            std = self.part.gain(guess) * self.regression.stds[rows]
            yield rows, self.part.addend(points, smooth), self.part.addend_std(points, smooth, std)

    def between_nodes(self) -> Array | None:
        """The std that interpolating adds along each axis. For H(z), it outweighs the fit's."""
        observable, values = self.part.observable, self._samples.values_of(self.part)[:200]
        if all(axis_physics(axis.name).discrete for axis in observable.axes):
            return None
        smooth, stds = np.log(values) if observable.positive else values, []
        for place, axis in enumerate(observable.axes, 1):
            errors = MidpointErrors(axis.position(axis.values))(smooth, place)
            stds.append(np.sqrt((errors**2).mean(axis=0)))
        return np.array(stds, dtype=np.float32).astype(float)  # As the file holds it.

    def variance_of(self, ratio_std: Array) -> Array:
        """The variance of the residuals, if each of the part's values has this std."""
        moved = self._residuals_of(self._values + ratio_std.reshape(self._values.shape))
        return ((moved - self._residuals) ** 2).mean(axis=0)

    def least_variance(self) -> Array:
        """The variance of the residuals that goes with the method's `least_std`."""
        return (self._method.least_std * self._problem.error_scales / self._discounts) ** 2

    def _pooled_noise(self) -> Array | None:
        """Rows whose products add up to the covariance of a typical point's residuals.

        A few realisations say little about one point's noise, and all points share a box.
        """
        if self._samples.noise is None:
            return None
        noise = np.clip(self._samples.noise, -0.5, 0.5)
        sizes = np.sqrt((noise**2).sum(axis=tuple(range(1, noise.ndim)), keepdims=True))
        most = _MAX_NOISE * np.median(sizes)
        noise *= np.divide(most, sizes, out=np.ones_like(sizes), where=sizes > most)
        draws = [draw.reshape(len(draw), -1) for draw in np.moveaxis(noise, -1, 0) if draw.any()]
        moved = [self._residuals_of(self._values * (1 + draw)) - self._residuals for draw in draws]
        return np.concatenate(moved) / np.sqrt(len(self._values)) if moved else None

    def _residuals_of(self, values: Array) -> Array:
        residuals = np.empty_like(values)
        for rows, points in in_chunks(self._samples.points):
            residuals[rows] = self.part.residual(points, self.guesses[rows], values[rows])
        return residuals

    def _error_scales(self) -> Array:
        """The change in each residual that moves the whole by its own error scale, typically."""
        part, sizes = self.part, []
        for row in range(0, len(self._values), 1 + len(self._values) // 100):
            gain = self._values[row] if part.observable.positive else part.gain(self.guesses[row])
            gain = gain * self._samples.points[row][part.weight] if part.weight else gain
            with np.errstate(divide="ignore", invalid="ignore"):
                sizes.append(
                    part.at_own_nodes(self._samples.error_scales[row].ravel()) / np.abs(gain)
                )
        return np.median(sizes, axis=0).ravel() * self._discounts

    @cached_property
    def _discounts(self) -> Array:
        """How many times less each residual's error counts, which is 1 unless the truth jumps."""
        discounts = np.ones(self.part.observable.shape)
        if self.part.baseline.switches_off:
            jumping = jumping_nodes(self._residuals.reshape(-1, *discounts.shape))
            discounts[..., jumping] = _JUMP_DISCOUNT
        return discounts.ravel()

    def _remove_spikes(self, first: int) -> None:
        """Replace each residual that a quadratic through the other points misses by far."""
        residuals = self._residuals[:, first:]
        rough = replace(
            Problem.plain(self.inputs, residuals, self._problem.negligible_error),
            error_scales=self._problem.error_scales[first:],
            order=2,
        )
        errors = fit_polynomials(rough, cross_validate=False).errors
        residuals += errors * (
            np.abs(errors) > _SPIKE * MEDIAN_TO_STD * np.median(np.abs(errors), axis=0)
        )


def problem_for(
    observable: Observable, whole: Observable, inputs: Array, values: Array, error_scales: Array
) -> Problem:
    """To fit flattened values on the axes of `observable`, which is `whole` or a part of it."""
    bands: list[int] = []
    for axis in observable.axes[:1]:
        starts = axis.values.searchsorted(axis_physics(axis.name).band_edges)
        stride = len(error_scales) // len(axis.nodes)
        bands = [
            stride * start for start in np.unique(starts).tolist() if 0 < start < len(axis.nodes)
        ]
    usable = np.isfinite(error_scales) & (error_scales > 0)
    plain = Problem.plain(inputs, values, NEGLIGIBLE_ERROR[whole.measure])
    return replace(plain, error_scales=np.where(usable, error_scales, 1), bands=bands)


def predict_rows(model: Model, inputs: Array) -> Array:
    """A model's values at any number of inputs, in bounded memory."""
    starts = range(0, len(inputs), CHUNK)
    return np.concatenate([model.predict(inputs[start : start + CHUNK]) for start in starts])


def guesses_and_inputs(part: Part, points: Sequence[Point]) -> tuple[Array, Array]:
    """The baseline's guess and the model's inputs, with a row for each point."""
    guesses, inputs = [], []
    for _, chunk in in_chunks(points):
        guess, features = part.inputs(chunk)
        guesses.append(guess + np.zeros((len(features), 1)))
        inputs.append(features)
    return np.concatenate(guesses), np.concatenate(inputs)


def _guesses(part: Part, samples: Samples) -> tuple[Array, Array]:
    with np.errstate(all="ignore"):
        guesses, inputs = guesses_and_inputs(part, samples.points)
    if not (finite := np.isfinite(guesses).all(axis=1) & np.isfinite(inputs).all(axis=1)).all():
        name = samples.names[int(finite.argmin())]
        raise InputError(
            f"The baseline '{part.baseline_name}' breaks down at {name}; "
            f'set baseline = "{NONE}" for {samples.observable.name}.'
        )
    return guesses, inputs
