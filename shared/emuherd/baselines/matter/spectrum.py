"""A linear matter spectrum in closed form, normalised to sigma8.

The transfer function is the smooth one of Eisenstein and Hu (1998, equations 28 to 31) with one
damped wiggle. It follows how P(k) changes between models to about 0.5%, and leaves a common factor
of up to 15% to the emulator. scripts/fit_linear_baseline.py fits its constants.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss

from emuherd.arrays import Array
from emuherd.baselines.constants import HUBBLE_DISTANCE, PHOTONS
from emuherd.baselines.matter.background import Densities, Epochs, drag_redshift, top_hat
from emuherd.baselines.matter.growth import (
    GROWTH,
    WAVENUMBERS,
    GrowthAtRedshifts,
    GrowthConstants,
)
from emuherd.interpolation import Interpolator
from emuherd.numerics.formulas import join, scalar, split
from emuherd.numerics.points import Points

#: The dark-energy fraction at these scale factors is an input of the regression, over these sizes.
_FEATURE_A = np.array([2e-4, 1e-3, 0.02, 0.1, 0.3, 1.0])
_FEATURE_SIZE = np.array([0.015, 0.03, 0.05, 0.08, 0.13, 0.1])

# CAMB sums sigma8 by the trapezoid rule on its own grid, which coarsens fivefold at k r_drag = 65.
# That moves P(k) by 0.1% up or down with h. The same sum here gives that error as a feature.
_STEP = 0.0445
_INDEX = np.arange(-100, 36)
_SIGMA8_PHASES = 64.67 * np.exp(_STEP * _INDEX)
_COARSE_WEIGHTS = np.select([_INDEX < 0, _INDEX == 0, _INDEX % 5 == 0], [1.0, 3.0, 5.0])
_SIGMA8_SUMS = (_SIGMA8_PHASES**3 * np.array([np.ones(len(_INDEX)), _COARSE_WEIGHTS])).T
_ALIASING_SIZE = 7e-4
_TYPICAL_HORIZON = 147.0
_TYPICAL_DRAG_A = 1 / 1061


@dataclass(frozen=True)
class ShapeConstants:
    """The fitted constants of T(k). Saved emulators rest on the defaults, so those never change."""

    # Baryons lower the shape parameter by a step in (k r_drag)^4, and less if dark energy is early.
    suppression: float = 0.848
    suppression_early: float = 0.338
    step_height: float = 266.0
    step_knee: float = 271.0
    # Silk damping: its k in 1/Mpc, that k's powers of omega_b and omega_cb, and its steepness.
    silk: float = 0.1228
    silk_baryons: float = 0.651
    silk_cold: float = 0.492
    silk_early: float = 1.016
    silk_power: float = 1.622
    # The wiggle is a sine of k r_drag, which sets in as the cube of that.
    wiggle_height: float = 0.581
    wiggle_cold: float = -1.365
    wiggle_frequency: float = 0.9636
    wiggle_phase: float = 1.137
    wiggle_onset: float = 5.89


SHAPE = ShapeConstants()


class Spectrum(NamedTuple):
    """One universe's linear spectrum, in the pieces that the baselines use."""

    log_shape: Array  # ln P at each k, before growth, in Mpc^3.
    wiggle: Array  # The baryon wiggles' part of that.
    log_amplitude: Any  # ln As, up to a constant.
    sound_horizon: Any  # Mpc
    features: Array


# The sound horizon is an integral up to a typical drag epoch, and a short step from there.
_DRAG_NODES, _DRAG_WEIGHTS = leggauss(8)
_EPOCHS = Epochs(np.append(_TYPICAL_DRAG_A * np.append((_DRAG_NODES + 1) / 2, 1), _FEATURE_A))
_UNTIL_DRAG = np.append(_DRAG_WEIGHTS / 2 * _TYPICAL_DRAG_A, np.zeros(1 + len(_FEATURE_A)))


def from_growth_scales(k: Array) -> Array:
    """The matrix from values at the growth's WAVENUMBERS to values at these."""
    return Interpolator(np.log(WAVENUMBERS)).matrix(np.log(k))


@lru_cache(maxsize=16)
def _spectrum_formula(
    wavenumbers: tuple[float, ...], c: ShapeConstants, growth: GrowthConstants
) -> Callable[[Points], Spectrum]:
    """Baselines with the same wavenumbers get the same formula, and share its work."""
    k, today = np.array(wavenumbers), GrowthAtRedshifts(np.zeros(1), growth)
    to_sigma8 = 2 * from_growth_scales(_SIGMA8_PHASES / _TYPICAL_HORIZON).T

    def spectrum(point: Points) -> Spectrum:
        xp, density, a = point.xp, Densities(point, _EPOCHS), _EPOCHS.a
        slowness = ((3 + 2.25 / PHOTONS * point["omega_b"] * a) * a * density.total) ** -0.5
        last_step = 1 / (1 + drag_redshift(point)) - _TYPICAL_DRAG_A
        horizon = scalar(slowness.dot(_UNTIL_DRAG)) + last_step * scalar(slowness[..., 8])
        horizon = HUBBLE_DISTANCE * horizon
        sigma8_k = _SIGMA8_PHASES / horizon
        early = scalar(density.dark_energy[..., 10]) / density.cold
        shape, wiggle = _log_shape(join(k, sigma8_k), point, horizon, early, c)
        log_today = shape[..., len(k) :] + today.log_growth(point, total=True)[..., 0, :].dot(
            to_sigma8
        )
        terms = xp.exp(log_today) * top_hat(sigma8_k * (8 / point["h"])) ** 2
        total, coarse = split(terms.dot(_SIGMA8_SUMS))
        amplitude = xp.log(point["sigma8"] ** 2 * 2 * np.pi**2 / _STEP * horizon**3 / total)
        features = join(
            (density.dark_energy / density.total)[..., 9:] / _FEATURE_SIZE,
            xp.log(point["omega_nu"] + 1e-3) / 2.5,
            (coarse / total - 1) / _ALIASING_SIZE,
        )
        log_shape = shape[..., : len(k)] + amplitude
        return Spectrum(log_shape, wiggle[..., : len(k)], amplitude, horizon, features)

    return spectrum


class SpectrumModel:
    """Works out the linear spectrum at fixed wavenumbers and redshifts."""

    def __init__(
        self, k: Array, z: Array, shape: ShapeConstants = SHAPE, growth: GrowthConstants = GROWTH
    ) -> None:
        self.growth = GrowthAtRedshifts(z, growth)
        self._spectrum = _spectrum_formula(tuple(k.tolist()), shape, growth)
        self._to_k = 2 * from_growth_scales(k).T.copy()

    def __call__(self, point: Points) -> Spectrum:
        return point.once(self._spectrum)

    def log_power(self, point: Points, *, total: bool) -> Array:
        """ln P with the shape (z, k), of all matter or of cold matter and baryons."""
        growth = self.growth.log_growth(point, total=total)
        return growth @ self._to_k + self(point).log_shape[..., None, :]


def _log_shape(
    k: Array, point: Points, horizon: Any, early: Any, c: ShapeConstants
) -> tuple[Array, Array]:
    """ln of k^ns T(k)^2, and its wiggle. `early` is dark energy over cold matter at a = 0.001."""
    xp, cold = point.xp, point["omega_m"] - point["omega_nu"]
    baryons = point["omega_b"] / cold / (1 + c.suppression_early * early)
    log_cold = xp.log(cold)
    drop = (
        c.suppression * baryons * (0.328 * (6.066 + log_cold) - 0.38 * (3.105 + log_cold) * baryons)
    )
    phase = k * horizon
    squared = phase * phase
    step = (cold * drop * c.step_height) / (c.step_knee + squared * squared)
    q = k / ((cold * (1 - drop) / 1.0188) + step)
    inverse_transfer = 1.0 + (14.2 + 11.696 / (0.016 + q)) * q * q / xp.log(2 * np.e + 1.8 * q)

    silk = c.silk * (point["omega_b"] / 0.022) ** c.silk_baryons * (cold / 0.14) ** c.silk_cold
    log_k = xp.log(k * 20.0)  # From the pivot, 0.05/Mpc.
    # Past the cap the wiggle is long gone, and exp would take its slow path to underflow.
    damping = xp.exp(xp.minimum(c.silk_power * log_k, 7.0)) * -(
        (20 * silk * (1 + c.silk_early * early)) ** -c.silk_power
    )
    height = c.wiggle_height * baryons * (cold / 0.14) ** c.wiggle_cold
    wiggle = (
        xp.sin(c.wiggle_frequency * phase + c.wiggle_phase)
        * xp.exp(damping)
        / (1 / height + c.wiggle_onset / height / (squared * phase))
    )
    return point["ns"] * log_k - 2.0 * xp.log(inverse_transfer) + wiggle, wiggle
