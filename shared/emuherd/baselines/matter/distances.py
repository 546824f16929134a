"""Baselines for the expansion rate and distances."""

import numpy as np
from numpy.polynomial.legendre import leggauss

from emuherd.arrays import Array, Values
from emuherd.baselines.baseline import Guess
from emuherd.baselines.constants import HUBBLE_DISTANCE
from emuherd.baselines.matter.background import Epochs, hubble_rate


def hubble(z: Array) -> Guess:
    """The expansion rate."""
    epochs = Epochs(1 / (1 + z))
    return lambda point: (np.log(hubble_rate(point, epochs)), _features(point))


def distance(z: Array, power: int) -> Guess:
    """The comoving distance in Mpc times (1 + z)^power, by Gauss's rule in ln a."""
    nodes, weights = leggauss(16)
    span = np.log1p(z)[:, None]
    epochs = Epochs(np.exp(-span * (nodes + 1) / 2))
    steps = 100 * HUBBLE_DISTANCE * (1 + z[:, None]) ** power * span * weights / 2 / epochs.a
    return lambda point: ((steps / hubble_rate(point, epochs)).sum(axis=1), _features(point))


def _features(point: Values) -> Array:
    """An extra input for the error of the neutrinos' density, which peaks for light ones."""
    return np.array([1e-4 / (point["omega_nu"] + 1e-4)])
