"""Predictions of one observable: values, error bars and derivatives."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from emuherd.arrays import Array, Values
from emuherd.errors import ParameterError
from emuherd.grid import Grid
from emuherd.observables import Observable
from emuherd.parameters import ParameterSpace, Point
from emuherd.parts import Part

#: f(x + ih) = f(x) + i h f'(x) to rounding, with no difference taken.
_COMPLEX_STEP = 1e-30
_SCALARS = {float, np.float64}


class Predictor:
    """Call it with parameters and axis values: `pk(cosmo, k=k, z=0.5)`.

    An axis left out gives the stored grid, and a scalar value drops its axis. Arrays as parameter
    values give a batch along a leading axis. Lengths are in Mpc and masses in solar masses, without
    h. Anything outside the trained region raises a ValueError that names it.
    """

    def __init__(
        self, observable: Observable, space: ParameterSpace, parts: Sequence[Part]
    ) -> None:
        self.observable = observable
        self.space = space
        self.parts = parts
        #: A lone part on the observable's own grid is interpolated as it was fitted.
        self._whole = parts[0] if len(parts) == 1 and parts[0].form.is_whole else None
        self._grid = Grid(observable.axes)
        # A likelihood asks for many redshifts, and for `std`, at one point.
        self._last: tuple[Values, Array] = {}, np.zeros(0)

    @property
    def axes(self) -> dict[str, Array]:
        """The stored grid, in the order of the result's axes."""
        return {axis.name: axis.values for axis in self.observable.axes}

    @property
    def unit(self) -> str:
        return self.observable.unit

    def __call__(self, parameters: Values, /, **axes: Any) -> Array:
        return self._each(parameters, lambda point: self._value(point, axes))

    def std(self, parameters: Values, /, **axes: Any) -> Array:
        """The one-sigma error of emulating the job, in the prediction's unit and shape.

        It leaves out the job's own error. For P(k), CAMB at its default accuracy differs from CAMB
        at raised accuracy by 0.05% rms and up to 0.16%. docs/cmb-method.md has the CMB's.
        """

        def std(point: Point) -> Array:
            if self._whole and self.observable.positive:
                on_grid = self._whole.std(point)
            else:
                spreads = (
                    part.form.spread(point, part.smooth(point), part.std(point))
                    for part in self.parts
                )
                on_grid = np.sqrt(sum(each**2 for each in spreads))
                on_grid = on_grid / self._value(point, {}) if self.observable.positive else on_grid
            spread: Array = np.abs(self._grid.read(on_grid, axes))
            return spread * self._value(point, axes) if self.observable.positive else spread

        return self._each(parameters, std)

    def jacobian(self, parameters: Values, /, **axes: Any) -> dict[str, Array]:
        """The derivative by each varied parameter, with the others held."""

        def derivative(name: str) -> Array:
            def stepped(point: Point) -> Array:
                value = self._value({**point, name: point[name] + 1j * _COMPLEX_STEP}, axes)
                return value.imag / _COMPLEX_STEP

            return self._each(parameters, stepped)

        return {name: derivative(name) for name in self.space.varied}

    def __reduce__(self) -> tuple[type["Predictor"], tuple[Any, ...]]:
        """So that a sampler can hand it to a pool of processes."""
        return Predictor, (self.observable, self.space, self.parts)

    def __repr__(self) -> str:
        ranges = (f"{a.label} {a.nodes[0]:g} to {a.nodes[-1]:g}" for a in self.observable.axes)
        return f"<{'; '.join([self.observable.label, *ranges])}>"

    def _value(self, point: Values, axes: Values) -> Array:
        last_point, on_grid = self._last
        if point != last_point:
            if self._whole:
                on_grid = self._whole.smooth(point)
            else:
                total = sum(part.form.addend(point, part.smooth(point)) for part in self.parts)
                on_grid = np.log(total) if self.observable.positive else np.asarray(total)
            self._last = point, on_grid
        values = self._grid.read(on_grid, axes) if axes else on_grid
        return np.exp(values) if self.observable.positive else values.copy()

    def _each(self, parameters: Values, predict: Callable[[Point], Array]) -> Array:
        if not hasattr(parameters, "keys"):  # A pandas row or table will do too.
            raise ParameterError(
                f"Give the parameters as a mapping from {', '.join(self.space.varied)} to numbers, "
                "or to arrays for a batch."
            )
        if isinstance(parameters, dict) and _SCALARS.issuperset(map(type, parameters.values())):
            return predict(self.space.check(parameters))
        parameters = dict(parameters)
        arrays = {name: value for name, value in parameters.items() if np.ndim(value)}
        if not arrays:
            return predict(self.space.check(parameters))
        self.space.check_names(parameters)
        shapes = {np.shape(value) for value in arrays.values()}
        shape = shapes.pop()
        if shapes or len(shape) != 1 or not shape[0]:
            found = ", ".join(f"{name} {np.shape(value)}" for name, value in arrays.items())
            raise ParameterError(f"A batch needs flat, filled arrays of one length; got {found}.")
        points = []
        for index, row in enumerate(zip(*arrays.values(), strict=True)):
            try:
                points.append(self.space.check(parameters | dict(zip(arrays, row, strict=True))))
            except ParameterError as error:
                raise ParameterError(f"At index {index} of the batch, {error}") from None
        return np.array([predict(point) for point in points])
