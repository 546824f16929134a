"""The expansion of a flat universe with massive neutrinos and w0-wa dark energy."""

import numpy as np

from emuherd.arrays import Array, Values
from emuherd.physics.constants import MASSLESS_NEUTRINOS, PHOTONS, SPEED_OF_LIGHT

#: Joins the relativistic and cold limits of the neutrinos' density (Komatsu et al. 2011, eq. 26).
_JOIN = 1.83


def omega_cb(cosmo: Values) -> float:
    """Omega h^2 of cold matter and baryons."""
    return cosmo["omega_m"] - cosmo["omega_nu"]


def total_density(cosmo: Values, a: Array) -> Array:
    """Omega(a) h(a)^2 a^3 of all components, which is constant while cold matter dominates."""

    def without_dark_energy(a: Array | float) -> Array:
        neutrinos = ((MASSLESS_NEUTRINOS / a) ** _JOIN + cosmo["omega_nu"] ** _JOIN) ** (1 / _JOIN)
        return neutrinos + PHOTONS / a + omega_cb(cosmo)

    evolution = a ** (-3 * (cosmo["w0"] + cosmo["wa"])) * np.exp(3 * cosmo["wa"] * (a - 1))
    return without_dark_energy(a) + (cosmo["h"] ** 2 - without_dark_energy(1.0)) * evolution


def cold_fraction(cosmo: Values, a: Array) -> Array:
    """Omega_cb(a): the share of cold matter and baryons in the critical density."""
    return omega_cb(cosmo) / total_density(cosmo, a)


def hubble_rate(cosmo: Values, a: Array) -> Array:
    """H in km/s/Mpc."""
    return 100 * np.sqrt(total_density(cosmo, a) / a**3)


def comoving_distance(cosmo: Values, z: Array | float) -> Array:
    """The comoving distance in Mpc, by Gauss's quadrature in ln a."""
    nodes, weights = np.polynomial.legendre.leggauss(24)
    e_folds = np.log1p(z)
    a = np.exp(-np.multiply.outer(e_folds, (nodes + 1) / 2))
    return SPEED_OF_LIGHT / (a * hubble_rate(cosmo, a)) @ weights * e_folds / 2


def redshift_at(cosmo: Values, distance: Array | float) -> Array:
    """The redshift at comoving distances in Mpc, which must lie before z = 20."""
    z = np.expm1(np.linspace(0, 1, 4000) ** 2 * np.log(21))
    return np.asarray(np.interp(distance, comoving_distance(cosmo, z), z))


def with_neutrinos(point: Values, cold: Array, linear_cold: Array, linear_total: Array) -> Array:
    """The power of all matter, from that of cold matter and baryons, with linear neutrinos.

    Heitmann et al. (2016), equation 13, with each amplitude weighted by its share of the mass. The
    neutrinos' is what the two linear amplitudes differ by.
    """
    share = 1 - point["omega_nu"] / point["omega_m"]
    return (share * (np.sqrt(cold) - np.sqrt(linear_cold)) + np.sqrt(linear_total)) ** 2
