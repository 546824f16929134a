"""Join perturbation theory to the mean of the realisations, at one redshift."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import helmert

from emuherd.arrays import Array
from emuherd.jobs.simulations.nonlinear import BEYOND, NOISE_DRAWS, PERTURBATIVE
from emuherd_worker.spectra.convolution import across, smoother
from emuherd_worker.spectra.linear import LinearSpectrum


@dataclass(frozen=True)
class Measured:
    k: Array
    modes: Array
    #: The fundamental wavenumber, which is each shell's width.
    width: float
    #: The k at which the simulations' resolution costs nearly 1%.
    converged_to: float
    #: (draws, k): nonlinear over linear power, for each independent draw of phases.
    boosts: Array
    #: (sources, k): fractional errors that all the draws share.
    scatter: Array | None = None


def join(k: Array, z: float, linear: LinearSpectrum, measured: Measured) -> tuple[Array, Array]:
    """The smooth spectrum at `k`, and (k, draws) of its fractional sampling errors."""
    reach = PERTURBATIVE[0] * (PERTURBATIVE[1] / PERTURBATIVE[0]) ** min(z / 2, 1)
    large = np.linspace(0.05, 1, 20) * reach
    # Two loops, which it lacks, are of the order of the square of one.
    theory_errors = 1e-4 + 0.15 * (large**2 * linear.blur) ** 2

    used = (measured.k > reach) & (measured.k < BEYOND * k[-1])
    shells, boosts = measured.k[used], measured.boosts[:, used]
    errors = sampling_errors(shells, measured.modes[used], linear.blur) / np.sqrt(len(boosts))

    places = np.append(large, shells)
    widths = np.where(places > reach, measured.width, 0)
    values = np.log(np.append(1 + linear.one_loop(large), mean := boosts.mean(axis=0)))
    values -= linear.fading(across(places, widths)).mean(axis=1)
    unresolved = 0.003 * (shells / max(measured.converged_to, 1e-3)) ** 2
    stds = np.append(theory_errors, np.hypot(errors, unresolved))
    matrix = smoother(k, places, widths, stds, linear)
    power = linear(k) * np.exp(linear.fading(k) + matrix @ values)
    noise = _noise(boosts / mean, errors)
    if measured.scatter is not None:
        noise = np.vstack([noise, measured.scatter[:, used]])
    return power, matrix[:, len(large) :] @ noise.T


def sampling_errors(k: Array, modes: Array, blur: float) -> Array:
    """Of one pair's boost, in which only mode coupling is left of the cosmic variance.

    It matches the scatter of 44 pairs to a third. It weighs the shells, and stands in for a
    lone draw's noise.
    """
    nonlinearity = k * k * blur
    return 1.15 * np.sqrt(2 / modes) * nonlinearity / (1 + nonlinearity)


def _noise(ratios: Array, errors: Array) -> Array:
    """Contrasts between the draws, which carry the correlations in k and z. One draw has none."""
    if len(ratios) == 1:
        draws = np.random.default_rng(0).standard_normal((len(errors) + 1, NOISE_DRAWS))
        shared = errors.min(initial=1) * draws[0]  # Clusters move all small scales together.
        return (errors[:, None] * draws[:0:-1] + shared).T / np.sqrt(NOISE_DRAWS)
    contrasts = (helmert(len(ratios)) @ ratios)[-NOISE_DRAWS:]
    noise = np.zeros((NOISE_DRAWS, len(errors)))
    noise[: len(contrasts)] = contrasts / np.sqrt(len(ratios) * len(contrasts))
    return noise
