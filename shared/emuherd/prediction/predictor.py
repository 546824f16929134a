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
MAX_CORRELATED = 6000
_SCALARS = {float, np.float64}


class Predictor:
    """Predicts one observable. Get one from an `Emulator` by its name, and call it.

    Lengths are in Mpc and masses in solar masses, without h. Nothing is extrapolated.

    Parameters
    ----------
    observable : Observable
        What it predicts: the name, unit and axes.
    space : ParameterSpace
        The trained region, in which it answers.
    parts : sequence of TrainedPart
        The fitted addends of the observable, of which there is mostly one.

    Examples
    --------
    >>> import emuherd
    >>> pk = emuherd.load("mira-titan-linear")["linear_pk"]
    >>> cosmo = dict(omega_m=0.1335, omega_b=0.02258, sigma8=0.8, h=0.71, ns=0.963)
    >>> cosmo |= dict(w0=-1, wa=0, omega_nu=0)
    >>> pk(cosmo, k=[0.01, 0.1, 1.0], z=[0, 1]).shape
    (3, 2)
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
        """The nodes of the stored grid by each axis's name, in the order of a result's axes."""
        return {axis.name: axis.values for axis in self.observable.axes}

    @property
    def unit(self) -> str:
        """The unit of predictions, such as ``'Mpc^3'``; empty if they have none."""
        return self.observable.unit

    def __call__(self, parameters: Values, /, **axes: Any) -> Array:
        """Predict the observable.

        Parameters
        ----------
        parameters : mapping of str to float or array_like
            A value for each varied parameter. Arrays of one length ``n`` make a batch of points.
        **axes : float or array_like
            Values along each axis, in its unit, such as ``k`` in 1/Mpc. A scalar drops its axis
            from the result, and an axis that is left out gives the stored grid.

        Returns
        -------
        numpy.ndarray
            The values in `unit`. The shape is ``(n,)`` for a batch, followed by the shape of each
            axis's values, in the order of `axes`.

        Raises
        ------
        ParameterError
            If a parameter is unknown, missing, not finite, or outside the trained region.
        AxisError
            If an axis is unknown, or a value lies outside its range.

        Examples
        --------
        >>> import emuherd
        >>> pk = emuherd.load("mira-titan-linear")["linear_pk"]
        >>> cosmo = dict(omega_m=0.1335, omega_b=0.02258, sigma8=0.8, h=0.71, ns=0.963)
        >>> cosmo |= dict(w0=-1, wa=0, omega_nu=0)
        >>> print(f"{pk(cosmo, k=0.1, z=0):.3g} {pk.unit}")
        9.39e+03 Mpc^3
        >>> pk(cosmo | {"h": [0.6, 0.7]}, k=[0.01, 0.1, 1.0], z=0.5).shape
        (2, 3)
        """
        return self._at_points(parameters, lambda point: self.value_at(point, axes))

    def std(self, parameters: Values, /, **axes: Any) -> Array:
        """Standard deviation of the emulation error.

        Two of it hold about 95% of the errors. It leaves out the error of the computed results
        themselves, which `Emulator.limits` gives where it is known.

        Parameters
        ----------
        parameters : mapping of str to float or array_like
            A value for each varied parameter. Arrays of one length ``n`` make a batch of points.
        **axes : float or array_like
            Values along each axis, in its unit, such as ``k`` in 1/Mpc. A scalar drops its axis
            from the result, and an axis that is left out gives the stored grid.

        Returns
        -------
        numpy.ndarray
            The one-sigma error, in the unit and shape of the prediction.

        Raises
        ------
        ParameterError
            If a parameter is unknown, missing, not finite, or outside the trained region.
        AxisError
            If an axis is unknown, or a value lies outside its range.

        Examples
        --------
        >>> import emuherd
        >>> pk = emuherd.load("mira-titan-linear")["linear_pk"]
        >>> cosmo = dict(omega_m=0.1335, omega_b=0.02258, sigma8=0.8, h=0.71, ns=0.963)
        >>> cosmo |= dict(w0=-1, wa=0, omega_nu=0)
        >>> bool(pk.std(cosmo, k=0.1, z=0) < 0.001 * pk(cosmo, k=0.1, z=0))
        True
        """
        return self._at_points(parameters, lambda point: self.std_at(point, axes))

    def covariance(self, parameters: Values, /, **axes: Any) -> Array:
        """Covariance of the emulation error, between the values of one prediction.

        Parameters
        ----------
        parameters : mapping of str to float or array_like
            A value for each varied parameter. Arrays of one length ``n`` make a batch of points.
        **axes : float or array_like
            Values along each axis, in its unit, such as ``k`` in 1/Mpc. A scalar drops its axis
            from the result, and an axis that is left out gives the stored grid.

        Returns
        -------
        numpy.ndarray
            Of shape ``(m, m)`` for ``m`` flattened values, or ``(n, m, m)`` for a batch, in the
            square of `unit`. Its diagonal is the square of `std`.

        Raises
        ------
        ParameterError
            If a parameter is unknown, missing, not finite, or outside the trained region.
        AxisError
            If an axis is unknown, a value lies outside its range, or they give over 6,000 values.

        Examples
        --------
        >>> import emuherd
        >>> pk = emuherd.load("mira-titan-linear")["linear_pk"]
        >>> cosmo = dict(omega_m=0.1335, omega_b=0.02258, sigma8=0.8, h=0.71, ns=0.963)
        >>> cosmo |= dict(w0=-1, wa=0, omega_nu=0)
        >>> pk.covariance(cosmo, k=[0.01, 0.1, 1.0], z=[0, 1]).shape
        (6, 6)
        """

        def covariance(point: Point) -> Array:
            std = self.std_at(point, axes).ravel()
            if len(std) > MAX_CORRELATED:
                raise AxisError(
                    f"A covariance is for at most {MAX_CORRELATED} values, and these axes give "
                    f"{len(std)}; ask for fewer."
                )
            return np.outer(std, std) * self.correlation_at(point, axes)

        return self._at_points(parameters, covariance)

    def jacobian(self, parameters: Values, /, **axes: Any) -> dict[str, Array]:
        """Derivative of the prediction by each varied parameter, with the others held fixed.

        Parameters
        ----------
        parameters : mapping of str to float or array_like
            A value for each varied parameter. Arrays of one length ``n`` make a batch of points.
        **axes : float or array_like
            Values along each axis, in its unit, such as ``k`` in 1/Mpc. A scalar drops its axis
            from the result, and an axis that is left out gives the stored grid.

        Returns
        -------
        dict of str to numpy.ndarray
            For each parameter, an array in the shape of the prediction. It is exact to rounding.

        Raises
        ------
        ParameterError
            If a parameter is unknown, missing, not finite, or outside the trained region.
        AxisError
            If an axis is unknown, or a value lies outside its range.

        Examples
        --------
        Linear power goes as the square of ``sigma8``:

        >>> import emuherd
        >>> pk = emuherd.load("mira-titan-linear")["linear_pk"]
        >>> cosmo = dict(omega_m=0.1335, omega_b=0.02258, sigma8=0.8, h=0.71, ns=0.963)
        >>> cosmo |= dict(w0=-1, wa=0, omega_nu=0)
        >>> slope = pk.jacobian(cosmo, k=0.1, z=0)["sigma8"]
        >>> print(f"{slope * cosmo['sigma8'] / pk(cosmo, k=0.1, z=0):.2f}")
        2.00
        """
        return {
            name: self._at_points(parameters, partial(self.derivative_at, axes=axes, name=name))
            for name in self.space.varied
        }

    def __reduce__(self) -> tuple[type["Predictor"], tuple[Any, ...]]:
        """Pickle without the caches, so that a sampler can send it to a pool of processes."""
        return Predictor, (self.observable, self.space, self.parts)

    def __repr__(self) -> str:
        ranges = (f"{a.label} {a.nodes[0]:g} to {a.nodes[-1]:g}" for a in self.observable.axes)
        return f"<{'; '.join([self.observable.label, *ranges])}>"

    def _repr_html_(self) -> str:
        return predictor_html(self.space, self.observable)

    # These take a point that has been checked. A view in other units overrides them.

    def on_grid(self, point: Values) -> Array:
        """The values on the stored grid, as logarithms if the observable is positive."""
        if self._whole:
            return self._whole.smooth(point)
        total = sum(each.part.addend(point, each.smooth(point)) for each in self.parts)
        return np.log(total) if self.observable.positive else np.asarray(total)

    def value_at(self, point: Values, axes: Values) -> Array:
        on_grid = self._latest_on_grid(point)
        values = self._grid.read(on_grid, axes) if axes else on_grid
        return np.exp(values) if self.observable.positive else values.copy()

    def std_at(self, point: Point, axes: Values) -> Array:
        std = self._smooth_std(point, axes)
        return std * self.value_at(point, axes) if self.observable.positive else std

    def correlation_at(self, point: Point, axes: Values) -> Array:
        total = self._smooth_std(point, axes).ravel() ** 2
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

    def _smooth_std(self, point: Point, axes: Values) -> Array:
        std: Array = np.abs(self._grid.read(self._std_on_grid(point), axes))
        if axes and self._whole and self._whole.interpolation_std is not None:
            smooth, shares = self._latest_on_grid(point), self._grid.off_nodes(axes)
            for place, (typical, share) in enumerate(
                zip(self._whole.interpolation_std, shares, strict=True)
            ):
                if share.any():  # This point's curve may bend more than the training points' did.
                    errors = np.maximum(typical, self._midpoint_errors[place](smooth, place))
                    std = np.hypot(std, share * self._grid.read(errors, axes))
        return std

    @cached_property
    def _midpoint_errors(self) -> list[MidpointErrors]:
        return [MidpointErrors(axis.position(axis.values)) for axis in self.observable.axes]

    def _std_on_grid(self, point: Point) -> Array:
        """The std of what `on_grid` gives."""
        if self._whole and self.observable.positive:
            return self._whole.std(point)
        stds = (p.part.addend_std(point, p.smooth(point), p.std(point)) for p in self.parts)
        std = np.sqrt(sum(each**2 for each in stds))
        return std / self.value_at(point, {}) if self.observable.positive else std

    def _at_points(self, parameters: Values, predict: Callable[[Point], Array]) -> Array:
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
