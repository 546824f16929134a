"""Predictions of one observable: values, error bars and derivatives."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from emuherd.arrays import Array, Values
from emuherd.errors import AxisError, ParameterError
from emuherd.interpolation import MidpointErrors
from emuherd.observables import Observable
from emuherd.parameters import ParameterSpace, Point
from emuherd.prediction.correlation import correlation
from emuherd.prediction.grid import Grid
from emuherd.prediction.notebook import predictor_html
from emuherd.prediction.parts import TrainedPart

#: f(x + ih) = f(x) + i h f'(x) to rounding, with no difference taken.
_COMPLEX_STEP = 1e-30
MOST_CORRELATED = 6000
_SCALARS = {float, np.float64}


class Predictor:
    """Call it with parameters and axis values: `pk(cosmo, k=k, z=0.5)`.

    An axis left out gives the stored grid, and a scalar value drops its axis. Arrays as parameter
    values give a batch along a leading axis. Lengths are in Mpc and masses in solar masses, without
    h. Anything outside the trained region raises a ValueError that names it.
    """

    def __init__(
        self, observable: Observable, space: ParameterSpace, parts: Sequence[TrainedPart]
    ) -> None:
        self.observable = observable
        self.space = space
        self.parts = parts
        #: A lone part on the observable's own grid is interpolated as it was fitted.
        self._whole = parts[0] if len(parts) == 1 and parts[0].part.is_whole else None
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
        return self._each(parameters, lambda point: self.value_at(point, axes))

    def std(self, parameters: Values, /, **axes: Any) -> Array:
        """The one-sigma error of emulating the job, in the prediction's unit and shape.

        It leaves out the job's own error, which `Emulator.limits` gives where it is known.
        """
        return self._each(parameters, lambda point: self.std_at(point, axes))

    def covariance(self, parameters: Values, /, **axes: Any) -> Array:
        """Of that error, between the flattened values. Its diagonal is `std` squared."""

        def covariance(point: Point) -> Array:
            std = self.std_at(point, axes).ravel()
            if len(std) > MOST_CORRELATED:
                raise AxisError(
                    f"A covariance is for at most {MOST_CORRELATED} values, and these axes give "
                    f"{len(std)}; ask for fewer."
                )
            return np.outer(std, std) * self.correlation_at(point, axes)

        return self._each(parameters, covariance)

    def jacobian(self, parameters: Values, /, **axes: Any) -> dict[str, Array]:
        """The derivative by each varied parameter, with the others held."""
        return {
            name: self._each(parameters, partial(self.derivative_at, axes=axes, name=name))
            for name in self.space.varied
        }

    def __reduce__(self) -> tuple[type["Predictor"], tuple[Any, ...]]:
        """So that a sampler can hand it to a pool of processes."""
        return Predictor, (self.observable, self.space, self.parts)

    def __repr__(self) -> str:
        ranges = (f"{a.label} {a.nodes[0]:g} to {a.nodes[-1]:g}" for a in self.observable.axes)
        return f"<{'; '.join([self.observable.label, *ranges])}>"

    def _repr_html_(self) -> str:
        return predictor_html(self.space, self.observable)

    # These take a point that has been checked. A view in other units overrides them.

    def on_grid(self, point: Values) -> Array:
        """Logarithms, if it is positive."""
        if self._whole:
            return self._whole.smooth(point)
        total = sum(each.part.addend(point, each.smooth(point)) for each in self.parts)
        return np.log(total) if self.observable.positive else np.asarray(total)

    def value_at(self, point: Values, axes: Values) -> Array:
        on_grid = self._latest_on_grid(point)
        values = self._grid.read(on_grid, axes) if axes else on_grid
        return np.exp(values) if self.observable.positive else values.copy()

    def std_at(self, point: Point, axes: Values) -> Array:
        spread = self._spread(point, axes)
        return spread * self.value_at(point, axes) if self.observable.positive else spread

    def correlation_at(self, point: Point, axes: Values) -> Array:
        total = self._spread(point, axes).ravel() ** 2
        shapes = (
            self._whole.error_shapes(point)
            if self._whole
            else np.zeros((0, *self.observable.shape))
        )
        modes = self._grid.read(shapes, axes).reshape(len(shapes), len(total))
        places = [
            (axis, axis.values if axes.get(axis.name) is None else np.asarray(axes[axis.name]))
            for axis in self.observable.axes
        ]
        return correlation(modes, np.maximum(total - (modes**2).sum(axis=0), 0), places)

    def derivative_at(self, point: Point, axes: Values, name: str) -> Array:
        stepped = {**point, name: point[name] + 1j * _COMPLEX_STEP}
        return self.value_at(stepped, axes).imag / _COMPLEX_STEP

    def _latest_on_grid(self, point: Values) -> Array:
        last_point, on_grid = self._last
        if point != last_point:
            self._last = _, on_grid = point, self.on_grid(point)
        return on_grid

    def _spread(self, point: Point, axes: Values) -> Array:
        spread: Array = np.abs(self._grid.read(self._std_on_grid(point), axes))
        if axes and self._whole and self._whole.between is not None:
            smooth, shares = self._latest_on_grid(point), self._grid.off_nodes(axes)
            for place, (typical, share) in enumerate(zip(self._whole.between, shares, strict=True)):
                if share.any():  # This point's curve may bend more than the training points' did.
                    errors = np.maximum(typical, self._midpoint_errors[place](smooth, place))
                    spread = np.hypot(spread, share * self._grid.read(errors, axes))
        return spread

    @cached_property
    def _midpoint_errors(self) -> list[MidpointErrors]:
        return [MidpointErrors(axis.position(axis.values)) for axis in self.observable.axes]

    def _std_on_grid(self, point: Point) -> Array:
        """Of what `on_grid` gives."""
        if self._whole and self.observable.positive:
            return self._whole.std(point)
        spreads = (p.part.addend_std(point, p.smooth(point), p.std(point)) for p in self.parts)
        std = np.sqrt(sum(each**2 for each in spreads))
        return std / self.value_at(point, {}) if self.observable.positive else std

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
