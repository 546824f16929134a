"""A rough model of the late gravitational potential, and of the lensing that it causes."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from emuherd.arrays import Array
from emuherd.baselines.cmb.expansion import Expansion, unit_gauss
from emuherd.baselines.constants import HUBBLE_DISTANCE

_COUNT = 16
_FIRST_ROOT = 0.08  # Of the scale factor. Little lensing comes from before z = 150.
_NODES, _WEIGHTS = unit_gauss(_COUNT)
_ROOTS = _FIRST_ROOT + (1 - _FIRST_ROOT) * _NODES
_A, _STEPS = _ROOTS**2, (1 - _FIRST_ROOT) * _WEIGHTS
#: From values at the nodes to their Legendre series, and to their integrals in sqrt(a) so far.
_SERIES = np.linalg.inv(legendre.legvander(2 * _NODES - 1, _COUNT - 1))
_CUMULATIVE = legendre.legvander(2 * _NODES - 1, _COUNT) @ legendre.legint(
    _SERIES, lbnd=-1, scl=(1 - _FIRST_ROOT) / 2
)


@dataclass(frozen=True)
class BoostConstants:
    """Nonlinear over linear power is (1 + (scale^2 Delta^2)^inner)^outer.

    scripts/fit_lensing_boost.py fits these. Saved emulators rest on them, so they never change.
    """

    scale: float = 1.0
    inner: float = 0.8
    outer: float = 0.4


BOOST = BoostConstants()


def at_redshifts(z: Array) -> Array:
    """The matrix from values at the nodes to those at these redshifts."""
    place = ((1 + z) ** -0.5 - _FIRST_ROOT) / (1 - _FIRST_ROOT)
    return legendre.legvander(2 * place - 1, _COUNT - 1) @ _SERIES


def shape(universe: Expansion, k: Array) -> Array:
    """The transfer function without its wiggles (Eisenstein and Hu 1998, eqs. 26 to 31)."""
    matter, share = universe.cold, universe.ombh2 / universe.cold
    horizon = 44.5 * np.log(9.83 / matter) / np.sqrt(1 + 10 * universe.ombh2**0.75)
    alpha_gamma = 1 - share * (0.328 * np.log(431 * matter) - 0.38 * np.log(22.3 * matter) * share)
    square = (0.43 * horizon * k) ** 2
    q = 1.019 / matter * k / (alpha_gamma + (1 - alpha_gamma) / (1 + square * square))
    logarithm = np.log(2 * np.e + 1.8 * q)
    return logarithm / (logarithm + (14.2 + 731 / (1 + 62.5 * q)) * q * q)


class Potential:
    """The decay of the potential since matter dominated, and the lensing kernel."""

    def __init__(self, universe: Expansion) -> None:
        self._universe = universe
        density = universe.density(_A)
        # The growth rate is about Omega_m^gamma (Linder 2005). Radiation has no part in the decay.
        share = universe.matter * _A / (density - universe.radiation(_A))
        index = 0.55 + 0.035 * (1 + universe.w) * universe.dark_energy / (
            universe.dark_energy + 0.5
        )
        decay_rate = 2 * (share**index - 1) / _ROOTS
        #: The logarithm of what is left of the potential today.
        self.log_decay = _STEPS @ decay_rate
        self._decay = np.exp(_CUMULATIVE @ decay_rate)
        #: ln of the growth rate times the growth since today, at the nodes of `at_redshifts`.
        self.log_velocity = np.log(share**index * self._decay * _A) - self.log_decay
        distance_rate = 2 * HUBBLE_DISTANCE * _ROOTS / np.sqrt(density)
        radial = _STEPS @ distance_rate - _CUMULATIVE @ distance_rate
        self._distances, to_source = universe.transverse(
            np.array([radial, universe.chi_star - radial])
        )
        self._kernel = (
            _STEPS
            * distance_rate
            * (to_source / universe.transverse(universe.chi_star)) ** 2
            / self._distances
        )

    @property
    def log_growth(self) -> Array:
        """ln of the growth over today's, at the nodes of `at_redshifts`."""
        return np.log(self._decay * _A) - self.log_decay

    def lensing(
        self, ell: Array, log_amplitude: Any, tilt: Any, c: BoostConstants = BOOST
    ) -> Array:
        """ln of [L (L + 1)]^2 C / 2 pi by Limber's rule, with a crude boost on small scales."""
        k = (ell[:, None] + 0.5) / self._distances
        power = 0.36e-10 * np.exp(log_amplitude) * (k / 0.05) ** (tilt - 1)
        power = power * (shape(self._universe, k) * self._decay) ** 2
        poisson = 2 / 3 * c.scale * (k * HUBBLE_DISTANCE) ** 2 * _A / self._universe.matter
        boost = (1 + (power * poisson**2) ** c.inner) ** c.outer
        return np.log(4 * np.pi * ell * ((power * boost) @ self._kernel))


potential = lru_cache(maxsize=4)(Potential)
