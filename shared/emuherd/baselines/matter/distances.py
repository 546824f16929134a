"""Baselines for the expansion rate and distances."""

import numpy as np
from numpy.polynomial.legendre import leggauss

from emuherd.arrays import Array
from emuherd.baselines.baseline import Guess
from emuherd.baselines.constants import HUBBLE_DISTANCE
from emuherd.baselines.matter.background import Epochs, hubble_rate
from emuherd.numerics.formulas import join
from emuherd.numerics.points import Points


def hubble(z: Array) -> Guess:
    """The expansion rate."""
    epochs = Epochs(1 / (1 + z))
    return lambda point: (point.xp.log(hubble_rate(point, epochs)), _features(point))


def distance(z: Array, power: int) -> Guess:
    """The comoving distance in Mpc times (1 + z)^power, by Gauss's rule in ln a."""
    nodes, weights = leggauss(16)
    span = np.log1p(z)[:, None]
    epochs = Epochs(np.exp(-span * (nodes + 1) / 2).ravel())
    steps = 100 * HUBBLE_DISTANCE * (1 + z[:, None]) ** power * span * weights / 2

    def guess(point: Points) -> tuple[Array, Array]:
        rates = epochs.a * hubble_rate(point, epochs)
        return (steps / rates.reshape(*rates.shape[:-1], *steps.shape)).sum(axis=-1), _features(
            point
        )

    return guess


def _features(point: Points) -> Array:
    """An extra input for the error of the neutrinos' density, which peaks for light ones."""
    return join(1e-4 / (point["omega_nu"] + 1e-4))
