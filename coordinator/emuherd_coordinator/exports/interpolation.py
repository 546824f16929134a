"""Round smooth arrays to whole numbers that are mostly zero, by predicting nodes from their peers.

Arrays here have the runs along their last axis. Every node is predicted from values that were
rounded before it, so errors never add up, and none exceeds a half.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from emuherd.arrays import Array

#: A prediction uses up to this many nodes on each side.
_REACH = 3
#: The size of a correction's unit at the finest level, the next, and all the others. Errors at the
#: coarse levels spread to many nodes, so it pays to keep those small.
_UNITS = (1, 0.75, 0.5)


def weights(nodes: Array, places: Array) -> "scipy.sparse.csr_array":
    """Return the matrix that takes values at rising nodes to their local polynomial at `places`.

    A place uses three nodes on each side. Near an end it uses two and four, or one and three, as
    a more lopsided choice would magnify errors. Its row is zero if it lies outside the nodes.
    """
    matrix = scipy.sparse.csr_array((len(places), len(nodes)))
    after = np.searchsorted(nodes, places).clip(1, len(nodes) - 1)
    reach = np.minimum(np.minimum(after, len(nodes) - after) + 1, _REACH)
    counts = np.minimum(2 * reach, len(nodes)) * ((places >= nodes[0]) & (places <= nodes[-1]))
    for count in set(counts.tolist()) - {0}:
        rows = np.flatnonzero(counts == count)
        used = (after - reach)[rows, None].clip(0, len(nodes) - count) + np.arange(count)
        at, same = nodes[used], np.eye(count, dtype=bool)
        gaps = np.where(same, 1, at[:, :, None] - at[:, None, :])
        lagrange = np.where(same, 1, (places[rows, None] - at)[:, None, :] / gaps).prod(axis=2)
        entries = lagrange.ravel(), (rows.repeat(count), used.ravel())
        matrix += scipy.sparse.csr_array(entries, matrix.shape)
    return matrix


def along(matrix: "scipy.sparse.csr_array", values: Array, axis: int) -> Array:
    """Apply a matrix to one axis of an array."""
    moved = np.moveaxis(values, axis, 0)
    product = matrix @ moved.reshape(len(moved), -1)
    return np.moveaxis(product.reshape(-1, *moved.shape[1:]), 0, axis)


def to_corrections(values: Array) -> Array:
    """Return the whole numbers that correct each node's prediction."""
    return _round(values, 0, 1)[0]


def _round(values: Array, axis: int, unit: float) -> tuple[Array, Array]:
    """Return the corrections along this axis and all later ones, and the values that they give."""
    if axis == values.ndim - 1:
        return (whole := np.rint(values / unit)), whole * unit
    corrections, restored = np.empty_like(values), np.empty_like(values)
    for level in _levels(values.shape[axis]):
        at, predicted = level.place(axis), level.predict(restored, axis)
        corrections[at], added = _round(values[at] - predicted, axis + 1, unit * level.unit)
        restored[at] = predicted + added
    return corrections, restored


def from_corrections(corrections: Array) -> Array:
    """Return the values that these corrections give."""
    values = corrections.astype(float)
    for axis in reversed(range(values.ndim - 1)):
        for level in _levels(values.shape[axis]):
            at = level.place(axis)
            values[at] = level.predict(values, axis) + level.unit * values[at]
    return values


class _Level(NamedTuple):
    """The `new` nodes of an axis, which a matrix predicts from the `known` ones."""

    known: Array
    new: Array
    matrix: "scipy.sparse.csr_array | None"
    unit: float

    def place(self, axis: int) -> tuple[slice | Array, ...]:
        return (*[slice(None)] * axis, self.new)

    def predict(self, values: Array, axis: int) -> Array | float:
        return along(self.matrix, values.take(self.known, axis), axis) if len(self.known) else 0.0


@lru_cache(64)
def _levels(length: int) -> list[_Level]:
    """List an axis's levels, from its two ends to the last, which has every other node."""
    levels: list[_Level] = []
    nodes = np.arange(length)
    while len(nodes):
        known = np.union1d(nodes[::2], nodes[-1:]) if len(nodes) > 2 else nodes[:0]
        new = np.setdiff1d(nodes, known)
        matrix = weights(known, new) if len(known) else None
        levels.append(_Level(known, new, matrix, _UNITS[min(len(levels), len(_UNITS) - 1)]))
        nodes = known
    return levels[::-1]
