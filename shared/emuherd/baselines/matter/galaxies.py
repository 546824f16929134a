"""A rough halo model of galaxies at z = 0.55, for Zheng et al.'s (2007) HOD in M200m.

Halos follow Despali et al. (2016), with the bias of Tinker et al. (2010). A satellite's profile is
a sum of Gaussians, so that pairs within a halo have a closed form in every statistic. Pairs between
halos follow the linear spectrum. Its constants are round numbers, and none is fitted.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from emuherd.arrays import Array
from emuherd.baselines.baseline import Baseline, Guess
from emuherd.baselines.constants import CRITICAL_DENSITY
from emuherd.baselines.matter.background import PARAMETERS, Densities, Epochs, top_hat
from emuherd.baselines.matter.mass_functions import COLLAPSE_THRESHOLD, despali
from emuherd.baselines.matter.spectrum import SpectrumModel
from emuherd.interpolation import Interpolator
from emuherd.numerics.formulas import join, scalar, sum_along
from emuherd.numerics.points import Points

_Z, _PIMAX = 0.55, 60.0
_EPOCH = Epochs(np.array([1 / (1 + _Z)]))
#: Halos are listed by their Lagrangian radius in Mpc, so that windows and profiles are constants.
_RADII = np.geomspace(1.6, 40, 48)
_MASS_STEP = 3 * np.log(_RADII[1] / _RADII[0])
_R200 = _RADII / 200 ** (1 / 3)
_K = np.geomspace(2e-3, 8, 90)
_DELTA = _K**3 / (2 * np.pi**2) * np.log(_K[1] / _K[0])
_WINDOW = top_hat(np.outer(_K, _RADII))
_VARIANCE = _DELTA[:, None] * _WINDOW**2
_SLOPE = _DELTA[:, None] * _WINDOW * (_WINDOW - np.sinc(np.outer(_K, _RADII) / np.pi))
#: A profile's shares, and their widths along one axis in units of R200m.
_SHARES, _WIDTHS = np.array([0.12, 0.33, 0.55]), np.array([0.05, 0.16, 0.42])
#: Virial motions stretch a halo by so many R200m along the line of sight.
_FINGER = 5.0
_SEPARATIONS = np.geomspace(0.05, 100, 48)
_LOG_200 = np.log10(200)
_CUT = np.exp(-((4 / _LOG_200) ** 4))


class Population(NamedTuple):
    """One universe's galaxies. Pairs within halos are by radius, over the squared density."""

    density: Any
    bias: Any
    growth_rate: Any
    power: Array
    apart: Array
    with_central: Array
    among_satellites: Array
    features: Array


_SPECTRUM = SpectrumModel(_K, np.array([_Z]))


def _population(point: Points) -> Population:
    xp, densities = point.xp, Densities(point, _EPOCH)
    power = xp.exp(_SPECTRUM.log_power(point, total=False)[..., 0, :])
    variance, cold = power.dot(_VARIANCE), densities.cold / scalar(densities.total[..., 0])
    mass = 4 / 3 * np.pi * CRITICAL_DENSITY * densities.cold * _RADII**3
    halos = xp.exp(despali(variance, cold, np.array(200))) * power.dot(_SLOPE) / variance
    halos = halos * (_MASS_STEP / (4 / 3 * np.pi * _RADII**3))
    nu = COLLAPSE_THRESHOLD / variance**0.5
    low = nu ** (0.44 * _LOG_200 - 0.88)
    low = (
        (1 + 0.24 * _LOG_200 * _CUT) * low / (low + COLLAPSE_THRESHOLD ** (0.44 * _LOG_200 - 0.88))
    )
    bias = 1 - low + 0.183 * nu**1.5 + (0.019 + 0.107 * _LOG_200 + 0.19 * _CUT) * nu**2.4

    step = (xp.log10(mass) - point["log_mmin"]) / point["sigma_logm"]
    centrals = halos * (1 + xp.tanh(step * (1.128 + 0.101 * step * step))) / 2  # That is erf.
    above = (mass - point["kappa"] * 10.0 ** point["log_mmin"]) / mass
    # Rounded off, or the sum over nodes would have kinks.
    above = mass * (above + (above * above + 0.003) ** 0.5) / 2
    each = xp.exp(point["alpha"] * (xp.log(above) - np.log(10) * point["log_m1"]))
    galaxies = centrals * (1 + each)
    density = scalar(sum_along(galaxies, -1))
    bias = scalar(sum_along(galaxies * bias, -1)) / density
    satellites = centrals * each / density**2
    features = join(xp.log(variance[..., 24:25]) / 0.6, cold / 0.4)
    size = scalar(centrals.dot(_R200)) / scalar(sum_along(centrals, -1))
    apart = power.dot(_TO_CORRELATION) / (1 + (size / _SEPARATIONS) ** 4)  # Halos don't overlap.
    return Population(
        density, bias, cold**0.55, power, apart, 2 * satellites, satellites * each, features
    )


def _within_halos(statistic: Callable[[Array, Array], Array]) -> tuple[Array, Array]:
    """What a pair adds, as (radii, nodes), from a Gaussian's statistic by variances and stretch."""
    radii = _R200[:, None]
    central = sum(
        s * statistic((w * radii) ** 2, (_FINGER * radii) ** 2)
        for s, w in zip(_SHARES, _WIDTHS, strict=True)
    )
    mutual = sum(
        (2 - (i == j))
        * _SHARES[i]
        * _SHARES[j]
        * statistic((_WIDTHS[i] ** 2 + _WIDTHS[j] ** 2) * radii**2, 2 * (_FINGER * radii) ** 2)
        for i, j in combinations_with_replacement(range(len(_SHARES)), 2)
    )
    return np.asarray(central), np.asarray(mutual)


def _to_correlation(r: Array) -> Array:
    """The matrix from the linear spectrum to its xi, smoothed over 1 Mpc, as (k, r)."""
    k = np.arange(_K[0], 4, 0.002)
    weights = k**2 * 0.002 / (2 * np.pi**2) * np.exp(-(k**2) / 2)
    return Interpolator(np.log(_K)).matrix(np.log(k)).T @ (
        weights[:, None] * np.sinc(np.outer(k, r) / np.pi)
    )


_TO_CORRELATION = _to_correlation(_SEPARATIONS)


def _from_separations(r: Array) -> Array:
    return Interpolator(np.log(_SEPARATIONS)).matrix(np.log(r.clip(*_SEPARATIONS[[0, -1]]))).T


def _clustering(nodes: Array, *, statistic: str) -> Guess:
    mu = (np.arange(40)[:, None, None] + 0.5) / 40
    mu, mu_weights = np.sin(np.pi / 2 * mu), np.pi / 80 * np.cos(np.pi / 2 * mu)
    stretched = statistic in ("xi0", "pk0")

    def gaussian(variance: Array, finger: Array) -> Array:
        along = variance + stretched * finger
        if statistic == "wp":
            return np.exp(-(nodes**2) / (2 * variance)) / (2 * np.pi * variance)
        if statistic in ("pk", "pk0"):
            at = nodes**2 * (variance + (along - variance) * mu**2)
            return (mu_weights * np.exp(-at / 2)).sum(axis=0)
        at = nodes**2 * ((1 - mu**2) / variance + mu**2 / along)
        return (mu_weights * np.exp(-at / 2)).sum(axis=0) / (
            (2 * np.pi) ** 1.5 * variance * along**0.5
        )

    with_central, among_satellites = _within_halos(gaussian)
    if statistic in ("pk", "pk0"):
        at_k = Interpolator(np.log(_K)).matrix(np.log(nodes.clip(_K[0], _K[-1]))).T
    elif statistic == "wp":
        depths = np.append(0, np.geomspace(0.1, _PIMAX, 60))
        along = [_from_separations(np.hypot(nodes, depth)) for depth in depths]
        at_r = 2 * np.trapezoid(along, depths, axis=0)
    else:
        at_r = _from_separations(nodes)

    def guess(point: Points) -> tuple[Array, Array]:
        galaxies: Population = point.once(_population)
        b, f = galaxies.bias, stretched * galaxies.growth_rate
        between = galaxies.power.dot(at_k) if "pk" in statistic else galaxies.apart.dot(at_r)
        total = abs(between) * (b * b + 2 / 3 * b * f + f * f / 5)
        total = total + galaxies.with_central.dot(with_central)
        total = total + galaxies.among_satellites.dot(among_satellites)
        return point.xp.log(total), galaxies.features

    return guess


def _number_density() -> Guess:
    def guess(point: Points) -> tuple[Array, Array]:
        galaxies: Population = point.once(_population)
        return point.xp.log(galaxies.density), galaxies.features

    return guess


_SIGNED = ("xi2", "pk0", "pk2")
_baseline = partial(
    Baseline, parameters=(*PARAMETERS, "log_mmin", "sigma_logm", "log_m1", "alpha", "kappa")
)
BASELINES = {
    "hod_number_density/1": _baseline(_number_density, axes=()),
    **{
        f"hod_{name}/1": _baseline(
            partial(_clustering, statistic=statistic),
            axes=("k" if "pk" in name else "r",),
            positive=name not in _SIGNED,
            envelope=name in _SIGNED,
        )
        for name, statistic in {
            "xi": "xi",
            "wp": "wp",
            "xi0": "xi0",
            "xi2": "xi0",
            "galaxy_pk": "pk",
            "pk0": "pk0",
            "pk2": "pk0",
        }.items()
    },
}
