"""An observable is a sum of parts, mostly just one. Each is a baseline and a model of the rest."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from emuherd.arrays import Array, Values
from emuherd.baselines import NONE, find_baseline
from emuherd.baselines.baseline import Baseline, Guess
from emuherd.errors import OutsideError
from emuherd.interpolation import Interpolator
from emuherd.models.ellipsoid import Ellipsoid
from emuherd.models.model import Model
from emuherd.models.repeated_values import BetweenLevels
from emuherd.observables import Observable
from emuherd.parameters import ParameterSpace


@dataclass(frozen=True)
class Part:
    """One addend of an observable, and the way from its values to what a model fits and back.

    Values are first made *smooth*: logarithms if they are positive, and stretched along their axis
    if the baseline asks for that. Less the baseline's guess, they are the model's *residuals*.

    Attributes
    ----------
    whole, observable : Observable
        The observable that it adds to, and its own, which is the same if it is the only part.
    weight : str or None
        The parameter that it is multiplied by, as tensors are by r.
    spiky_from : float or None
        From this node on, its job puts rare spikes on it, which a fit passes over.
    """

    whole: Observable
    observable: Observable
    space: ParameterSpace = field(repr=False)
    baseline_name: str = NONE
    weight: str | None = None
    spiky_from: float | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the fields alone, as the cached closures can't be."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def baseline(self) -> Baseline:
        return find_baseline(self.baseline_name, self.observable, self.space.names)

    @cached_property
    def is_whole(self) -> bool:
        """Whether its smooth values are the whole observable's."""
        return self.observable == self.whole and not self.baseline.stretch

    @cached_property
    def parameters(self) -> list[str]:
        """The parameters that are the model's first inputs."""
        return [name for name in self.space.varied if name not in self.baseline.hides]

    def inputs(self, point: Values) -> tuple[Array, Array]:
        """The baseline's guess, and the model's inputs."""
        guess, features = self._guess(point)
        unit = self.space.to_unit(point)
        unit = [unit[place] for place in self._places] if self.baseline.hides else unit
        return guess, np.concatenate([unit, features]) if len(features) else np.array(unit)

    def residual(self, point: Values, guess: Array, values: Array) -> Array:
        """What the model fits, from the part's computed values."""
        smooth = np.log(values) if self.observable.positive else values
        if stretch := self.baseline.stretch:
            at = stretch.moved(self._nodes, 1 / stretch.factor(point))
            smooth = self._interpolator.evaluate(smooth, np.minimum(at, self._nodes[-1]))
        return np.ravel(smooth * np.exp(-guess) if self._has_envelope else smooth - guess)

    def smooth(self, guess: Array, residual: Array) -> Array:
        """The smooth values, from the model's prediction."""
        residual = residual.reshape(guess.shape)
        if self.baseline_name == NONE:
            return residual
        return residual * np.exp(guess) if self._has_envelope else residual + guess

    def gain(self, guess: Array) -> Any:
        """How much the smooth values move with the residual."""
        return np.exp(guess) if self._has_envelope else 1.0

    def addend(self, point: Values, smooth: Array) -> Array:
        """Its share of the whole, on that grid. Past the end of a shorter axis it is zero."""
        if self.is_whole:
            return np.exp(smooth) if self.observable.positive else smooth
        at = self._covered_nodes
        if stretch := self.baseline.stretch:
            at = np.minimum(stretch.moved(at, stretch.factor(point)), self._nodes[-1])
        values = self._interpolator.evaluate(smooth, at)
        if self.observable.positive:
            values = np.exp(values)
        elif self.whole.positive:  # A rough fit of a power may dip below zero.
            values = values * (values.real > 0)
        values = values * point[self.weight] if self.weight else values
        return np.concatenate([values, np.zeros(self.whole.shape[0] - len(values))])

    def addend_std(self, point: Values, smooth: Array, std: Array) -> Array:
        """The std of the addend, from that of the smooth values."""
        if self.is_whole and not self.observable.positive:
            return std
        return np.abs(self.addend(point, smooth + std) - self.addend(point, smooth))

    def at_own_nodes(self, sizes: Array) -> Array:
        """Slowly varying sizes on the whole observable's grid, interpolated to the part's."""
        if self.is_whole:
            return sizes
        return np.interp(self._nodes, self.whole.axes[0].nodes, sizes)

    @cached_property
    def _guess(self) -> Guess:
        return self.baseline.on_grid(*(axis.values for axis in self.observable.axes))

    @cached_property
    def _has_envelope(self) -> bool:
        return self.baseline.envelope and not self.observable.positive

    @cached_property
    def _places(self) -> list[int]:
        return [self.space.names.index(name) for name in self.parameters]

    @cached_property
    def _nodes(self) -> Array:
        return self.observable.axes[0].values

    @cached_property
    def _covered_nodes(self) -> Array:
        nodes = self.whole.axes[0].values
        return nodes[nodes <= self._nodes[-1]]

    @cached_property
    def _interpolator(self) -> Interpolator:
        return Interpolator(self._nodes)


@dataclass(frozen=True)
class TrainedPart:
    """A part with the model of its residuals.

    Attributes
    ----------
    domain : Ellipsoid or None
        For one that was fitted only near the likelihood's peak: where its inputs may lie.
    interpolation_std : Array or None
        For each axis, on the grid: the std that interpolating adds midway between its nodes.
    levels : tuple of BetweenLevels
        For each parameter that took only a few values in the training points.
    """

    part: Part
    model: Model
    domain: Ellipsoid | None = None
    interpolation_std: Array | None = None
    levels: tuple[BetweenLevels, ...] = ()

    def smooth(self, point: Values) -> Array:
        guess, inputs = self._inputs(point)
        return self.part.smooth(guess, self.model.predict(inputs))

    def std(self, point: Values) -> Array:
        """The std of the smooth values."""
        guess, inputs = self._inputs(point)
        std = self.model.std(inputs)
        for each in self.levels:
            std = np.hypot(std, each.std(np.array(self.part.space.to_unit(point))))
        return self.part.gain(guess) * std.reshape(guess.shape)

    def error_shapes(self, point: Values) -> Array:
        """Independent errors of the smooth values, one a row, that make up some or all of `std`."""
        guess, inputs = self._inputs(point)
        return self.part.gain(guess) * self.model.error_shapes(inputs).reshape(-1, *guess.shape)

    def _inputs(self, point: Values) -> tuple[Array, Array]:
        guess, inputs = self.part.inputs(point)
        if self.domain and self.domain.squared_radius(inputs.real) > 1:
            raise OutsideError(
                f"{self.part.observable.name} is fitted only near the likelihood's peak, and this "
                "point lies further out; work it out from the spectra.",
                "the region near the likelihood's peak",
            )
        return guess, inputs
