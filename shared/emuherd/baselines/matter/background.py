"""The expansion of a flat universe with massive neutrinos and w0-wa dark energy.

Densities are physical and comoving: Omega(a) h(a)^2 a^3, which is constant for cold matter.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from emuherd.arrays import Array, Values
from emuherd.baselines.constants import LEAST_DENSITY, MASSLESS_NEUTRINOS, NEUTRINO_JOIN, PHOTONS
from emuherd.numerics.formulas import join, over_two_axes, sin_and_cos
from emuherd.numerics.points import Points

PARAMETERS = ("omega_m", "omega_b", "sigma8", "h", "ns", "w0", "wa", "omega_nu")


class Epochs:
    """Scale factors, with the functions of them that no cosmology changes."""

    def __init__(self, a: Array) -> None:
        self.a = a
        self.photons = PHOTONS / a
        self.massless = MASSLESS_NEUTRINOS / a
        self.massless_joined = self.massless**NEUTRINO_JOIN
        #: Times (w0, wa), the logarithm of dark energy's density over today's.
        self.exponents = np.stack([-3 * np.log(a), 3 * (a - 1 - np.log(a))])


class Densities:
    """Each component's density at some epochs."""

    def __init__(self, point: Points, epochs: Epochs) -> None:
        self.cold = point["omega_m"] - point["omega_nu"]
        mass_joined = (point["omega_nu"] + LEAST_DENSITY) ** NEUTRINO_JOIN
        joined = epochs.massless_joined + mass_joined
        self.neutrinos: Array = joined ** (1 / NEUTRINO_JOIN)
        #: 3 p / rho of the neutrinos: 1 while relativistic, 0 once cold.
        self.relativistic: Array = epochs.massless_joined / joined
        neutrinos_today = (MASSLESS_NEUTRINOS**NEUTRINO_JOIN + mass_joined) ** (1 / NEUTRINO_JOIN)
        today = point["h"] ** 2 - self.cold - PHOTONS - neutrinos_today
        evolution = join(point["w0"], point["wa"]).dot(epochs.exponents)
        self.dark_energy: Array = today * point.xp.exp(evolution)
        self.clustering: Array = self.neutrinos + epochs.photons + self.cold
        self.total: Array = self.clustering + self.dark_energy


def hubble_rate(point: Points, epochs: Epochs) -> Array:
    """H in km/s/Mpc."""
    return 100 * point.xp.sqrt(Densities(point, epochs).total / epochs.a**3)


def with_neutrinos(
    point: Points, log_cold: Array, log_linear_cold: Array, log_linear_total: Array
) -> Array:
    """ln of the power of all matter, from that of cold matter and baryons, with linear neutrinos.

    Heitmann et al. (2016), equation 13, with each amplitude weighted by its share of the mass. The
    neutrinos' is what the two linear amplitudes differ by.
    """
    xp, share = point.xp, over_two_axes(1 - point["omega_nu"] / point["omega_m"])
    excess = xp.exp(log_cold / 2) - xp.exp(log_linear_cold / 2)
    return 2 * xp.log(share * excess + xp.exp(log_linear_total / 2))


def top_hat(x: Array) -> Array:
    """The Fourier transform of a sphere, at x = k R."""
    sin, cos = sin_and_cos(x)
    return (sin / x - cos) / (x * x) * 3.0


@dataclass(frozen=True)
class DragConstants:
    """scripts/fit_linear_baseline.py fits these. Baselines rest on them, so they never change."""

    redshift: float = 1060.0
    # Its powers of omega_b and omega_cb.
    baryons: float = 0.0475
    cold: float = 0.009


DRAG = DragConstants()


def drag_redshift(point: Values, c: DragConstants = DRAG) -> Any:
    """The redshift at which baryons decouple from photons: a power law fitted to CAMB."""
    cold = point["omega_m"] - point["omega_nu"]
    return c.redshift * (point["omega_b"] / 0.02237) ** c.baryons * (cold / 0.142) ** c.cold
