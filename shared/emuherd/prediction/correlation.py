"""How a predictor's errors go together along its axes."""

import numpy as np

from emuherd.arrays import Array
from emuherd.observables import Axis

#: Errors of unknown shape have equal power at each of these shares of an axis's nodes.
_LENGTHS = np.array([0.01, 0.1, 1.0])


def correlation(modes: Array, rest: Array, places: list[tuple[Axis, Array]]) -> Array:
    """The correlation matrix of flattened values, which lie at these places on their axes.

    Each row of `modes` is an independent error of known shape. `rest` is the variance beyond those.
    """
    steps = [np.interp(at, axis.nodes, np.linspace(0, 1, len(axis.nodes))) for axis, at in places]
    gaps = [np.abs(each.reshape(-1, 1) - each.ravel()) for each in steps]
    smooth = np.zeros((len(rest), len(rest)))
    for length in _LENGTHS:
        product = np.ones((1, 1))
        for gap in gaps:
            product = np.kron(product, np.exp(-gap / length))
        smooth += product / len(_LENGTHS)
    covariance = modes.T @ modes + smooth * np.sqrt(np.outer(rest, rest))
    sizes = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
    return covariance / np.outer(sizes, sizes)
