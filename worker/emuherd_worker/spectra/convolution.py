"""Smoothing by process convolution (Higdon 2002): a curve is white noise under a moving kernel.

The curve is the logarithm of the nonlinear spectrum over a linear one with blurred wiggles. It is
the sum of three processes. The first has a kernel that widens with k, for the broad rise. The
second has that kernel times the wiggles, so the data say how much of them is left. The third has a
narrow one, for their shift. All vanish on linear scales. Their sizes follow from the linear
spectrum and not from the data, so the smoother is one matrix, for errors and values alike.
"""

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.spectra.linear import LinearSpectrum

#: The broad kernel's width in ln k, and the narrow one's in 1/Mpc: a fifth of a wiggle.
_BROAD, _NARROW = 0.5, 0.008
#: The sizes of the three processes.
_RISE, _WIGGLES, _RIPPLE = 0.5, 1.5, 0.002
#: In 1/Mpc. Silk damping has ended the wiggles by here.
_SILK = 0.2
#: Across a shell, in its widths.
_ACROSS = np.linspace(-0.4, 0.4, 5)


def smoother(
    wanted: Array, k: Array, widths: Array, errors: Array, linear: LinearSpectrum
) -> Array:
    """The matrix from means over shells, with independent errors, to the curve at `wanted`."""
    basis = _basis(np.append(wanted, across(k, widths)), linear)
    shells = basis[len(wanted) :].reshape(len(k), len(_ACROSS), -1).mean(axis=1)
    return _likeliest(basis[: len(wanted)], shells, errors)


def smooth_ratio(wanted: Array, x: Array, values: Array, errors: Array) -> Array:
    """ln of the power at two resolutions, over each other. `x` is k times the coarser's spacing.

    It vanishes as x^2 on large scales, and reaches a few where the coarser is all shot noise.
    """
    both = np.append(wanted, x)
    basis = (0.08 * both**2 / np.hypot(1, both / 5))[:, None] * _kernels(np.log(both) / _BROAD)
    return _likeliest(basis[: len(wanted)], basis[len(wanted) :], errors) @ values


def across(k: Array, widths: Array) -> Array:
    """For each shell, wavenumbers to take a mean over."""
    return k[:, None] + np.outer(widths, _ACROSS)


def _likeliest(wanted: Array, known: Array, errors: Array) -> Array:
    """The matrix from values with these errors to the curve, given its basis at both."""
    known = known / errors[:, None]
    precision = known.T @ known + np.eye(known.shape[1])
    return wanted @ np.linalg.solve(precision, known.T / errors)


def _basis(k: Array, linear: LinearSpectrum) -> Array:
    """The curve that each of the noise's independent unit values makes."""
    nonlinearity, broad = k * k * linear.blur, _kernels(np.log(k) / _BROAD)
    rise = _RISE * nonlinearity / np.sqrt(1 + nonlinearity)
    ripple = _RIPPLE * -np.expm1(-nonlinearity) * np.exp(-((k / _SILK) ** 2))
    return np.hstack(
        [
            rise[:, None] * broad,
            _WIGGLES * linear.fading(k)[:, None] * broad,
            ripple[:, None] * _kernels(np.minimum(k, 3 * _SILK) / _NARROW),
        ]
    )


def _kernels(places: Array) -> Array:
    """Gaussians of unit width, a width apart, that give a process of unit variance."""
    knots = np.arange(np.floor(places.min()) - 4, places.max() + 4)
    return np.exp(-((places[:, None] - knots) ** 2) / 2) / np.pi**0.25
