"""The friends-of-friends (b = 0.2) mass function of Bhattacharya et al. (2011).

Equations 16 and 17 of Heitmann et al. (2016), for cold matter and baryons alone.
"""

from typing import Any

import numpy as np

from emuherd.arrays import Array
from emuherd.cosmology import CRITICAL_DENSITY, top_hat

COLLAPSE_THRESHOLD = 1.686


def multiplicity(variance: Array, z: Array) -> Array:
    """ln f(sigma, z), as f itself underflows for rare halos."""
    amplitude, a, p, q = 0.333 / (1 + z) ** 0.11, 0.788 / (1 + z) ** 0.01, 0.807, 1.795
    peak = a * COLLAPSE_THRESHOLD**2 / variance
    log_f: Array = np.log(amplitude * np.sqrt(2 / np.pi) * (1 + peak**-p) * peak ** (q / 2))
    return log_f - peak / 2


def log_mass_function(mass: Array, z: Array, k: Array, power: Array, omega_cb: Any) -> Array:
    """ln of dn/dlnM in 1/Mpc^3, with shape (mass, z).

    `mass` is in solar masses, `k` in 1/Mpc, and `power`, of shape (k, z), in Mpc^3.
    """
    density = CRITICAL_DENSITY * omega_cb
    x = np.outer((3 * mass / (4 * np.pi * density)) ** (1 / 3), k)
    window = top_hat(x)
    steps = np.diff(np.log(k))
    trapezoid = (np.append(steps, 0) + np.append(0, steps)) / 2
    weighted = (trapezoid * k**3 / (2 * np.pi**2))[:, None] * power
    variance = window**2 @ weighted
    # x dW/dx = 3 (sin x / x - W), and R is the cube root of M.
    slope = (window * (window - np.sin(x) / x)) @ weighted / variance
    return multiplicity(variance, z) + np.log(density / mass[:, None] * slope)
