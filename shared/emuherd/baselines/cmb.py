"""Baselines in the CMB's parameters.

Curvature, dark energy and the amplitude act on a spectrum mostly through a few quantities, such as
the strength of lensing. Given those as inputs, a polynomial of low order does what none could in
the parameters themselves.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from emuherd.acoustic import Expansion, expansion, unit_gauss
from emuherd.arrays import Array, Values
from emuherd.baselines.potential import potential, shape
from emuherd.cosmology import HUBBLE_DISTANCE
from emuherd.interpolation import Interpolator

Guess = Callable[[Values], tuple[Array, Array]]

#: The parameters that every baseline here, but `amplitude`, gives inputs in place of.
REPLACED = ("ombh2", "omch2", "omk", "r")

_PIVOT_ELL = 700  # Where k = 0.05/Mpc falls.
_LENSES = np.array([60.0, 1000.0])  # The multipoles that smooth the peaks, and that add power.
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
    return lambda point: (plain(point)[0], _with_lensing(point))


def tensors(ell: Array) -> Guess:
    return lambda point: (_height(point) + 0 * ell, _features(expansion(point)))


def lensing(ell: Array) -> Guess:
    """Worked out at a few multipoles, as it is smooth."""
    nodes = np.linspace(np.log(ell[0]), np.log(ell[-1]), 24)
    spread = Interpolator(nodes).matrix(np.log(ell))

    def guess(point: Values) -> tuple[Array, Array]:
        power = potential(expansion(point)).lensing(np.exp(nodes), point["logA"], point["ns"])
        return spread @ power, _with_lensing(point)

    return guess


def transfer(k: Array) -> Guess:
    def guess(point: Values) -> tuple[Array, Array]:
        universe = expansion(point)
        model = np.log(shape(universe, k) / universe.matter) + potential(universe).left
        return model, _features(universe)

    return guess


def inputs_alone(*axes: Array) -> Guess:
    zeros = np.zeros([len(each) for each in axes])
    return lambda point: (zeros, _features(expansion(point)))


def hubble(z: Array) -> Guess:
    a = 1 / (1 + z)

    def guess(point: Values) -> tuple[Array, Array]:
        universe = expansion(point)
        return np.log(1e4 * universe.density(a) / a**4) / 2, _features(universe)

    return guess


def distance(z: Array, power: int) -> Guess:
    """The radial distance if `power` is 0, and else the transverse one times (1 + z)^power."""
    nodes, weights = unit_gauss(12)
    span = np.log1p(z)[:, None]
    a = np.exp(-span * nodes)
    steps = HUBBLE_DISTANCE * span * weights * a

    def guess(point: Values) -> tuple[Array, Array]:
        universe = expansion(point)
        radial = (steps * universe.density(a) ** -0.5).sum(axis=1)
        model = universe.transverse(radial) * (1 + z) ** power if power else radial
        return model, _features(universe)

    return guess


def today(name: str) -> Guess:
    def guess(point: Values) -> tuple[Array, Array]:
        universe = expansion(point)
        values = {
            "H0": np.log(100 * universe.h),
            "omegam": np.log(universe.matter / universe.h**2),
            "omega_de": universe.dark_energy / universe.h**2,
        }
        return np.asarray(values[name]), _features(universe)

    return guess


def _height(point: Values) -> Any:
    return point["logA"] - 3 - 2 * point["tau"]


@lru_cache(maxsize=4)
def _features(universe: Expansion) -> Array:
    """The densities' logarithms, how curved the view is, and dark energy at z = 3 and 1100."""
    share = universe.dark_energy / universe.matter
    late, early = share * 4 ** (3 * universe.w), share * 1100 ** (3 * universe.w)
    bending = universe.omk * (universe.h * universe.depth / HUBBLE_DISTANCE) ** 2
    densities = np.log([universe.ombh2, universe.matter])
    return np.array([*densities, bending, late / (1 + late), early])


def _with_lensing(point: Values) -> Array:
    return _lensed_features(expansion(point), point["logA"], point["ns"])


@lru_cache(maxsize=4, typed=True)
def _lensed_features(universe: Expansion, log_amplitude: Any, tilt: Any) -> Array:
    large, small = potential(universe).lensing(_LENSES, log_amplitude, tilt)
    return np.append(_features(universe), [np.exp(large / 2) * 1e3, small - large])
