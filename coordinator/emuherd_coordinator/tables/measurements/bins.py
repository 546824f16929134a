"""Windows: the weights by which each measured value averages an observable along one axis."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy

from emuherd.arrays import Array
from emuherd.errors import InputError
from emuherd.observables import Axis
from emuherd_coordinator.tables import read_table

#: Bins on this axis average whole multipoles. On others they are integrals.
MULTIPOLES = "ell"
#: In a bin, the usual weight is this power of the axis: by modes in k, and by ln M.
_USUAL_POWERS = {"k": 2.0, "mass": -1.0}
_QUADRATURE = 24  # Nodes in a bin.
#: A window may have this share of its weight beyond the emulator's axis.
_TAIL = 1e-4
#: How far from one a window's sum may be.
_SUM = 0.1


@dataclass(frozen=True)
class Windows:
    axis: str
    nodes: Array
    #: Sparse, with a row for each measured value and a column for each node.
    weights: "scipy.sparse.csr_array"


def bin_windows(axis: str, low: Array, high: Array, power: float | None = None) -> Windows:
    """Average from `low` to `high` with the weight axis^power. Multipole l spans l +- 1/2."""
    power = _USUAL_POWERS.get(axis, 0.0) if power is None else power
    if axis == MULTIPOLES:
        first = np.floor(low + 0.5)
        counts = (np.ceil(high - 0.5) - first + 1).astype(int)
        rows = np.arange(len(low)).repeat(counts)
        at = first[rows] + np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
        shares = np.minimum(at + 0.5, high[rows]) - np.maximum(at - 0.5, low[rows])
    else:
        steps, shares = np.polynomial.legendre.leggauss(_QUADRATURE)
        rows, shares = np.arange(len(low)).repeat(_QUADRATURE), np.tile(shares, len(low))
        at = (low[:, None] + np.outer(high - low, (steps + 1) / 2)).ravel()
    shares = shares * (at / high[rows]) ** power if power else shares
    nodes, columns = np.unique(at, return_inverse=True)
    shares = shares / np.bincount(rows, shares)[rows]
    return Windows(axis, nodes, scipy.sparse.csr_array((shares, (rows, columns))))


def multipole_edges(
    path: Path, low: Array, high: Array, centres: Array | None
) -> tuple[Array, Array]:
    """From a table's ell_min and ell_max, to where each bin begins and ends between multipoles."""
    if (low % 1).any() or (high % 1).any():
        return low, high
    if not np.isin(low[low < high], high[low < high]).any():
        return low - 0.5, high + 0.5
    # A multipole ends one bin and begins the next. The centres may tell which has it.
    for shift in (-0.5, 0.5):
        if centres is not None and np.allclose(centres, (low + high) / 2 + shift, rtol=0, atol=0.1):
            return low + shift, high + shift
    raise InputError(
        f"{path} has bins that begin at the multipole where others end; give the first and the "
        "last multipole of each, as 30 and 59."
    )


def bins_around(axis: Axis, centres: Array, *, in_h: bool) -> tuple[Array, Array]:
    """The edges of bins that would reach halfway to their neighbours, inside the axis's range."""
    distinct, rows = np.unique(centres, return_inverse=True)
    logarithmic = axis.scale == "log" and not is_even(distinct)
    forth, back = (np.log, np.exp) if logarithmic else (np.asarray, np.asarray)
    margin = 2.5 if in_h else 1  # The range in h units moves with h, which is 0.4 to 1.
    low, high = forth([axis.nodes[0] * margin, axis.nodes[-1] / margin])
    places, slack = forth(distinct), 0.5 * (axis.name == MULTIPOLES)
    gaps = np.diff(places, prepend=-np.inf, append=np.inf)
    reach = np.minimum(np.minimum(gaps[1:], gaps[:-1]) / 2, np.minimum(places - low, high - places))
    reach = np.maximum(reach, slack)
    return back(places - reach)[rows], back(places + reach)[rows]


def is_even(rising: Array) -> bool:
    steps = np.diff(rising)
    return bool(np.ptp(steps) < 0.05 * steps.mean())


def read_windows(path: Path, axis: Axis, count: int, centres: Array | None) -> Windows:
    """From a table of the axis's values, and a column of weights for each of `count` values.

    If the measurement has `centres`, each must lie in its window.
    """
    table = read_table(path, [axis.name])
    numbered = table.width == count + 2 and "" in table.names
    matrix = table.numbers(range(numbered, table.width))
    nodes, weights = matrix[:, 0], matrix[:, 1:].T
    if (
        len(weights) != count
        or (np.diff(nodes) <= 0).any()
        or axis.name in table.names[numbered + 1 :]
    ):
        raise InputError(
            f"{path} is {len(table)} by {table.width}; give it a first column of rising "
            f"{axis.name}, and one of weights for each of the measurement's {count} values."
        )
    for row in np.flatnonzero(np.abs(weights.sum(axis=1) - 1) > _SUM):
        raise InputError(
            f"Window {row + 1} in {path} sums to {weights[row].sum():.3g}; give weights on the "
            "observable itself, with any step in the axis included, that sum to 1."
        )
    if centres is not None:
        core = np.abs(weights) > 0.01 * weights.max(axis=1, keepdims=True)
        first, last = nodes[core.argmax(axis=1)], nodes[::-1][core[:, ::-1].argmax(axis=1)]
        for row in np.flatnonzero((centres < first) | (centres > last)):
            raise InputError(
                f"Window {row + 1} in {path} spans {first[row]:g} to {last[row]:g}, and its value "
                f"is at {axis.name} = {centres[row]:g}; put both in one order and unit."
            )
    # In h units the range moves with h, so the emulator checks it.
    inside = (axis.name != MULTIPOLES) | ((nodes >= axis.nodes[0]) & (nodes <= axis.nodes[-1]))
    for row in np.flatnonzero(np.abs(weights[:, ~inside]).sum(axis=1) > _TAIL):
        raise InputError(
            f"Window {row + 1} in {path} reaches beyond the emulator's {axis.name}, "
            f"{axis.nodes[0]:g} to {axis.nodes[-1]:g}; leave out the values whose windows do."
        )
    used = inside & weights.any(axis=0)
    return Windows(axis.name, nodes[used], scipy.sparse.csr_array(weights[:, used]))
