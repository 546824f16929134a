"""Baselines in the CMB's parameters."""

from collections.abc import Callable
from typing import Any

import numpy as np

from emuherd.acoustic import expansion, unit_gauss
from emuherd.arrays import Array, Values
from emuherd.cosmology import HUBBLE_DISTANCE

Guess = Callable[[Values], tuple[Array, Array]]

_PIVOT_ELL = 700  # Where k = 0.05/Mpc falls.
_NO_FEATURES = np.zeros(0)


def acoustic_stretch(point: Values) -> Any:
    """From 1 to 1.06 over Pico's range, which the job's spare multipoles allow for."""
    return point["theta_MC_100"] / 1.02


def amplitude(ell: Array) -> Guess:
    """As exp(-2 tau), and the tilt."""
    scale = np.log(ell / _PIVOT_ELL)
    return lambda point: (_height(point) + (point["ns"] - 1) * scale, _NO_FEATURES)


def scalars(ell: Array) -> Guess:
    plain = amplitude(ell)
    return lambda point: (plain(point)[0], _features(point))


def tensors(ell: Array) -> Guess:
    return lambda point: (_height(point) + 0 * ell, _features(point))


def lensing(ell: Array) -> Guess:
    return lambda point: (0 * ell, _features(point))


def transfer(k: Array) -> Guess:
    return lambda point: (0 * k, _features(point))


def inputs_alone(*axes: Array) -> Guess:
    zeros = np.zeros([len(each) for each in axes])
    return lambda point: (zeros, _features(point))


def hubble(z: Array) -> Guess:
    a = 1 / (1 + z)
    return lambda point: (np.log(1e4 * expansion(point).density(a) / a**4) / 2, _features(point))


def distance(z: Array, power: int) -> Guess:
    """The radial distance if `power` is 0, and else the transverse one times (1 + z)^power."""
    nodes, weights = unit_gauss(12)
    span = np.log1p(z)[:, None]
    a = np.exp(-span * nodes)
    steps = HUBBLE_DISTANCE * span * weights * a

    def guess(point: Values) -> tuple[Array, Array]:
        universe = expansion(point)
        radial = (steps * universe.density(a) ** -0.5).sum(axis=1)
        return universe.transverse(radial) * (1 + z) ** power if power else radial, _features(point)

    return guess


def today(name: str) -> Guess:
    def guess(point: Values) -> tuple[Array, Array]:
        universe = expansion(point)
        values = {
            "H0": np.log(100 * universe.h),
            "omegam": np.log(universe.matter / universe.h**2),
            "omega_de": universe.dark_energy / universe.h**2,
        }
        return np.asarray(values[name]), _features(point)

    return guess


def _height(point: Values) -> Any:
    return point["logA"] - 3 - 2 * point["tau"]


def _features(point: Values) -> Array:
    return np.array([np.log(expansion(point).h)])
