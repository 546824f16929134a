"""Halos' median concentration, from the linear spectrum (Diemer and Joyce 2019)."""

import numpy as np

from emuherd.arrays import Array, Values
from emuherd.physics.background import cold_fraction, omega_cb
from emuherd.physics.growth import growth
from emuherd.physics.mass_functions import COLLAPSE_THRESHOLD, variances

#: Their constants for the median.
_KAPPA, _A0, _A1, _B0, _B1, _C_ALPHA = 0.41, 2.45, 1.82, 3.20, 2.30, 0.21
_MASSES = np.geomspace(1e10, 3e16, 66)
_ITERATIONS = 40
#: Light halos feel the spectrum up to this k, in 1/Mpc. It goes on there as a power law.
_HIGHEST_K = 1000


def nfw_mass(x: Array) -> Array:
    """The mass of an NFW profile within x scale radii, over 4 pi rho_s r_s^3."""
    return np.log1p(x) - x / (1 + x)


def linear_variance(mass: Array, cosmo: Values, k: Array, power: Array) -> Array:
    """Return sigma^2 in the spheres that hold these masses."""
    fine_k = np.geomspace(k[0], _HIGHEST_K, 1500)
    log_power = np.interp(np.log([*fine_k, k[-1] / 2, k[-1]]), np.log(k), np.log(power))
    tail = (log_power[-1] - log_power[-2]) * np.log2(fine_k / k[-1]).clip(0)
    fine_power = np.exp(log_power[:-2] + tail)[:, None]
    return variances(mass, fine_k, fine_power, omega_cb(cosmo))[0][:, 0]


def median_c200c(mass: Array, cosmo: Values, z: float, k: Array, power: Array) -> Array:
    """Return c200c at these M200c. `power` is the linear one at z."""

    def log_variance(mass: Array) -> Array:
        return np.log(linear_variance(mass, cosmo, k, power))

    nu, step = COLLAPSE_THRESHOLD * np.exp(-log_variance(mass) / 2), 0.05
    lighter, heavier = (log_variance(_KAPPA**3 * mass * np.exp(x)) for x in (-step, step))
    slope = 3 * (lighter - heavier) / (2 * step)  # n_eff + 3
    target = _A0 * (1 + _A1 * slope) / nu * (1 + nu**2 / (_B0 * (1 + _B1 * slope)))
    x = np.full(len(mass), 5.0)
    for _ in range(_ITERATIONS):
        x = target * nfw_mass(x) ** ((2 + slope) / 6)
    return (1 - _C_ALPHA * (1 - growth(cosmo, np.array([1 / (1 + z)])).f)) * x


def median_c200m(mass: Array, cosmo: Values, z: float, k: Array, power: Array) -> Array:
    """Return c200m at these M200m, for the NFW profiles that have `median_c200c`."""
    c200c = c200m = median_c200c(_MASSES, cosmo, z, k, power)
    cold = cold_fraction(cosmo, np.array([1 / (1 + z)]))
    for _ in range(_ITERATIONS):
        c200m = c200c * (nfw_mass(c200m) / nfw_mass(c200c) / cold) ** (1 / 3)
    return np.interp(np.log(mass), np.log(_MASSES * nfw_mass(c200m) / nfw_mass(c200c)), c200m)
