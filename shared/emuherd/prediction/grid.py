"""Read an observable's stored grid at the axis values that a user asks for."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from emuherd.arrays import Array
from emuherd.errors import AxisError
from emuherd.interpolation import Interpolator
from emuherd.observables import Axis

#: An end that went through exp and log may land this far outside, relative to its size.
_EDGE = 1e-12
#: Samplers ask for the same axis values again and again. Longer requests aren't kept.
_LONGEST_KEPT = 4096


class Grid:
    """Interpolates values on an observable's nodes."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        self._readers = {axis.name: _AxisReader(axis) for axis in axes}

    def read(self, values: Array, requested: Mapping[str, Any]) -> Array:
        """Interpolate the trailing axes of `values`. A scalar request drops its axis."""
        for name in requested:
            if name not in self._readers:
                known = ", ".join(self._readers) or "none"
                raise AxisError(f"'{name}' is not an axis of this observable; its axes: {known}.")
        behind = 0  # Axes after the one in hand, as they stand.
        for name, reader in reversed(self._readers.items()):
            if requested.get(name) is None:
                behind += 1
                continue
            if run := reader.run(requested[name]):
                index: Any = (..., run, *(slice(None),) * behind)
                values = values[index]
                behind += 1
                continue
            stencils, weights = reader.weights(requested[name])
            if behind:
                place = values.ndim - 1 - behind
                around = values.take(stencils, axis=place)
                weights = weights.reshape(weights.shape + (1,) * behind)
                values = (around * weights).sum(axis=-1 - behind)
            elif stencils.ndim == 1:
                values = values[..., stencils[0] : stencils[-1] + 1] @ weights
            else:
                # vecdot conjugates its first argument, which would reverse a complex step.
                values = np.vecdot(weights.conj(), values.take(stencils, axis=-1))
            behind += stencils.ndim - 1
        return values

    def off_nodes(self, requested: Mapping[str, Any]) -> list[Array]:
        """For each axis, in a shape that suits `read`: 0 at its nodes, and 1 midway between."""
        shares = [reader.off_nodes(requested.get(name)) for name, reader in self._readers.items()]
        behind = [sum(each.ndim for each in shares[place + 1 :]) for place in range(len(shares))]
        return [s.reshape(s.shape + (1,) * count) for s, count in zip(shares, behind, strict=True)]


class _AxisReader:
    def __init__(self, axis: Axis) -> None:
        self._axis = axis
        self._places = {node: place for place, node in enumerate(axis.nodes)}
        self._nodes = axis.values
        self._last: tuple[object, slice | None] = None, None

    @cached_property
    def _interpolator(self) -> Interpolator:
        return Interpolator(self._axis.position(self._nodes))

    def run(self, requested: Any) -> slice | None:
        """The slice of the nodes that the request is, as multipoles mostly are; or None."""
        if not isinstance(requested, np.ndarray) or requested.ndim != 1 or not len(requested):
            return None
        key, (known, run) = (requested.dtype, requested.tobytes()), self._last
        if key == known:
            return run
        start = self._places.get(requested.item(0), 0)
        run = slice(start, start + len(requested))
        run = run if np.array_equal(self._nodes[run], requested) else None
        self._last = key, run
        return run

    def off_nodes(self, requested: Any) -> Array:
        at = self._nodes if requested is None else requested
        step = np.asarray(np.interp(at, self._nodes, np.arange(len(self._nodes))) % 1)
        return np.asarray(4 * step * (1 - step))

    def weights(self, requested: Any) -> tuple[Array, Array]:
        """The nodes around each requested value, and their weights."""
        if (
            isinstance(requested, float)
            and self._axis.nodes[0] <= requested <= self._axis.nodes[-1]
        ):
            return self._interpolator.weights_at(float(self._axis.position(np.array(requested))))
        if getattr(requested, "dtype", None) == np.complex128:  # A Jacobian's step, in h units.
            return self._weights(np.asarray(requested))
        try:
            values = np.asarray(requested, dtype=float)
        except (TypeError, ValueError):
            raise AxisError(f"{self._axis.name} must be a number or an array of numbers.") from None
        if values.size > _LONGEST_KEPT:
            return self._weights(values)
        return _kept_weights(self, values.tobytes(), values.shape)

    def _weights(self, values: Array) -> tuple[Array, Array]:
        axis = self._axis
        low, high = axis.nodes[0], axis.nodes[-1]
        flat = values.real.ravel()
        inside = (flat >= low - _EDGE * abs(low)) & (flat <= high + _EDGE * abs(high))
        if not inside.all():
            raise AxisError(
                f"{axis.name} = {flat[~inside][0]:.10g} is outside its range, "
                f"{low:.10g} to {high:.10g} {axis.unit}".rstrip()
                + "."
            )
        stencils, weights = self._interpolator.weights(axis.position(values.ravel()))
        shape = (*values.shape, stencils.shape[1])
        return stencils.reshape(shape), weights.reshape(shape)


@lru_cache(maxsize=32)
def _kept_weights(
    reader: _AxisReader, values: bytes, shape: tuple[int, ...]
) -> tuple[Array, Array]:
    return reader._weights(np.frombuffer(values).reshape(shape))
