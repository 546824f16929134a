"""Published fits of the halo mass function, for cold matter and baryons alone.

Each gives ln f(sigma), as f itself underflows for rare halos. Redshifts lie along the last axis.
"""

from typing import Any

import numpy as np

from emuherd.arrays import Array
from emuherd.physics.constants import CRITICAL_DENSITY

COLLAPSE_THRESHOLD = 1.686


def bhattacharya(variance: Array, z: Array) -> Array:
    """Friends-of-friends, b = 0.2: equations 16 and 17 of Heitmann et al. (2016)."""
    amplitude, a, p, q = 0.333 / (1 + z) ** 0.11, 0.788 / (1 + z) ** 0.01, 0.807, 1.795
    peak = a * COLLAPSE_THRESHOLD**2 / variance
    log_f: Array = np.log(amplitude * np.sqrt(2 / np.pi) * (1 + peak**-p) * peak ** (q / 2))
    return log_f - peak / 2


def watson(variance: Array) -> Array:
    """Friends-of-friends, b = 0.2 (Watson et al. 2013, equation 12)."""
    return np.log(0.282 * (1 + (1.406**2 / variance) ** (2.163 / 2))) - 1.210 / variance


def despali(variance: Array, cold: Array, contrast: Array) -> Array:
    """Spheres at this contrast to the mean density, which is the share `cold` of the critical one.

    Despali et al. (2016), equations 7 and 12, with Bryan and Norman's virial density.
    """
    x = np.log10(contrast * cold / (18 * np.pi**2 + 82 * (cold - 1) - 39 * (cold - 1) ** 2))
    a, p = 0.7665 + x * (0.2263 + 0.4332 * x), 0.2488 + x * (0.2554 - 0.1151 * x)
    peak = a * COLLAPSE_THRESHOLD**2 / variance
    return np.log((0.3292 - 0.1362 * x) * (1 + peak**-p) * np.sqrt(2 / np.pi * peak)) - peak / 2


def tinker_bias(nu: Array) -> Array:
    """The linear bias of spheres at 200 times the mean density (Tinker et al. 2010)."""
    y = np.log10(200)
    a, cut = 0.44 * y - 0.88, np.exp(-((4 / y) ** 4))
    light = (1 + 0.24 * y * cut) * nu**a / (nu**a + COLLAPSE_THRESHOLD**a)
    return 1 - light + 0.183 * nu**1.5 + (0.019 + 0.107 * y + 0.19 * cut) * nu**2.4


def log_mass_function(mass: Array, z: Array, k: Array, power: Array, omega_cb: Any) -> Array:
    """ln of Bhattacharya's dn/dlnM in 1/Mpc^3, with shape (mass, z)."""
    variance, log_scale = variances(mass, k, power, omega_cb)
    return bhattacharya(variance, z) + log_scale


def wavenumbers_in_box(k: Array, side: float, count: int) -> Array:
    """Return so many wavenumbers over the range of `k`, without those too long for a box.

    A box lacks its k = 0 mode. The cut removes a sphere in k with the volume of that mode.
    """
    return np.geomspace(max(k[0], (6 * np.pi**2) ** (1 / 3) / side), k[-1], count)


def variances(mass: Array, k: Array, power: Array, omega_cb: Any) -> tuple[Array, Array]:
    """sigma^2, and ln of dn/dlnM over f, each of shape (mass, z).

    `mass` is in solar masses, `k` in 1/Mpc, and `power`, of shape (k, z), in Mpc^3.
    """
    density = CRITICAL_DENSITY * omega_cb
    x = np.outer((3 * mass / (4 * np.pi * density)) ** (1 / 3), k)
    window = (np.sin(x) / x - np.cos(x)) / (x * x) * 3.0
    steps = np.diff(np.log(k))
    trapezoid = (np.append(steps, 0) + np.append(0, steps)) / 2
    weighted = (trapezoid * k**3 / (2 * np.pi**2))[:, None] * power
    variance = window**2 @ weighted
    # x dW/dx = 3 (sin x / x - W), and R is the cube root of M.
    slope = (window * (window - np.sin(x) / x)) @ weighted / variance
    return variance, np.log(density / mass[:, None] * slope)
