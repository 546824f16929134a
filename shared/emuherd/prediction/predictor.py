"""Predictions of one observable: values, error bars and derivatives."""

import math
import operator
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np

from emuherd.arrays import Array, Values
from emuherd.errors import AxisError
from emuherd.interpolation import MidpointErrors
from emuherd.numerics.formulas import root_of
from emuherd.numerics.points import Points
from emuherd.observables import Observable
from emuherd.parameters import ParameterSpace
from emuherd.physics.names import FEEDBACK
from emuherd.prediction import evaluation
from emuherd.prediction.correlation import correlation
from emuherd.prediction.feedback import FeedbackResponse
from emuherd.prediction.grid import Grid, Selection, Window, as_asked, interpolate
from emuherd.prediction.notebook import predictor_html
from emuherd.prediction.parameter_reader import ParameterReader
from emuherd.prediction.parts import TrainedPart

MAX_CORRELATED = 6000
#: A smaller grid is worked out whole, however little of it is asked for.
_LEAST_WINDOWED = 200
#: Windows of a long axis end at one of so many places, so that few need to be prepared.
_WINDOW_ENDS = 48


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
        self._grid = Grid(observable.axes, space.names)
        #: An `Emulator` gives all its predictors one.
        self.reader = ParameterReader(space, {}, camb_names=False)
        #: An `Emulator` with a feedback ratio sets it, for what feedback would change.
        self.feedback: FeedbackResponse | None = None
        self._window_step = -(-observable.shape[-1] // _WINDOW_ENDS) if observable.axes else 0
        self._window_step *= math.prod(observable.shape) >= _LEAST_WINDOWED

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
            A value for each varied parameter, under its own name or CAMB's. Arrays of one length
            ``n`` make a batch of points. Any value may be JAX's.
        **axes : float or array_like
            Values along each axis, in its unit, such as ``k`` in 1/Mpc. A scalar drops its axis
            from the result, and an axis that is left out gives the stored grid.

        Returns
        -------
        numpy.ndarray
            The values in `unit`. The shape is ``(n,)`` for a batch, followed by the shape of each
            axis's values, in the order of `axes`. For JAX's values it is JAX's array, which is
            NaN where a traced value lies outside its range.

        Raises
        ------
        ParameterError
            If a parameter is unknown, missing, not finite, or outside the trained region.
        AxisError
            If an axis is unknown, or a value lies outside its range.
        ValueError
            If a value is JAX's, and JAX is in single precision.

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
        return evaluation.evaluate(self.reader, self.value_at, parameters, axes)

    def std(self, parameters: Values, /, **axes: Any) -> Array:
        """Standard deviation of the emulation error.

        Two of it hold about 95% of the errors. It leaves out the error of the computed results
        themselves, which `Emulator.limits` gives where it is known.

        Parameters
        ----------
        parameters : mapping of str to float or array_like
            A value for each varied parameter, under its own name or CAMB's. Arrays of one length
            ``n`` make a batch of points. Any value may be JAX's.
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
        ValueError
            If a value is JAX's, and JAX is in single precision.

        Examples
        --------
        >>> import emuherd
        >>> pk = emuherd.load("mira-titan-linear")["linear_pk"]
        >>> cosmo = dict(omega_m=0.1335, omega_b=0.02258, sigma8=0.8, h=0.71, ns=0.963)
        >>> cosmo |= dict(w0=-1, wa=0, omega_nu=0)
        >>> bool(pk.std(cosmo, k=0.1, z=0) < 0.001 * pk(cosmo, k=0.1, z=0))
        True
        """
        return evaluation.evaluate(self.reader, self.std_at, parameters, axes)

    def covariance(self, parameters: Values, /, **axes: Any) -> Array:
        """Covariance of the emulation error, between the values of one prediction.

        Parameters
        ----------
        parameters : mapping of str to float or array_like
            A value for each varied parameter, under its own name or CAMB's. Arrays of one length
            ``n`` make a batch of points. Any value may be JAX's.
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
        return evaluation.evaluate(self.reader, self.covariance_at, parameters, axes, chunk=1)

    def jacobian(self, parameters: Values, /, **axes: Any) -> dict[str, Array]:
        """Derivative of the prediction by each varied parameter, with the others held fixed.

        Parameters
        ----------
        parameters : mapping of str to float or array_like
            A value for each varied parameter, under its own name or CAMB's. Arrays of one length
            ``n`` make a batch of points. Any value may be JAX's.
        **axes : float or array_like
            Values along each axis, in its unit, such as ``k`` in 1/Mpc. A scalar drops its axis
            from the result, and an axis that is left out gives the stored grid.

        Returns
        -------
        dict of str to numpy.ndarray
            For each name that was given for a varied parameter, an array in the shape of the
            prediction. It is exact to rounding.

        Raises
        ------
        ParameterError
            If a parameter is unknown, missing, not finite, or outside the trained region.
        AxisError
            If an axis is unknown, or a value lies outside its range.
        ValueError
            If a value is JAX's, and JAX is in single precision.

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
        return evaluation.differentiate(self.reader, self.value_at, parameters, axes)

    def contains(self, parameters: Values, /) -> Any:
        """Whether points may be asked of this predictor.

        It is `Emulator.contains`, but for ``loglike``, which answers only near its peak.

        Parameters
        ----------
        parameters : mapping of str to float or array_like
            A value for each varied parameter, under its own name or CAMB's. Arrays of one length
            ``n`` make a batch of points. Any value may be JAX's.

        Returns
        -------
        bool or numpy.ndarray of bool
            For a batch, of shape ``(n,)``.

        Raises
        ------
        ParameterError
            If a parameter is unknown or missing.

        Examples
        --------
        >>> import emuherd
        >>> planck = emuherd.load("planck")
        >>> cosmo = dict(ombh2=0.02237, omch2=0.12, theta_MC_100=1.04092, logA=3.044, ns=0.9649)
        >>> planck["loglike"].contains(cosmo | {"tau": [0.054, 0.12]})
        array([ True, False])
        """
        return evaluation.contains(self.reader, parameters, [p.in_domain for p in self.parts])

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the caches, so that a sampler can send it to a pool of processes."""
        return Predictor, (self.observable, self.space, self.parts), self._attached

    @property
    def _attached(self) -> dict[str, Any]:
        """What its `Emulator` has set."""
        return {"reader": self.reader, "feedback": self.feedback}

    def __repr__(self) -> str:
        ranges = (f"{a.label} {a.nodes[0]:g} to {a.nodes[-1]:g}" for a in self.observable.axes)
        return f"<{'; '.join([self.observable.label, *ranges])}>"

    def _repr_html_(self) -> str:
        return predictor_html(self.space, self.observable)

    # The rest are formulas, at points that have been checked. Views override some of them.

    def on_grid(self, points: Points, window: Window | None = None) -> Array:
        """The values in a window of the grid's last axis; logarithms if they are positive."""
        if not self._whole:
            total = self._sum_of_parts(points, window)
            return points.xp.log(total) if self.observable.positive else total
        return self._unflattened(self._whole.smooth(points, window))

    def value_at(self, points: Points, axes: Values) -> Array:
        if not (axes or self.observable.axes):
            return self._from_smooth(points, self.on_grid(points)[()])
        selections = self._grid.select(axes)
        last = selections[-1]
        if len(selections) == len(last.shape) == 1 and last.weights is None:
            # A run of nodes, such as multipoles, needs no interpolation, and a sum no logarithm.
            if not self._whole:
                return self._sum_of_parts(points, last.window)
            if last.shape[0] > self._window_step > 0:
                return self._from_smooth(points, self.on_grid(points, last.window))
        window, grid = self._shared_grid(points, self._window_for(selections))
        values = as_asked(interpolate(grid, selections, window[0] if window else 0), selections)
        # The grid of a single point is kept, so the caller must get a copy.
        return self._from_smooth(
            points, values if points.batch or self.observable.positive else +values
        )

    def _from_smooth(self, points: Points, values: Array) -> Array:
        return points.xp.exp(values) if self.observable.positive else values

    def std_at(self, points: Points, axes: Values) -> Array:
        selections = self._grid.select(axes)
        std = as_asked(self._smooth_std(points, selections), selections)
        return std * self.value_at(points, axes) if self.observable.positive else std[()]

    def covariance_at(self, point: Points, axes: Values) -> Array:
        std = self.std_at(point, axes).reshape(-1)
        if len(std) > MAX_CORRELATED:
            raise AxisError(
                f"A covariance is for at most {MAX_CORRELATED} values, and these axes give "
                f"{len(std)}; ask for fewer."
            )
        return std[:, None] * std * self.correlation_at(point, axes)

    def correlation_at(self, point: Points, axes: Values) -> Array:
        selections = self._grid.select(axes)
        total = self._smooth_std(point, selections).reshape(-1) ** 2
        modes = np.zeros((0, len(total)))
        if self._whole and len(shapes := self._whole.error_shapes(point)):
            modes = interpolate(self._unflattened(shapes), selections).reshape(len(shapes), -1)
        rest = point.xp.maximum(total - (modes**2).sum(axis=0), 0)
        places = zip(self.observable.axes, (selection.at for selection in selections), strict=True)
        return correlation(modes, rest, list(places))

    def _window_for(self, selections: Sequence[Selection]) -> Window | None:
        if not (step := self._window_step):
            return None
        (start, stop), count = selections[-1].window, self.observable.shape[-1]
        window = start // step * step, min(-(-stop // step) * step, count)
        return None if window == (0, count) else window

    def _shared_grid(self, points: Points, window: Window | None) -> tuple[Window | None, Array]:
        """A likelihood asks for many redshifts at one point. The second gets the whole grid."""
        if points.batch:
            return window, self._with_feedback(points, window)
        known = points.shared.get(self)
        if known is None or known[0] not in (window, None):
            window = None if known else window
            known = points.shared[self] = window, self._with_feedback(points, window)
        return known

    def _with_feedback(self, points: Points, window: Window | None) -> Array:
        if self.feedback and FEEDBACK in points:
            return self.feedback(points, window) + self.on_grid(points, window)
        return self.on_grid(points, window)

    def _unflattened(self, values: Array) -> Array:
        shape = self.observable.shape
        if len(shape) == 1:
            return values
        return values.reshape((*values.shape[:-1], *shape[:-1], -1)) if shape else values[..., 0]

    def _sum_of_parts(self, points: Points, window: Window | None) -> Array:
        first, *others = self.parts
        total = first.part.addend(points, first.smooth(points), window)
        for other in others:
            if not (other.part.weight and _absent(points[other.part.weight])):
                total += other.part.addend(points, other.smooth(points), window)
        return total

    def _smooth_std(self, points: Points, selections: Sequence[Selection]) -> Array:
        on_grid = self._std_on_grid(points)
        if self.feedback and FEEDBACK in points:
            on_grid = root_of(on_grid**2 + self.feedback.std(points) ** 2)
        std = abs(interpolate(on_grid, selections))
        typical = self._whole.interpolation_std if self._whole else None
        if typical is None or all(selection.weights is None for selection in selections):
            return std
        smooth, variance = self._shared_grid(points, None)[1], std**2
        for place, share in enumerate(self._grid.off_nodes(selections)):
            if selections[place].weights is not None:
                # This point's curve may bend more than the training points' did.
                own = self._midpoint_errors[place](smooth, place - len(selections))
                errors = points.xp.maximum(typical[place], own)
                variance += (share * interpolate(errors, selections)) ** 2
        return root_of(variance)

    @cached_property
    def _midpoint_errors(self) -> list[MidpointErrors]:
        return [MidpointErrors(axis.position(axis.values)) for axis in self.observable.axes]

    def _std_on_grid(self, points: Points) -> Array:
        """The std of what `on_grid` gives."""
        if self._whole:
            return self._unflattened(self._whole.std(points))
        stds = (p.part.addend_std(points, p.smooth(points), p.std(points)) for p in self.parts)
        std = root_of(reduce(operator.add, (std**2 for std in stds)))
        return std / self._sum_of_parts(points, None) if self.observable.positive else std


def _absent(weight: Any) -> bool:
    """Whether a part's weight is a plain zero, with no derivative to carry."""
    return isinstance(weight, float) and not weight
