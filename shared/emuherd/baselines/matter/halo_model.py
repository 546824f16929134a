"""A nonlinear spectrum with baryonic feedback: a small halo model after HMcode 2020.

Its constants are those of Mead et al. (2021), tables 2 and 5. Integrals are coarse sums, and
special functions have closed forms that are good to a few percent. Halofit would be quicker, but it
errs severalfold where sigma8 is far from 0.8.
"""

from typing import Any

import numpy as np

from emuherd.arrays import Array
from emuherd.baselines.baseline import Guess
from emuherd.baselines.constants import CRITICAL_DENSITY
from emuherd.baselines.matter.background import Densities, Epochs
from emuherd.baselines.matter.growth import WAVENUMBERS, GrowthAtRedshifts
from emuherd.baselines.matter.spectrum import SpectrumModel, from_growth_scales
from emuherd.interpolation import Interpolator
from emuherd.numerics.formulas import namespace, over_two_axes, sum_along, transposed
from emuherd.numerics.points import Points

#: Halos' Lagrangian radii in Mpc. One of a hundredth of the mass lies this many steps lower.
_FORMATION_STEPS = 6
_STEP = np.log(100) / 3 / _FORMATION_STEPS
_RADII = 60 * np.exp(_STEP * np.arange(-47, 1))
_HALOS = _RADII[_FORMATION_STEPS:]
_SLOPES = np.asarray(np.gradient(np.eye(len(_RADII)), _STEP, axis=1))[:, _FORMATION_STEPS:]
#: For integrals over the spectrum, in 1/Mpc; and where the one-halo term is worked out.
_K, _HALO_K = np.geomspace(1e-3, 2e4, 72), np.geomspace(0.01, 200, 22)
#: Radii around 8/h Mpc, between which sigma8 is a parabola.
_NEAR_EIGHT = np.array([8.0, 11.0, 15.0])
_PARABOLA = np.linalg.inv(np.vander(np.log(_NEAR_EIGHT), increasing=True))
#: Redshifts at which halos may have formed. The last but one is that of Dolag's correction.
_PAST = np.array([0, 0.2, 0.5, 0.9, 1.5, 2.5, 4.5, 10, 25])
_DELTA_C = 1.686


def _variance_weights(radii: Array) -> Array:
    """From Delta^2 at `_K` to the variance in spheres, on a grid that resolves their windows."""
    log_k = np.linspace(np.log(_K[0]), np.log(_K[-1]), 6000)
    x = np.outer(np.exp(log_k), radii)
    window = np.where(x > 0.01, 3 * (np.sin(x) - x * np.cos(x)) / x**3, 1)
    return Interpolator(np.log(_K), width=4).matrix(log_k).T @ window**2 * (log_k[1] - log_k[0])


def feedback_power(k: Array, z: Array) -> Guess:
    """The spectrum of all matter. A point needs `log_t_agn` beside Mira-Titan's parameters."""
    all_k, count = np.concatenate([k, _K]), len(k)
    model, past, epochs = SpectrumModel(all_k, z), GrowthAtRedshifts(_PAST), Epochs(1 / (1 + z))
    to_k = 2 * from_growth_scales(all_k.clip(*WAVENUMBERS[[0, -1]])).T
    to_variance, to_eight = _variance_weights(_RADII), _variance_weights(_NEAR_EIGHT)
    to_displacement = np.log(_K[1] / _K[0]) / 3 / _K**2
    from_halo_k = Interpolator(np.log(_HALO_K)).matrix(np.log(k.clip(*_HALO_K[[0, -1]]))).T

    def guess(point: Points) -> tuple[Array, Array]:
        xp, spectrum, h = point.xp, model(point), over_two_axes(point["h"])
        smooth = (spectrum.log_shape - spectrum.wiggle)[..., None, :]
        wiggle = spectrum.wiggle[..., None, :count]
        cold_growth = model.growth.log_growth(point, total=False)
        cold = xp.exp(cold_growth @ to_k[:, count:] + smooth[..., count:]) * _K**3 / (2 * np.pi**2)
        log_smooth = model.growth.log_growth(point, total=True) @ to_k[:, :count]
        log_smooth = log_smooth + smooth[..., :count]
        terms, log_eight = xp.log(cold @ to_eight) / 2 @ _PARABOLA.T, xp.log(8 / h)
        sigma8 = xp.exp(terms[..., :1] + log_eight * (terms[..., 1:2] + log_eight * terms[..., 2:]))
        density = Densities(point, epochs)
        halos = _Halos(
            point,
            xp.log(cold @ to_variance) / 2,
            (1 - density.dark_energy / density.total)[..., None],
        )
        formation = _formation(point, halos.log_delay, cold_growth[..., -1:], past, z)

        def one_halo(*arguments: Any) -> Array:
            power = xp.exp(xp.log(halos.power(*arguments)) @ from_halo_k)
            return power / (1 + (0.05618 * h * sigma8**-1.013 / k) ** 4)

        blurring = xp.exp(-xp.minimum(k * k * (cold @ to_displacement)[..., None], 100.0))
        loss = 0.2696 * sigma8**0.9403 / (1 + (0.05699 * h * sigma8**-1.089 / k) ** 2.853)
        two_halo = xp.exp(log_smooth) * (1 + (xp.exp(wiggle) - 1) * blurring)
        alpha = 1.875 * 1.603**halos.spectral_index
        clustered = 1 - over_two_axes(point["omega_nu"] / point["omega_m"])
        bloated = one_halo(5.196 * formation, 0.1281 * sigma8**-0.3644, clustered, 0.0)
        gravity = xp.log((two_halo * (1 - loss)) ** alpha + bloated**alpha) / alpha
        concentration, shares = _feedback(point, halos.mass, clustered, z[:, None])
        with_gas = two_halo + one_halo(concentration * formation, 0.0, *shares)
        without = two_halo + one_halo(4 * formation, 0.0, clustered, 0.0)
        return transposed(gravity + xp.log(with_gas / without)), spectrum.features

    return guess


class _Halos:
    """Halos by redshift and radius, from ln sigma at `_RADII` and Omega_m at each redshift."""

    def __init__(self, point: Points, log_sigma: Array, omega_m: Array) -> None:
        xp, neutrinos = point.xp, over_two_axes(point["omega_nu"] / point["omega_m"])
        log_threshold = xp.log(_DELTA_C * (1 + 0.0053 * xp.log(omega_m)) * (1 - 0.041 * neutrinos))
        self._log_nu = log_nu = log_threshold - log_sigma[..., _FORMATION_STEPS:]
        #: ln of the growth at formation over that now, which is at most 0.
        self.log_delay = xp.minimum(log_threshold - log_sigma[..., :-_FORMATION_STEPS], 0.0)
        slope, scaled = -log_sigma @ _SLOPES, 0.707 * xp.exp(2 * log_nu)
        # Sheth and Tormen's share of the mass, times each halo's volume.
        share = 0.2161 * (1 + scaled**-0.3) * xp.exp(log_nu - xp.minimum(scaled / 2, 200.0))
        self._weights = share * slope * (_STEP * 4 * np.pi / 3 * _HALOS**3)
        #: The spectrum's slope where halos collapse.
        self.spectral_index = 2 * _near(log_nu, slope)[..., None] - 3
        excess = omega_m - 1  # Bryan and Norman's overdensity.
        overdensity = (177.7 + 82 * excess - 39 * excess**2) / omega_m * (1 + 0.763 * neutrinos)
        self._virial_radius = _HALOS * overdensity ** (-1 / 3)
        self.mass = over_two_axes(point["omega_m"]) * (4 * np.pi / 3 * CRITICAL_DENSITY * _HALOS**3)

    def power(self, concentration: Array, bloating: Any, diffuse: Any, stars: Any) -> Array:
        """The one-halo term at `_HALO_K`, with these shares of the mass in NFW halos and stars."""
        xp = namespace(concentration)
        scale = self._virial_radius * xp.exp(bloating * self._log_nu) / concentration
        x = scale[..., None] * _HALO_K
        # The transform of an endless NFW profile, which levels off at the mass that the halo has.
        endless = xp.log(1 + 1 / (x * x * (0.5 + 2.67 / (1 + 4 * x)))) / 2
        enclosed = xp.log(1 + concentration) - concentration / (1 + concentration)
        profile = (1 + (enclosed[..., None] / endless) ** 8) ** -0.125
        window = (diffuse + 0 * scale)[..., None] * profile + (stars + 0 * scale)[..., None]
        return sum_along(self._weights[..., None] * window * window, -2)


def _near(offsets: Array, values: Array) -> Array:
    """The values where the offsets pass through 0 along the last axis, or are nearest to it."""
    weights = (1 + (offsets / 0.4) ** 2) ** -8
    return sum_along(weights * values, -1) / sum_along(weights, -1)


def _formation(
    point: Points, log_delay: Array, log_growth: Array, past: GrowthAtRedshifts, z: Array
) -> Array:
    """(1 + z) at formation over (1 + z) now, with Dolag's correction for dark energy."""
    xp, history = point.xp, past.log_growth(point, total=False)[..., None, :, -1]
    lag = history + np.log1p(_PAST)  # ln(D / a), which is constant while matter dominates.
    then, now = (
        _near(height[..., None] - history[..., None, :], lag[..., None, :])
        for height in (log_growth + log_delay, log_growth)
    )
    matter = over_two_axes(point["omega_m"] / point["h"] ** 2)
    share = matter / (matter + (1 - matter) / (1 + z[:, None]) ** 3)
    lambda_lag = (
        2.5 * share / (share ** (4 / 7) - (1 - share) + (1 + share / 2) * (1 + (1 - share) / 70))
    )
    dolag = xp.exp(lag[..., -2:-1] - log_growth - np.log1p(z[:, None])) * lambda_lag
    return xp.exp(then - now - log_delay) * dolag


def _feedback(point: Points, mass: Array, clustered: Any, z: Array) -> tuple[Any, tuple[Any, Any]]:
    """The concentration's amplitude, and the shares of each halo that are diffuse and in stars."""
    xp, heat = point.xp, over_two_axes(point["log_t_agn"] - 7.8)

    def evolving(today: Any, rate: Any) -> Any:
        return today * xp.exp(np.log(10) * rate * z)

    baryons = over_two_axes(point["omega_b"] / point["omega_m"])
    stars = xp.minimum(evolving(0.0201 - 0.003 * heat, 0.409 + 0.0224 * heat), baryons)
    half_gas = xp.exp(np.log(10) * (13.87 + 1.81 * heat)) / over_two_axes(point["h"])
    gas = (baryons - stars) / (1 + (evolving(half_gas, 0.195 * heat - 0.108) / mass) ** 2)
    return evolving(3.44 - 0.496 * heat, -0.0671 - 0.0371 * heat), (
        clustered - baryons + gas,
        stars,
    )
