"""Smoothing by process convolution (Higdon 2002): a curve is white noise convolved with a kernel.

The curve is the logarithm of the nonlinear spectrum over a linear one with damped baryon wiggles.
It is the sum of three processes. The first has a kernel that widens with k, for the broad rise. The
second has that kernel times the wiggles, so the data say how much of them is left. The third has a
narrow kernel, for their shift. All vanish on linear scales. Their amplitudes follow from the linear
spectrum and not from the data, so one matrix smooths both values and errors.
"""

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.spectra.linear import LinearSpectrum

#: The broad kernel's width in ln k, and the narrow one's in 1/Mpc: a fifth of a wiggle.
_BROAD, _NARROW = 0.5, 0.008
#: The prior amplitudes of the three processes.
_RISE, _WIGGLES, _RIPPLE = 0.5, 1.5, 0.002
#: In 1/Mpc. Silk damping has ended the wiggles by here.
_K_SILK = 0.2
#: Where a shell is sampled for its mean, in units of its width.
_SHELL_OFFSETS = np.linspace(-0.4, 0.4, 5)


def smoother(k_out: Array, k: Array, widths: Array, errors: Array, linear: LinearSpectrum) -> Array:
    """Return the matrix that takes shells' means, with independent errors, to the curve."""
    basis = _basis(np.append(k_out, shell_samples(k, widths)), linear)
    shells = basis[len(k_out) :].reshape(len(k), len(_SHELL_OFFSETS), -1).mean(axis=1)
    return _posterior_mean(basis[: len(k_out)], shells, errors)


def smooth_ratio(x_out: Array, x: Array, values: Array, errors: Array) -> Array:
    """Smooth the log ratio of the power at two resolutions. `x` is k times the coarser spacing.

    It vanishes as x^2 on large scales, and reaches a few where the coarser run is all shot noise.
    """
    all_x = np.append(x_out, x)
    basis = (0.08 * all_x**2 / np.hypot(1, all_x / 5))[:, None] * _kernels(np.log(all_x) / _BROAD)
    return _posterior_mean(basis[: len(x_out)], basis[len(x_out) :], errors) @ values


def shell_samples(k: Array, widths: Array) -> Array:
    """Return, for each shell, the wavenumbers over which to average."""
    return k[:, None] + np.outer(widths, _SHELL_OFFSETS)


def _posterior_mean(at_output: Array, at_data: Array, errors: Array) -> Array:
    """Return the matrix from data with these errors to the curve, given the basis at both."""
    at_data = at_data / errors[:, None]
    precision = at_data.T @ at_data + np.eye(at_data.shape[1])
    return at_output @ np.linalg.solve(precision, at_data.T / errors)


def _basis(k: Array, linear: LinearSpectrum) -> Array:
    """Return basis functions at `k`, whose coefficients have independent unit normal priors."""
    nonlinearity, broad = k * k * linear.sigma2, _kernels(np.log(k) / _BROAD)
    rise = _RISE * nonlinearity / np.sqrt(1 + nonlinearity)
    ripple = _RIPPLE * -np.expm1(-nonlinearity) * np.exp(-((k / _K_SILK) ** 2))
    return np.hstack(
        [
            rise[:, None] * broad,
            _WIGGLES * linear.log_damping(k)[:, None] * broad,
            ripple[:, None] * _kernels(np.minimum(k, 3 * _K_SILK) / _NARROW),
        ]
    )


def _kernels(x: Array) -> Array:
    """Return Gaussians of unit width, one width apart, that give a process of unit variance."""
    knots = np.arange(np.floor(x.min()) - 4, x.max() + 4)
    return np.exp(-((x[:, None] - knots) ** 2) / 2) / np.pi**0.25
