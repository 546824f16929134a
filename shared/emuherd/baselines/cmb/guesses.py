"""Baselines in the CMB's parameters.

Curvature, dark energy and the amplitude act on a spectrum mostly through a few quantities, such as
the strength of lensing. Given those as inputs, a polynomial of low order does what none could in
the parameters themselves.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from emuherd.arrays import Array, Values
from emuherd.baselines.baseline import Guess
from emuherd.baselines.cmb.expansion import (
    HIGHEST_ZREI,
    STRETCHED_ANGLES,
    Expansion,
    expansion,
    unit_gauss,
)
from emuherd.baselines.cmb.potential import at_redshifts, potential, shape
from emuherd.baselines.constants import HUBBLE_DISTANCE
from emuherd.interpolation import Interpolator

_PIVOT_ELL = 700  # Where k = 0.05/Mpc falls.
_LENSES = np.array([60.0, 1000.0])  # The multipoles that smooth the peaks, and that add power.
_LENSING_NODES = 24  # Its model is smooth, and costly at every multipole.


def acoustic_stretch(point: Values) -> Any:
    """From 1 to 1.06 over Pico's range, which the job's spare multipoles allow for."""
    if "theta_MC_100" in point:
        return point["theta_MC_100"] / 1.02
    return expansion(point).theta / (STRETCHED_ANGLES[0] if "H0" in point else 1.02)


def scalars(ell: Array) -> Guess:
    """As exp(-2 tau), and the tilt."""
    scale = np.log(ell / _PIVOT_ELL)

    def guess(point: Values) -> tuple[Array, Array]:
        universe = expansion(point)
        power, slope = _lenses(universe, point["logA"], point["ns"])
        # Peaks blur with the rms deflection, and not with its logarithm.
        features = np.append(_features(universe), [1e3 * np.exp(power / 2), slope])
        return _height(point) + (point["ns"] - 1) * scale, features

    return guess


def tensors(ell: Array) -> Guess:
    return lambda point: (_height(point) + 0 * ell, _features(expansion(point)))


def lensing(ell: Array) -> Guess:
    nodes = np.geomspace(ell[0], ell[-1], _LENSING_NODES)
    spread = Interpolator(np.log(nodes)).matrix(np.log(ell))

    def guess(point: Values) -> tuple[Array, Array]:
        universe, primordial = expansion(point), (point["logA"], point["ns"])
        model = spread @ potential(universe).lensing(nodes, *primordial)
        return model, np.append(_features(universe), _lenses(universe, *primordial))

    return guess


def lensed_b_modes(ell: Array) -> Guess:
    """E modes times the lenses that turn them, which at low ell are of the E modes' own size."""
    lenses = lensing(np.hypot(ell, 500))

    def guess(point: Values) -> tuple[Array, Array]:
        model, features = lenses(point)
        return model + _height(point), features

    return guess


def transfer(k: Array) -> Guess:
    def guess(point: Values) -> tuple[Array, Array]:
        universe = expansion(point)
        return _log_transfer(universe, k), _features(universe)

    return guess


def matter_power(k: Array, z: Array) -> Guess:
    """Linear, and without its wiggles."""
    spread = at_redshifts(z)

    def guess(point: Values) -> tuple[Array, Array]:
        universe = expansion(point)
        today = point["logA"] + point["ns"] * np.log(k / 0.05) + 2 * _log_transfer(universe, k)
        return today[:, None] + 2 * spread @ potential(universe).log_growth, _features(universe)

    return guess


def sigma8() -> Guess:
    return lambda point: (np.asarray(_log_sigma8(point)), _features(expansion(point)))


def fsigma8(z: Array) -> Guess:
    spread = at_redshifts(z)

    def guess(point: Values) -> tuple[Array, Array]:
        universe = expansion(point)
        return _log_sigma8(point) + spread @ potential(universe).log_velocity, _features(universe)

    return guess


def reionisation() -> Guess:
    """Its redshift if it were sudden, and matter ruled."""

    def guess(point: Values) -> tuple[Array, Array]:
        universe = expansion(point)
        share = point["tau"] / universe.tau_max
        redshift = (1 + share * ((1 + HIGHEST_ZREI) ** 1.5 - 1)) ** (2 / 3) - 1
        return np.asarray(redshift), np.append(_features(universe), np.log1p(redshift))

    return guess


def inputs_alone(*axes: Array) -> Guess:
    zeros = np.zeros([len(each) for each in axes])
    return lambda point: (zeros, _features(expansion(point)))


def likelihood() -> Guess:
    """No model, but the spectra's own inputs and height, along which its ridges are straighter."""
    spectrum = scalars(np.ones(1))
    return lambda point: (np.zeros(()), np.append(spectrum(point)[1], _height(point)))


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


def _log_sigma8(point: Values) -> Any:
    """From a single wavenumber, near the one that counts most."""
    universe = expansion(point)
    k = np.array([0.2]) * universe.h
    primordial = point["logA"] + (point["ns"] - 1) * np.log(k / 0.05)
    return (primordial / 2 + np.log(k * k) + _log_transfer(universe, k))[0]


def _log_transfer(universe: Expansion, k: Array) -> Array:
    return np.log(shape(universe, k) / universe.matter) + potential(universe).left


@lru_cache(maxsize=4)
def _features(universe: Expansion) -> Array:
    """The densities' logarithms, the view's curvature, the potential's decay, early dark energy."""
    bending = universe.omk * (universe.h * universe.chi_star / HUBBLE_DISTANCE) ** 2
    early = universe.dark_energy / universe.matter * 30 ** (3 * universe.w)
    densities = np.log([universe.ombh2, universe.matter])
    return np.array([*densities, bending, potential(universe).left, early])


@lru_cache(maxsize=4, typed=True)
def _lenses(universe: Expansion, log_amplitude: Any, tilt: Any) -> tuple[Any, Any]:
    """The logarithm of the large lenses' power, and of the small ones' over that."""
    large, small = potential(universe).lensing(_LENSES, log_amplitude, tilt)
    return large, small - large
