"""Windows: the weights by which each measured value averages an observable along one axis."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy

from emuherd.arrays import Array
from emuherd.errors import InputError
from emuherd.observables import Axis
from emuherd_coordinator.tables import read_table

ELL = "ell"
_DEFAULT_POWERS = {"k": 2.0, "mass": -1.0}
_NODES_PER_BIN = 24
_MAX_WEIGHT_OUTSIDE, _SUM_TOLERANCE = 1e-4, 0.1


@dataclass(frozen=True)
class Windows:
    """Sparse `weights`, with a row for each measured value and a column for each node."""

    axis: str
    nodes: Array
    weights: "scipy.sparse.csr_array"


def bin_windows(axis: str, low: Array, high: Array, power: float | None = None) -> Windows:
    """Windows that average from `low` to `high`, with the weight axis^power.

    By default k is weighted by its modes, mass evenly in ln M, and any other axis evenly. In ell a
    bin is a sum over multipoles, each of which spans ell +- 1/2. On other axes it is an integral,
    by Gauss-Legendre quadrature.
    """
    power = _DEFAULT_POWERS.get(axis, 0.0) if power is None else power
    if axis == ELL:
        first = np.floor(low + 0.5)
        counts = (np.ceil(high - 0.5) - first + 1).astype(int)
        rows = np.arange(len(low)).repeat(counts)
        x = first[rows] + np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
        weights = np.minimum(x + 0.5, high[rows]) - np.maximum(x - 0.5, low[rows])
    else:
        roots, weights = np.polynomial.legendre.leggauss(_NODES_PER_BIN)
        rows, weights = np.arange(len(low)).repeat(_NODES_PER_BIN), np.tile(weights, len(low))
        x = (low[:, None] + np.outer(high - low, (roots + 1) / 2)).ravel()
    weights = weights * (x / high[rows]) ** power if power else weights
    nodes, columns = np.unique(x, return_inverse=True)
    weights = weights / np.bincount(rows, weights)[rows]
    return Windows(axis, nodes, scipy.sparse.csr_array((weights, (rows, columns))))


def read_windows(path: Path, axis: Axis, count: int, centres: Array | None) -> Windows:
    """Read a table of the axis's nodes, with a column of weights for each of `count` values.

    Each window must sum to one. If the measurement has `centres`, each must lie where its window is
    above 1% of its peak, which shows that the two files have one order and unit. Only a window in
    ell is checked against the emulator's range: in h units the range moves with h, so the emulator
    checks the others itself.
    """
    table = read_table(path, [axis.name])
    first = 1 if table.width == count + 2 and "" in table.names else 0  # After pandas' index.
    matrix = table.numbers(range(first, table.width))
    nodes, weights = matrix[:, 0], matrix[:, 1:].T
    rising = (np.diff(nodes) > 0).all()
    if len(weights) != count or not rising or axis.name in table.names[first + 1 :]:
        raise InputError(
            f"{path} is {len(table)} by {table.width}; give it a first column of rising "
            f"{axis.name}, and one of weights for each of the measurement's {count} values."
        )
    if (bad := np.flatnonzero(np.abs(weights.sum(axis=1) - 1) > _SUM_TOLERANCE)).size:
        raise InputError(
            f"Window {bad[0] + 1} in {path} sums to {weights[bad[0]].sum():.3g}; give weights on "
            "the observable itself, with any step in the axis included, that sum to 1."
        )
    core = np.abs(weights) > 0.01 * weights.max(axis=1, keepdims=True)
    low, high = nodes[core.argmax(axis=1)], nodes[::-1][core[:, ::-1].argmax(axis=1)]
    if centres is not None and (bad := np.flatnonzero((centres < low) | (centres > high))).size:
        raise InputError(
            f"Window {bad[0] + 1} in {path} spans {low[bad[0]]:g} to {high[bad[0]]:g}, and its "
            f"value is at {axis.name} = {centres[bad[0]]:g}; put both in one order and unit."
        )
    inside = (axis.name != ELL) | ((nodes >= axis.nodes[0]) & (nodes <= axis.nodes[-1]))
    if (bad := np.flatnonzero(np.abs(weights[:, ~inside]).sum(axis=1) > _MAX_WEIGHT_OUTSIDE)).size:
        raise InputError(
            f"Window {bad[0] + 1} in {path} reaches beyond the emulator's {axis.name}, "
            f"{axis.nodes[0]:g} to {axis.nodes[-1]:g}; leave out the values whose windows do."
        )
    used = inside & weights.any(axis=0)
    return Windows(axis.name, nodes[used], scipy.sparse.csr_array(weights[:, used]))
