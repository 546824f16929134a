"""An observable is a sum of parts, mostly just one. Each is a baseline and a model of the rest."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from emuherd.arrays import Array, Values
from emuherd.baselines import NONE, make_baseline
from emuherd.errors import OutsideError
from emuherd.interpolation import Interpolator
from emuherd.models.ellipsoid import Ellipsoid
from emuherd.models.model import Model
from emuherd.models.repeated_values import BetweenLevels
from emuherd.observables import Observable
from emuherd.parameters import ParameterSpace

#: Multipoles up to this one are never stretched: each is a node, and no peak lies among them.
_KNEE = 40.0


class Form:
    """The way from a part's values to what a model sees, and back to its share of the whole.

    In between they are *smooth*: logarithms if positive, on the part's own axes, and stretched if
    its baseline asks for that.
    """

    def __init__(
        self,
        whole: Observable,
        space: ParameterSpace,
        observable: Observable,
        baseline: str,
        weight: str | None = None,
    ) -> None:
        self.observable, self.baseline, self.weight = observable, baseline, weight
        self._whole, self.space = whole, space
        self._baseline = make_baseline(baseline, observable, space.names)
        #: Whether its smooth values are the whole observable's.
        self.is_whole = observable == whole and not self._baseline.stretch
        #: The parameters that are the model's first inputs.
        self.parameters = [name for name in space.varied if name not in self._baseline.hides]
        self._shown = [name in self.parameters for name in space.varied]
        self._scales = self._baseline.divides and not observable.positive

    def __reduce__(self) -> tuple[type["Form"], tuple[Any, ...]]:
        return Form, (self._whole, self.space, self.observable, self.baseline, self.weight)

    def inputs(self, point: Values) -> tuple[Array, Array]:
        """The baseline's guess, and the model's inputs."""
        guess, features = self._baseline.guess(point)
        unit = self.space.to_unit(point)
        unit = list(compress(unit, self._shown)) if self._baseline.hides else unit
        return guess, np.concatenate([unit, features]) if len(features) else np.array(unit)

    def residual(self, point: Values, guess: Array, values: Array) -> Array:
        smooth = np.log(values) if self.observable.positive else values
        if self._baseline.stretch:
            at = _stretched(self._nodes, 1 / self._baseline.stretch(point))
            smooth = self._interpolator.evaluate(smooth, np.minimum(at, self._nodes[-1]))
        return np.ravel(smooth * np.exp(-guess) if self._scales else smooth - guess)

    def smooth(self, guess: Array, residual: Array) -> Array:
        residual = residual.reshape(guess.shape)
        if self.baseline == NONE:
            return residual
        return residual * np.exp(guess) if self._scales else residual + guess

    def gain(self, guess: Array) -> Any:
        """How much the smooth values move with the residual."""
        return np.exp(guess) if self._scales else 1.0

    def addend(self, point: Values, smooth: Array) -> Array:
        """On the whole observable's grid. Past the end of a shorter axis, the part is zero."""
        if self.is_whole:
            return np.exp(smooth) if self.observable.positive else smooth
        at = self._reached
        if self._baseline.stretch:
            at = np.minimum(_stretched(at, self._baseline.stretch(point)), self._nodes[-1])
        values = self._interpolator.evaluate(smooth, at)
        if self.observable.positive:
            values = np.exp(values)
        elif self._whole.positive:  # A rough fit of a power may dip below zero.
            values = values * (values.real > 0)
        values = values * point[self.weight] if self.weight else values
        return np.concatenate([values, np.zeros(self._whole.shape[0] - len(values))])

    def spread(self, point: Values, smooth: Array, std: Array) -> Array:
        """The std of the addend, from that of the smooth values."""
        if self.is_whole and not self.observable.positive:
            return std
        return np.abs(self.addend(point, smooth + std) - self.addend(point, smooth))

    def pulled_back(self, sizes: Array) -> Array:
        """Slowly varying sizes on the whole's grid, at the part's nodes."""
        if self.is_whole:
            return sizes
        return np.interp(self._nodes, self._whole.axes[0].nodes, sizes)

    @cached_property
    def _nodes(self) -> Array:
        return self.observable.axes[0].values

    @cached_property
    def _reached(self) -> Array:
        nodes = self._whole.axes[0].values
        return nodes[nodes <= self._nodes[-1]]

    @cached_property
    def _interpolator(self) -> Interpolator:
        return Interpolator(self._nodes)


def _stretched(ell: Array, factor: Any) -> Array:
    return ell + (factor - 1) * np.maximum(ell - _KNEE, 0)


@dataclass(frozen=True)
class Part:
    form: Form
    model: Model
    #: For one that was fitted only near the likelihood's peak: where its inputs may lie.
    domain: Ellipsoid | None = None
    #: For each axis, on the grid: the std that interpolating adds midway between its nodes.
    between: Array | None = None
    #: For each parameter that took only a few values in the training points.
    levels: tuple[BetweenLevels, ...] = ()

    def smooth(self, point: Values) -> Array:
        guess, inputs = self._inputs(point)
        return self.form.smooth(guess, self.model.predict(inputs))

    def std(self, point: Values) -> Array:
        """Of the smooth values."""
        guess, inputs = self._inputs(point)
        std = self.model.std(inputs)
        for each in self.levels:
            std = np.hypot(std, each.std(np.array(self.form.space.to_unit(point))))
        return self.form.gain(guess) * std.reshape(guess.shape)

    def error_shapes(self, point: Values) -> Array:
        """Independent errors of the smooth values, one a row, that make up some or all of `std`."""
        guess, inputs = self._inputs(point)
        return self.form.gain(guess) * self.model.error_shapes(inputs).reshape(-1, *guess.shape)

    def _inputs(self, point: Values) -> tuple[Array, Array]:
        guess, inputs = self.form.inputs(point)
        if self.domain and self.domain.squared_radius(inputs.real) > 1:
            raise OutsideError(
                f"{self.form.observable.name} is fitted only near the likelihood's peak, and this "
                "point lies further out; work it out from the spectra.",
                "the region near the likelihood's peak",
            )
        return guess, inputs
