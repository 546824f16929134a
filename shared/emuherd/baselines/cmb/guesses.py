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
_LENSING_ELLS = np.array(
    [60.0, 1000.0]
)  # The multipoles that smooth the peaks, and that add power.
_LENSING_NODES = 24  # Its model is smooth, and costly at every multipole.


def acoustic_stretch(point: Values) -> Any:
    """The factor on ell that lines peaks up: 1 to 1.06 over Pico's range, as the job allows for."""
    if "theta_MC_100" in point:
        return point["theta_MC_100"] / 1.02
    return expansion(point).theta / (STRETCHED_ANGLES[0] if "H0" in point else 1.02)


def scalars(ell: Array) -> Guess:
    """The envelope of a scalar spectrum: As exp(-2 tau), with the tilt."""
    scale = np.log(ell / _PIVOT_ELL)

    def guess(point: Values) -> tuple[Array, Array]:
        universe = expansion(point)
        power, slope = _lensing_features(universe, point["logA"], point["ns"])
        # Peaks blur with the rms deflection, and not with its logarithm.
        features = np.append(_features(universe), [1e3 * np.exp(power / 2), slope])
        return _log_amplitude(point) + (point["ns"] - 1) * scale, features

    return guess


def tensors(ell: Array) -> Guess:
    """The envelope of a tensor spectrum: As exp(-2 tau)."""
    return lambda point: (_log_amplitude(point) + 0 * ell, _features(expansion(point)))


def lensing(ell: Array) -> Guess:
    """The lensing potential's spectrum."""
    nodes = np.geomspace(ell[0], ell[-1], _LENSING_NODES)
    to_nodes = Interpolator(np.log(nodes)).matrix(np.log(ell))

    def guess(point: Values) -> tuple[Array, Array]:
        universe, primordial = expansion(point), (point["logA"], point["ns"])
        model = to_nodes @ potential(universe).lensing(nodes, *primordial)
        return model, np.append(_features(universe), _lensing_features(universe, *primordial))

    return guess


def lensed_b_modes(ell: Array) -> Guess:
    """The E modes' amplitude times the lensing potential's spectrum.

    B modes at low ell come from lenses as small as the E modes, near ell = 500.
    """
    lensing_guess = lensing(np.hypot(ell, 500))

    def guess(point: Values) -> tuple[Array, Array]:
        model, features = lensing_guess(point)
        return model + _log_amplitude(point), features

    return guess


def transfer(k: Array) -> Guess:
    """The matter transfer function, without its wiggles."""

    def guess(point: Values) -> tuple[Array, Array]:
        universe = expansion(point)
        return _log_transfer(universe, k), _features(universe)

    return guess


def matter_power(k: Array, z: Array) -> Guess:
    """The linear matter spectrum, without its wiggles."""
    to_nodes = at_redshifts(z)

    def guess(point: Values) -> tuple[Array, Array]:
        universe = expansion(point)
        today = point["logA"] + point["ns"] * np.log(k / 0.05) + 2 * _log_transfer(universe, k)
        return today[:, None] + 2 * to_nodes @ potential(universe).log_growth, _features(universe)

    return guess


def sigma8() -> Guess:
    return lambda point: (np.asarray(_log_sigma8(point)), _features(expansion(point)))


def fsigma8(z: Array) -> Guess:
    to_nodes = at_redshifts(z)

    def guess(point: Values) -> tuple[Array, Array]:
        universe = expansion(point)
        return _log_sigma8(point) + to_nodes @ potential(universe).log_velocity, _features(universe)

    return guess


def reionisation() -> Guess:
    """The redshift of a sudden reionisation in a matter-dominated universe."""

    def guess(point: Values) -> tuple[Array, Array]:
        universe = expansion(point)
        share = point["tau"] / universe.tau_max
        redshift = (1 + share * ((1 + HIGHEST_ZREI) ** 1.5 - 1)) ** (2 / 3) - 1
        return np.asarray(redshift), np.append(_features(universe), np.log1p(redshift))

    return guess


def inputs_alone(*axes: Array) -> Guess:
    """No model, but only the extra inputs."""
    zeros = np.zeros([len(each) for each in axes])
    return lambda point: (zeros, _features(expansion(point)))


def likelihood() -> Guess:
    """No model, but a spectrum's inputs and amplitude, in which ln L's ridges are straighter."""
    spectrum = scalars(np.ones(1))
    return lambda point: (np.zeros(()), np.append(spectrum(point)[1], _log_amplitude(point)))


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
    """H0, Omega_m or Omega_de."""

    def guess(point: Values) -> tuple[Array, Array]:
        universe = expansion(point)
        values = {
            "H0": np.log(100 * universe.h),
            "omegam": np.log(universe.matter / universe.h**2),
            "omega_de": universe.dark_energy / universe.h**2,
        }
        return np.asarray(values[name]), _features(universe)

    return guess


def _log_amplitude(point: Values) -> Any:
    """ln of As exp(-2 tau), less a constant."""
    return point["logA"] - 3 - 2 * point["tau"]


def _log_sigma8(point: Values) -> Any:
    """ln sigma8 up to a constant, from a single wavenumber near the one that counts most."""
    universe = expansion(point)
    k = np.array([0.2]) * universe.h
    primordial = point["logA"] + (point["ns"] - 1) * np.log(k / 0.05)
    return (primordial / 2 + np.log(k * k) + _log_transfer(universe, k))[0]


def _log_transfer(universe: Expansion, k: Array) -> Array:
    return np.log(shape(universe, k) / universe.matter) + potential(universe).log_decay


@lru_cache(maxsize=4)
def _features(universe: Expansion) -> Array:
    """Extra inputs: ln of the densities, curvature, the potential's decay, early dark energy."""
    curvature = universe.omk * (universe.h * universe.chi_star / HUBBLE_DISTANCE) ** 2
    early = universe.dark_energy / universe.matter * 30 ** (3 * universe.w)
    densities = np.log([universe.ombh2, universe.matter])
    return np.array([*densities, curvature, potential(universe).log_decay, early])


@lru_cache(maxsize=4, typed=True)
def _lensing_features(universe: Expansion, log_amplitude: Any, tilt: Any) -> tuple[Any, Any]:
    """ln of the lensing power at ell = 60, and of that at ell = 1000 over it."""
    large, small = potential(universe).lensing(_LENSING_ELLS, log_amplitude, tilt)
    return large, small - large
