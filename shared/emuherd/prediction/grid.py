"""Read an observable's stored grid at the axis values that a user asks for."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from emuherd.arrays import Array, Values
from emuherd.errors import AxisError
from emuherd.interpolation import Interpolator
from emuherd.numerics.formulas import constant, namespace, sum_along, take
from emuherd.observables import Axis
from emuherd.physics.names import FEEDBACK

#: A stretch of an axis's nodes: the index of its first, and that after its last.
Window = tuple[int, int]
#: An end that went through exp and log may land this far outside, relative to its size.
_EDGE = 1e-12
#: Samplers ask for the same axis values again and again. Longer requests aren't kept.
_LONGEST_KEPT = 16_384


class MovingValues(NamedTuple):
    """Values of an axis that follow from the parameters, as k does in h units."""

    flat: Array  # (values,), or (points, values) for a batch.
    shape: tuple[int, ...]


class Selection(NamedTuple):
    """How to read one axis at some values."""

    #: The nodes that count, and the shape that the values were given in.
    window: Window
    shape: tuple[int, ...]
    at: Array  # Flat, as in `MovingValues`.
    #: None where the values are just the window's nodes.
    weights: Array | None = None
    #: Which of the window's nodes each weight is for. None where one value takes them all.
    stencils: Array | None = None


class Grid:
    """Interpolates values on an observable's nodes."""

    def __init__(self, axes: Sequence[Axis], parameters: Sequence[str] = ()) -> None:
        self._readers = {axis.name: _AxisReader(axis) for axis in axes}
        self._parameters = (*parameters, FEEDBACK)

    def select(self, requested: Values) -> list[Selection]:
        """For each axis. Raises AxisError for a bad value, but gives NaN for a traced one."""
        for name in requested:
            if name not in self._readers:
                known = ", ".join(self._readers) or "none"
                hint = " Give it among the parameters." if name in self._parameters else ""
                raise AxisError(
                    f"'{name}' is not an axis of this observable; its axes: {known}.{hint}"
                )
        return [reader.select(requested.get(name)) for name, reader in self._readers.items()]

    def read(self, values: Array, requested: Values) -> Array:
        """Interpolate the trailing axes of `values`. A scalar request drops its axis."""
        selections = self.select(requested)
        return as_asked(interpolate(values, selections), selections)

    def off_nodes(self, selections: Sequence[Selection]) -> list[Array]:
        """For each axis, to broadcast against what `interpolate` gives: 0 at nodes, 1 midway."""
        shares = []
        for place, (reader, selection) in enumerate(
            zip(self._readers.values(), selections, strict=True)
        ):
            along = reader.linear.locate(selection.at)[1]
            shape = (*along.shape[:-1], *(1,) * place, -1, *(1,) * (len(selections) - place - 1))
            shares.append((4 * along * (1 - along)).reshape(*shape))
        return shares


def interpolate(values: Array, selections: Sequence[Selection], first: int = 0) -> Array:
    """Interpolate the trailing axes, each to a flat one. The last begins at the node `first`."""
    if selections:
        values = _along_last_axis(values, selections[-1], first)
    for axis, selection in enumerate(selections[:-1], -len(selections)):
        values = _along_last_axis(values.swapaxes(axis, -1), selection, 0).swapaxes(axis, -1)
    return values


def _along_last_axis(values: Array, selection: Selection, first: int) -> Array:
    (start, stop), weights, stencils = selection.window, selection.weights, selection.stencils
    values = values[..., start - first : stop - first]
    if weights is None:  # The nodes themselves.
        return values
    if stencils is None:  # One value between them.
        rows = values.reshape(-1, stop - start) if values.ndim > 2 else values
        return rows.dot(weights).reshape(*values.shape[:-1], 1)
    if stencils.ndim == 2:  # The same values for every point.
        return sum_along(take(values, stencils) * weights, -2)
    # Each point of a batch has values of its own.
    shape = (values.shape[0], *(1,) * (values.ndim - 2), len(stencils), -1)
    stencils, weights = (array.swapaxes(0, 1).reshape(*shape) for array in (stencils, weights))
    return sum_along(np.take_along_axis(values[..., None, :], stencils, -1) * weights, -2)


def as_asked(values: Array, selections: Sequence[Selection]) -> Array:
    """What `interpolate` gave, with each axis in the shape of its values. A scalar drops it."""
    shape = values.shape[: values.ndim - len(selections)]
    for selection in selections:
        shape += selection.shape
    return values if shape == values.shape else values.reshape(shape)


def as_axis_values(name: str, requested: Any) -> Array:
    """An array of floats. Raises AxisError if the values are no numbers."""
    try:
        return np.asarray(requested, dtype=float)
    except (TypeError, ValueError):
        raise AxisError(f"{name} must be a number or an array of numbers.") from None


class _AxisReader:
    def __init__(self, axis: Axis) -> None:
        self._axis, self._nodes = axis, axis.values
        self._places = {node: place for place, node in enumerate(axis.nodes)}
        self._whole = Selection((0, len(self._nodes)), self._nodes.shape, self._nodes)
        self._latest: tuple[object, Selection] = None, self._whole

    @cached_property
    def linear(self) -> Interpolator:
        return Interpolator(self._nodes, width=2)

    @cached_property
    def _interpolator(self) -> Interpolator:
        return Interpolator(self._axis.position(self._nodes))

    def select(self, requested: Any) -> Selection:
        if requested is None:
            return self._whole
        if (
            isinstance(requested, float | int)
            and self._axis.nodes[0] <= requested <= self._axis.nodes[-1]
        ):
            return self._select_one(float(requested))
        if type(requested) is not np.ndarray:
            if isinstance(requested, MovingValues):
                return Selection(
                    self._whole.window,
                    requested.shape,
                    requested.flat,
                    *self._weights(requested.flat),
                )
            if namespace(requested) is not np:
                return self.select(MovingValues(requested.reshape(-1), requested.shape))
            requested = as_axis_values(self._axis.name, requested)
        if requested.size > _LONGEST_KEPT or requested.dtype == object:
            return self.select_many(as_axis_values(self._axis.name, requested))
        key, (known, selection) = (
            (requested.dtype, requested.shape, requested.tobytes()),
            self._latest,
        )
        if key != known:  # Comparing the bytes is quicker than hashing them.
            self._latest = key, (selection := _kept_selection(self, *key))
        return selection

    def select_many(self, values: Array) -> Selection:
        flat = values.ravel()
        if not values.ndim and self._nodes[0] <= values <= self._nodes[-1]:
            return self._select_one(float(values))
        start = self._places.get(flat.item(0), 0) if len(flat) else 0
        if len(flat) and np.array_equal(self._nodes[start : start + len(flat)], flat):
            return Selection((start, start + len(flat)), values.shape, flat)
        weights, stencils = self._weights(flat)
        start, stop = (int(stencils.min()), int(stencils.max()) + 1) if len(flat) else (0, 1)
        return Selection((start, stop), values.shape, flat, weights, stencils - start)

    def _select_one(self, value: float) -> Selection:
        if (place := self._places.get(value)) is not None:
            return Selection((place, place + 1), (), self._nodes[place : place + 1])
        position = _POSITIONS[self._axis.scale](value)
        start, weights = self._interpolator.weights_at(position)
        return Selection((start, start + len(weights)), (), np.array([value]), weights[:, None])

    def _weights(self, values: Array) -> tuple[Array, Array]:
        axis, plain = self._axis, constant(values)
        low, high = axis.nodes[0], axis.nodes[-1]
        inside = (plain >= low - _EDGE * abs(low)) & (plain <= high + _EDGE * abs(high))
        xp = namespace(values)
        if xp is np and not inside.all():
            raise AxisError(
                f"{axis.name} = {plain[~inside][0]:.10g} is outside its range, "
                f"{low:.10g} to {high:.10g} {axis.unit}".rstrip()
                + "."
            )
        stencils, weights = self._interpolator.weights(axis.position(values))
        return weights if xp is np else weights * xp.where(inside, 1, np.nan), stencils


_POSITIONS: dict[str, Any] = {"linear": float, "log": math.log, "log1p": math.log1p}


@lru_cache(maxsize=32)
def _kept_selection(
    reader: _AxisReader, dtype: Any, shape: tuple[int, ...], data: bytes
) -> Selection:
    values = np.frombuffer(data, dtype).reshape(shape)
    return reader.select_many(as_axis_values(reader._axis.name, values))
