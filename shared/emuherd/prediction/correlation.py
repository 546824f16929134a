"""How a predictor's errors go together along its axes."""

import numpy as np

from emuherd.arrays import Array
from emuherd.numerics.formulas import namespace, root_of
from emuherd.observables import Axis

#: Errors of unknown shape have equal power at each of these shares of an axis's nodes.
_LENGTHS = np.array([0.01, 0.1, 1.0])


def correlation(modes: Array, rest: Array, places: list[tuple[Axis, Array]]) -> Array:
    """The correlation matrix of flattened values, which lie at these places on their axes.

    Each row of `modes` is an independent error of known shape. `rest` is the variance beyond those.
    """
    xp = namespace(rest)
    steps = [xp.interp(at, axis.values, np.linspace(0, 1, len(axis.nodes))) for axis, at in places]
    smooth = np.zeros((len(rest), len(rest)))
    for length in _LENGTHS:
        product = np.ones((1, 1))
        for step in steps:
            product = xp.kron(product, xp.exp(-abs(step[:, None] - step) / length))
        smooth = smooth + product / len(_LENGTHS)
    covariance = modes.T @ modes + smooth * xp.outer(root_of(rest), root_of(rest))
    sizes = xp.sqrt(xp.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
    return covariance / xp.outer(sizes, sizes)
