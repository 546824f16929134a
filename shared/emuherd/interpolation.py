"""Local polynomial interpolation along one axis.

SciPy's splines are not used here: importing them doubles the memory of a loaded emulator, and
building one takes longer than a whole prediction.
"""

from bisect import bisect_right

import numpy as np

from emuherd.arrays import Array

STENCIL = 6


class Interpolator:
    """Lagrange's polynomial through the nodes around each interval."""

    def __init__(self, nodes: Array, width: int = STENCIL) -> None:
        width = min(width, len(nodes))
        first = np.clip(np.arange(len(nodes)) - (width - 1) // 2, 0, len(nodes) - width)
        self._nodes, self._node_list = nodes, nodes.tolist()
        self._steps = np.append(np.diff(nodes), nodes[-1] - nodes[-2])
        self._stencils = first[:, None] + np.arange(width)
        local = (nodes[self._stencils] - nodes[:, None]) / self._steps[:, None]
        self._powers = np.arange(width)
        self._coefficients = np.linalg.inv(local[..., None] ** self._powers)
        self._coefficients[:, 0] = local == 0  # Exact at the nodes, where a value may be zero.

    def weights(self, positions: Array) -> tuple[Array, Array]:
        """For each position inside the nodes, real or complex: which nodes count, and how much."""
        interval = self._nodes[1:].searchsorted(positions.real, side="right")
        local = (positions - self._nodes[interval]) / self._steps[interval]
        powers = np.vander(local, len(self._powers), increasing=True)
        weights = np.einsum("mp,mpn->mn", powers, self._coefficients.take(interval, axis=0))
        return self._stencils.take(interval, axis=0), weights

    def weights_at(self, position: float) -> tuple[Array, Array]:
        """`weights` for a single position, several times faster."""
        interval = max(bisect_right(self._node_list, position) - 1, 0)
        local = (position - self._node_list[interval]) / self._steps[interval]
        return self._stencils[interval], local**self._powers @ self._coefficients[interval]

    def evaluate(self, values: Array, positions: Array) -> Array:
        """Interpolate one row of values at many positions, which may be complex."""
        interval = self._nodes[1:].searchsorted(positions.real, side="right")
        local = (positions - self._nodes.take(interval)) / self._steps.take(interval)
        polynomials = np.einsum("ipn,in->pi", self._coefficients, values.take(self._stencils))
        *lower, total = polynomials.take(interval, axis=1)
        for coefficient in lower[::-1]:
            total = total * local + coefficient
        return total

    def matrix(self, positions: Array) -> Array:
        """The weights as a dense matrix. Beyond the nodes, the end values go on."""
        stencils, weights = self.weights(np.clip(positions, self._nodes[0], self._nodes[-1]))
        matrix = np.zeros((len(positions), len(self._nodes)))
        np.put_along_axis(matrix, stencils, weights, axis=1)
        return matrix


class MidpointErrors:
    """The error to expect beside each node of an axis: how far a higher order differs midway."""

    def __init__(self, nodes: Array) -> None:
        middles = (nodes[1:] + nodes[:-1]) / 2
        self._orders = [Interpolator(nodes, n).weights(middles) for n in (STENCIL, STENCIL + 2)]

    def __call__(self, values: Array, axis: int) -> Array:
        values = values.swapaxes(axis, -1)
        usual, higher = (
            sum(values[..., s] * w for s, w in zip(stencils.T, weights.T, strict=True))
            for stencils, weights in self._orders
        )
        between = np.abs(usual - higher)
        padded = np.concatenate([between[..., :1], between, between[..., -1:]], axis=-1)
        return np.maximum(padded[..., 1:], padded[..., :-1]).swapaxes(axis, -1)
