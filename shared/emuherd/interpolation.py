"""Local polynomial interpolation along one axis, as formulas for NumPy and JAX.

SciPy's splines are not used here: importing them doubles the memory of a loaded emulator, and
building one takes longer than a whole prediction.
"""

from bisect import bisect_right
from functools import cached_property

import numpy as np

from emuherd.arrays import Array
from emuherd.numerics.formulas import constant, namespace, powers, take

STENCIL = 6
_LONGEST_TABLE = 100_000


class Interpolator:
    """Lagrange's polynomial through the nodes around each interval."""

    def __init__(self, nodes: Array, width: int = STENCIL) -> None:
        self._width = width = min(width, len(nodes))
        first = np.clip(np.arange(len(nodes)) - (width - 1) // 2, 0, len(nodes) - width)
        self._nodes, self._node_list = nodes, nodes.tolist()
        self._steps = np.append(np.diff(nodes), nodes[-1] - nodes[-2])
        stencils = first[:, None] + np.arange(width)
        local = (nodes[stencils] - nodes[:, None]) / self._steps[:, None]
        coefficients = np.linalg.inv(local[..., None] ** np.arange(width))
        coefficients[:, 0] = local == 0  # Exact at the nodes, where a value may be zero.
        self._stencils = stencils.T.copy()  # (width, intervals)
        self._coefficients = coefficients.transpose(1, 2, 0).copy()  # (powers, width, intervals)

    def locate(self, positions: Array) -> tuple[Array, Array]:
        """The interval that holds each position, and how far along that it lies, from 0 to 1."""
        plain = constant(positions)
        if self._intervals is None:
            interval = namespace(plain).searchsorted(self._nodes[1:], plain, side="right")
        else:
            interval = take(self._intervals, plain.astype(int))
        start, step = take(self._nodes, interval), take(self._steps, interval)
        return interval, (positions - start) / step

    def weights(self, positions: Array) -> tuple[Array, Array]:
        """Which nodes count at each position and how much, each of shape (width, *positions)."""
        interval, local = self.locate(positions)
        terms = take(self._coefficients, interval) * powers(local, self._width)[:, None]
        return take(self._stencils, interval), terms.sum(axis=0)

    def weights_at(self, position: float) -> tuple[int, Array]:
        """The first node that counts at a single position, and the weights from there on."""
        interval = max(bisect_right(self._node_list, position) - 1, 0)
        local = (position - self._node_list[interval]) / self._steps.item(interval)
        terms = [local**power for power in range(self._width)]
        return self._stencils.item(0, interval), np.dot(terms, self._coefficients[..., interval])

    def evaluate(self, values: Array, positions: Array) -> Array:
        """Interpolate each point's row of values at its own row of positions."""
        interval, local = self.locate(positions)
        around = take(values, self._stencils)
        polynomials = namespace(values).einsum("pwi,...wi->...pi", self._coefficients, around)
        if values.ndim > 1:  # One long row is far quicker to gather from.
            polynomials = polynomials.swapaxes(0, 1).reshape(self._width, -1)
            interval = interval + len(self._nodes) * np.arange(values.shape[0])[:, None]
        total = take(polynomials[-1], interval)
        for power in reversed(range(self._width - 1)):
            total *= local
            total += take(polynomials[power], interval)
        return total

    def matrix(self, positions: Array) -> Array:
        """The weights as a dense matrix. Beyond the nodes, the end values go on."""
        stencils, weights = self.weights(np.clip(positions, self._nodes[0], self._nodes[-1]))
        matrix = np.zeros((len(positions), len(self._nodes)))
        np.put_along_axis(matrix, stencils.T, weights.T, axis=1)
        return matrix

    @cached_property
    def _intervals(self) -> Array | None:
        """If the nodes are counts, as multipoles are: the interval of each whole number."""
        nodes = self._nodes
        if nodes[0] < 0 or nodes[-1] > _LONGEST_TABLE or (nodes % 1).any():
            return None
        return nodes[1:].searchsorted(np.arange(nodes[-1] + 1), side="right")


class MidpointErrors:
    """The error to expect beside each node of an axis: how far a higher order differs midway."""

    def __init__(self, nodes: Array) -> None:
        middles = (nodes[1:] + nodes[:-1]) / 2
        self._orders = [Interpolator(nodes, n).weights(middles) for n in (STENCIL, STENCIL + 2)]

    def __call__(self, values: Array, axis: int) -> Array:
        xp, values = namespace(values), values.swapaxes(axis, -1)
        usual, higher = ((take(values, s) * weights).sum(axis=-2) for s, weights in self._orders)
        between = abs(usual - higher)
        padded = xp.concatenate([between[..., :1], between, between[..., -1:]], axis=-1)
        return xp.maximum(padded[..., 1:], padded[..., :-1]).swapaxes(axis, -1)
