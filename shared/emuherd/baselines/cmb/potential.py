"""A rough model of the late gravitational potential, and of the lensing that it causes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from emuherd.arrays import Array
from emuherd.baselines.cmb.expansion import Expansion, expansion, unit_gauss
from emuherd.baselines.constants import HUBBLE_DISTANCE
from emuherd.numerics.formulas import join, scalar, take
from emuherd.numerics.points import Points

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
_REMAINING = (_STEPS - _CUMULATIVE).T
#: It makes Planck 2018's sigma8 of 0.811 give its logA of 3.045.
_SIGMA8_OFFSET = -6.964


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
    xp, matter, share = universe.xp, universe.cold, universe.ombh2 / universe.cold
    horizon = 44.5 * xp.log(9.83 / matter) / (1 + 10 * universe.ombh2**0.75) ** 0.5
    alpha_gamma = 1 - share * (0.328 * xp.log(431 * matter) - 0.38 * xp.log(22.3 * matter) * share)
    square = (0.43 * horizon * k) ** 2
    q = 1.019 / matter * k / (alpha_gamma + (1 - alpha_gamma) / (1 + square * square))
    logarithm = xp.log(2 * np.e + 1.8 * q)
    return logarithm / (logarithm + (14.2 + 731 / (1 + 62.5 * q)) * q * q)


class Potential:
    """The decay of the potential since matter dominated, and the lensing kernel."""

    def __init__(self, points: Points) -> None:
        self._universe = universe = expansion(points)
        self._tilt = points["ns"]
        self._density = universe.density(_A)
        # The growth rate is about Omega_m^gamma (Linder 2005). Radiation has no part in the decay.
        share = universe.matter * _A / (self._density - universe.radiation(_A))
        dark_share = universe.dark_energy / (universe.dark_energy + 0.5)
        self._growth_rate = share ** (0.55 + 0.035 * (1 + universe.w) * dark_share)
        decay_rate = 2 * (self._growth_rate - 1) / _ROOTS
        #: The logarithm of what is left of the potential today.
        self.log_decay = scalar(decay_rate @ _STEPS)
        self._decay = points.xp.exp(decay_rate @ _CUMULATIVE.T)
        #: logA, which follows roughly from sigma8 where that is the parameter.
        self.log_amplitude = points["logA"] if "logA" in points else self._from(points["sigma8"])

    def _from(self, sigma8: Any) -> Any:
        xp, k = self._universe.xp, 0.2 * self._universe.h
        transfer = xp.log(k * k * shape(self._universe, k) / self._universe.matter) + self.log_decay
        return (
            2 * (xp.log(sigma8) - transfer) - (self._tilt - 1) * xp.log(k / 0.05) + _SIGMA8_OFFSET
        )

    @property
    def log_growth(self) -> Array:
        """ln of the growth over today's, at the nodes of `at_redshifts`."""
        return self._universe.xp.log(self._decay * _A) - self.log_decay

    @property
    def log_velocity(self) -> Array:
        """ln of the growth rate times that."""
        return self._universe.xp.log(self._growth_rate) + self.log_growth

    def lensing(self, ell: Array, c: BoostConstants = BOOST) -> Array:
        """ln of [L (L + 1)]^2 C / 2 pi by Limber's rule, with a crude boost on small scales."""
        distances, kernel = self._lensing_kernel
        # Multipoles and nodes share one axis, so that scalars broadcast against both.
        xp, node = self._universe.xp, np.arange(len(ell) * _COUNT) % _COUNT
        k = (ell + 0.5).repeat(_COUNT) / take(distances, node)
        power = 0.36e-10 * xp.exp(self.log_amplitude) * (k / 0.05) ** (self._tilt - 1)
        power = power * (shape(self._universe, k) * take(self._decay, node)) ** 2
        poisson = 2 / 3 * c.scale * HUBBLE_DISTANCE**2 / self._universe.matter * k * k * _A[node]
        boosted = power * (1 + (power * poisson**2) ** c.inner) ** c.outer
        rows = boosted.reshape(*boosted.shape[:-1], len(ell), _COUNT)
        return xp.log(4 * np.pi * ell * (rows @ kernel[..., None])[..., 0])

    @cached_property
    def _lensing_kernel(self) -> tuple[Array, Array]:
        """The transverse distance to each node, and its weight in Limber's integral."""
        universe = self._universe
        distance_rate = 2 * HUBBLE_DISTANCE * _ROOTS / universe.xp.sqrt(self._density)
        radial = distance_rate @ _REMAINING
        transverse = universe.transverse(
            join(radial, universe.chi_star - radial, universe.chi_star)
        )
        distances, to_source = transverse[..., :_COUNT], transverse[..., _COUNT:-1]
        efficiency = to_source / transverse[..., -1:]
        return distances, _STEPS * distance_rate * efficiency**2 / distances


def potential(points: Points) -> Potential:
    """The potential at some points, which their baselines share."""
    return points.once(Potential)
