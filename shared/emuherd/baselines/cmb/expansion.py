"""The expansion of a curved wCDM universe that is given by its acoustic angle, as CMB fits are.

It follows CAMB's `cosmomc_theta` to three parts in 10^5, so it tells in microseconds where CAMB
will find a model.
"""

import math
from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial.legendre import leggauss

from emuherd.arrays import Array, Values
from emuherd.baselines.constants import (
    DENSITY_PER_EV,
    HUBBLE_DISTANCE,
    LEAST_DENSITY,
    MASSLESS_NEUTRINOS,
    NEUTRINO_JOIN,
    PHOTONS,
    STANDARD_NNU,
)
from emuherd.numerics.formulas import find_root, powers, rows, scalar, split
from emuherd.numerics.points import Points, as_points

PARAMETERS = ("ombh2", "omch2", "theta_MC_100", "tau", "logA", "ns", "omk", "r", "w", "mnu")
#: The range of H0 / (100 km/s/Mpc) that is searched for the angle: Pico's prior.
LOWEST_H, HIGHEST_H = 0.3, 1.0
#: In a box with H0 for the angle, peaks are lined up over this wider range of theta_MC_100.
STRETCHED_ANGLES = (0.92, 1.16)
HIGHEST_ZREI = 50  # CAMB looks no further.

#: Parameters that may stand in for one of those. thetastar_100 is within 0.1% of theta_MC_100.
_STAND_INS = {
    **dict.fromkeys(("H0", "thetastar_100"), "theta_MC_100"),
    **dict.fromkeys(("omnuh2", "omnuh2_active"), "mnu"),
    "zrei": "tau",
    "sigma8": "logA",
}
#: Thomson depth for each unit of ombh2 over c / (100 km/s/Mpc), with helium singly ionised.
_OPACITY = 0.0691 * 0.816
_MAX_STEPS = 12


def unit_gauss(count: int) -> tuple[Array, Array]:
    """Nodes and weights of Gauss's rule from 0 to 1."""
    nodes, weights = leggauss(count)
    return (nodes + 1) / 2, weights / 2


# In sqrt(a), which is linear in its value at last scattering: before that, and since.
(_T0, _W0), (_T1, _W1) = unit_gauss(8), unit_gauss(24)
_ROOT_SLOPE, _ROOT_START = np.append(_T0, 1 - _T1), np.append(0 * _T0, _T1)
_EARLY, _LATE = np.append(_W0, 0 * _W1), np.append(0 * _W0, _W1)
_IONISED = _T1 + (1 - _T1) / np.sqrt(1 + HIGHEST_ZREI)
_IONISED_WEIGHTS = 2 * _W1 * (1 - 1 / np.sqrt(1 + HIGHEST_ZREI)) / _IONISED**3
_SINH_SERIES = np.array([1 / math.factorial(2 * n + 1) for n in range(11)])


class Expansion:
    """The background of one universe, or of arrays of them.

    Densities are Omega(a) h(a)^2 a^4, which is constant for radiation. Lengths are in Mpc.
    """

    def __init__(self, points: Points) -> None:
        self.xp = xp = points.xp
        self.ombh2 = ombh2 = points["ombh2"]
        self.omk, self.w, self._wa = points["omk"], points["w"], points.get("wa")
        t_cmb_ratio = points.get("TCMB", 2.7255) / 2.7255
        species = points.get("nnu", STANDARD_NNU) / STANDARD_NNU - 1 / 3
        #: Photons and the massless neutrinos; and the massive one while it is relativistic.
        self._massless = t_cmb_ratio**4 * (PHOTONS + MASSLESS_NEUTRINOS * species)
        self._relativistic = t_cmb_ratio**4 * MASSLESS_NEUTRINOS / 3
        self.cold = ombh2 + points["omch2"]
        mass = points.get("mnu", 0) + points.get("meffsterile", 0)
        self.neutrino = DENSITY_PER_EV * t_cmb_ratio**3 * mass + LEAST_DENSITY
        if "mnu" not in points:
            self.neutrino = self.neutrino + points.get("omnuh2", points.get("omnuh2_active"))
        self.matter = self.cold + self.neutrino
        # Hu and Sugiyama 1996, eq. E-1.
        slope = 0.0783 * ombh2**-0.238 / (1 + 39.5 * ombh2**0.763)
        power = 0.560 / (1 + 21.1 * ombh2**1.81)
        self.zstar = 1048 * (1 + 0.00124 * ombh2**-0.738) * (1 + slope * self.matter**power)
        self._density_today = self.cold + self._radiation_and_neutrino(self.neutrino)
        root = (1 + self.zstar) ** -0.5
        roots = root * _ROOT_SLOPE + _ROOT_START
        a = roots * roots
        self._base, self._per_h2 = self._densities(a)
        early = 2 * root * roots * _EARLY
        sound = early / xp.sqrt(3 + 9e4 * ombh2 * a)
        late = 2 * (1 - root) * roots * _LATE
        #: Weights for the sound horizon, the distance to it, and the conformal time until it.
        self._quadratures = rows(sound, late, early)
        self.theta: Any = points.get("thetastar_100", points.get("theta_MC_100"))
        if "H0" in points:
            self.__dict__["h"] = points["H0"] / 100
            self.theta = self._angle(self.h)[0]

    @property
    def phantom_crossing(self) -> Any:
        """Above 0 where w lies on one side of -1 today, and on the other at early times."""
        return -(1 + self.w) * (1 + self.w + (0 if self._wa is None else self._wa))

    @cached_property
    def h(self) -> Any:
        """H0 / (100 km/s/Mpc), by Newton's method in ln h.

        It starts from below, as an open model's angle falls again at large h.
        """
        xp = self.xp

        def newton(h: Any) -> tuple[Any, Any]:
            theta, slope = self._angle_at_lowest_h if h is LOWEST_H else self._angle(h)
            step = xp.minimum(xp.log(self.theta / theta) / slope, 1.0)
            h = xp.minimum(h * xp.exp(step), 1.01 * HIGHEST_H)
            return float(h) if isinstance(h, float) else h, step

        return find_root(
            newton, lambda h: self._angle(h)[0] - self.theta, LOWEST_H, 1e-7, _MAX_STEPS
        )

    @cached_property
    def dark_energy(self) -> Any:
        """Omega h^2 of dark energy today."""
        return self.h**2 * (1 - self.omk) - self._density_today

    @cached_property
    def chi_star(self) -> Any:
        """The radial distance to last scattering."""
        return HUBBLE_DISTANCE * self._integrals(self._inverse_rate(self.h))[1]

    @cached_property
    def tau_max(self) -> Any:
        """The optical depth if reionisation came as early as CAMB allows."""
        return _OPACITY * self.ombh2 * scalar(self.density(_IONISED**2) ** -0.5 @ _IONISED_WEIGHTS)

    def density(self, a: Array) -> Array:
        """The total density at these scale factors."""
        base, per_h2 = self._densities(a)
        return base + self.h**2 * per_h2

    def transverse(self, distance: Any) -> Any:
        """The transverse comoving distance at each of an array of radial ones."""
        square = self.omk * (self.h * distance / HUBBLE_DISTANCE) ** 2
        series = _SINH_SERIES @ powers(square.reshape(-1), len(_SINH_SERIES))
        return distance * series.reshape(square.shape)

    def radiation(self, a: Array) -> Array:
        """What `density` has beyond matter, curvature and dark energy."""
        return self._radiation_and_neutrino(self.neutrino * a) - self.neutrino * a

    def theta_at(self, h: float) -> Any:
        """100 theta_MC, if h had this value."""
        return (self._angle_at_lowest_h if h == LOWEST_H else self._angle(h))[0]

    def horizon_angle_at(self, h: float) -> Any:
        """How far round a closed universe light has come, in radians; 0 if it isn't closed."""
        _, since, before = self._integrals(self._inverse_rate(h))
        return h * (before + since) * self.xp.sqrt(self.xp.maximum(-self.omk, 0))

    @cached_property
    def _angle_at_lowest_h(self) -> tuple[Any, Any]:
        return self._angle(LOWEST_H)

    def _integrals(self, values: Array) -> list[Any]:
        return split((self._quadratures @ values[..., None])[..., 0])

    def _densities(self, a: Array) -> tuple[Array, Array]:
        """Two arrays, of which the first plus h^2 times the second is the total density."""
        dark = a ** (1 - 3 * self.w)
        if self._wa is not None:
            dark = dark * self.xp.exp(3 * self._wa * (a - 1 - self.xp.log(a)))
        base = self.cold * a + self._radiation_and_neutrino(self.neutrino * a)
        return base - self._density_today * dark, dark + self.omk * (a * a - dark)

    def _radiation_and_neutrino(self, cold_neutrino: Any) -> Any:
        """Radiation, with a neutrino that would have this density if it were cold."""
        joined = self._relativistic**NEUTRINO_JOIN + cold_neutrino**NEUTRINO_JOIN
        return self._massless + joined ** (1 / NEUTRINO_JOIN)

    def _inverse_rate(self, h: Any) -> Array:
        """1 / sqrt(density), clipped at 1e-12 so that a bouncing model gives a huge integral."""
        return 1 / self.xp.sqrt(self.xp.maximum(self._base + h * h * self._per_h2, 1e-12))

    def _angle(self, h: Any) -> tuple[Any, Any]:
        """100 theta, and its logarithmic slope in h."""
        inverse_rate = self._inverse_rate(h)
        horizon, distance, _ = self._integrals(inverse_rate)
        horizon_change, distance_change, _ = self._integrals(
            inverse_rate * inverse_rate * inverse_rate * self._per_h2
        )
        horizon_slope = -h * h * horizon_change / horizon
        distance_slope = -h * h * distance_change / distance
        sinh_ratio, cosh = _sinh_over(self.omk * (h * distance) ** 2)
        theta = 100 * horizon / (distance * sinh_ratio)
        return theta, horizon_slope + 1 - (1 + distance_slope) * cosh / sinh_ratio


def expansion(values: Values) -> Expansion:
    """The background at some points, which their constraints and baselines share."""
    return as_points(values).once(Expansion)


def with_stand_ins(names: Collection[str]) -> set[str]:
    """These names, and the parameters that some of them stand in for."""
    return {*names, *(_STAND_INS[name] for name in names if name in _STAND_INS)}


def _sinh_over(square: Any) -> tuple[Any, Any]:
    """sinh(x) / x and cosh(x) from x^2, by series, which pass smoothly from open to closed."""
    sinh = cosh = 1.0
    for even in range(20, 0, -2):
        sinh = 1 + square * sinh / (even * (even + 1))
        cosh = 1 + square * cosh / (even * (even - 1))
    return sinh, cosh
