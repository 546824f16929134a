"""Sample a density of one mode with an ensemble of walkers, until the chain has converged."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy

from emuherd.arrays import Array
from emuherd_coordinator.inference.samplers.walkers import LogDensity, Walkers, independent_move

_WALKERS = 256  # For each `_DIMENSIONS` dimensions.
_DIMENSIONS = 16
_GROUPS = 4  # Of walkers. Each gives R - 1 an earlier and a later part.
_MAX_R_MINUS_1 = 0.01
#: Between single walkers R - 1 is about the share of the chain that one takes to forget its past.
#: Parts of many walkers agree long before that is small, while a bent ridge's tails are still bare.
_MAX_BETWEEN_WALKERS = 0.25
#: The chain is tested at each of these lengths, in steps of one move of each kind.
_LENGTHS = 4 * np.geomspace(10, 900, 21).round().astype(int)
_MAX_KEPT_STEPS = 60
#: So often a walker's start is drawn again, each time nearer to the peak by this factor.
_START_DRAWS, _SHRINKING = 200, 0.9


class EnsembleChain(NamedTuple):
    """Positions after burn-in, one walker's after another's, and the density's logarithm there."""

    x: Array
    log_densities: Array
    r_minus_1: float
    converged: bool


def sample_ensemble(
    log_density: LogDensity, peak: Array, covariance: Array, random: np.random.Generator
) -> EnsembleChain:
    """Sample the unit cube, from the density's peak and a rough covariance.

    The first half of the steps is burn-in, and a long chain is thinned.
    """
    walkers = Walkers(log_density, _start(log_density, peak, covariance, random), random)
    wanted = {step for length in _LENGTHS for step in _kept_steps(length)}
    states: dict[int, Array] = {}
    for done, length in pairwise([0, *_LENGTHS]):
        states = {step: state for step, state in states.items() if step >= length // 2}
        for step in range(done, length):
            walkers.sweep()
            walkers.sweep(move=independent_move)
            if step in wanted:
                states[step] = np.column_stack([walkers.x, walkers.log_densities])
        kept = np.array([states[step] for step in _kept_steps(length)])
        r_minus_1, between_walkers = gelman_rubin(kept[..., :-1])
        if converged := r_minus_1 < _MAX_R_MINUS_1 and between_walkers < _MAX_BETWEEN_WALKERS:
            break
    rows = np.concatenate(kept.swapaxes(0, 1))
    return EnsembleChain(rows[:, :-1], rows[:, -1], r_minus_1, converged)


def _kept_steps(length: int) -> list[int]:
    """An even number of steps, spread over the second half of a chain of this length."""
    count = min(length // 2, _MAX_KEPT_STEPS)
    return (length // 2 + np.arange(count) * (length // 2) // count).tolist()


def gelman_rubin(x: Array) -> tuple[float, float]:
    """R - 1 between eight parts of a chain of shape (steps, walkers, dimensions), and its walkers.

    The parts are cut by walker and by time, so that they show both slow mixing and drift. Distances
    from the mean are tested too (Vehtari et al. 2021), as an ensemble may still be spreading.
    """
    steps, count, dimensions = x.shape
    x = (x - x.mean(axis=(0, 1))) / x.std(axis=(0, 1))
    parts = x.reshape(2, steps // 2, _GROUPS, count // _GROUPS, dimensions).swapaxes(1, 2)
    parts, walkers = parts.reshape(2 * _GROUPS, -1, dimensions), x.swapaxes(0, 1)
    return max(map(_between, (parts, abs(parts)))), max(map(_between, (walkers, abs(walkers))))


def _between(chains: Array) -> float:
    """The variance between the chains' means over that within them, in the worst direction."""
    means = chains.mean(axis=1)
    offsets = np.concatenate(chains - means[:, None])
    between, within = np.atleast_2d(np.cov(means.T)), offsets.T @ offsets / len(offsets)
    return float(scipy.linalg.eigvalsh(between, within)[-1])


def _start(
    log_density: LogDensity, peak: Array, covariance: Array, random: np.random.Generator
) -> Array:
    """Draws from the Gaussian, but nearer to the peak where an edge or a bend makes that wrong."""
    dimensions = len(peak)
    x = np.tile(peak, (_WALKERS * -(-dimensions // _DIMENSIONS), 1))
    lowest = log_density(peak[None])[0] - dimensions - 5
    left = np.arange(len(x))
    for scale in _SHRINKING ** np.arange(_START_DRAWS):
        steps = random.multivariate_normal(0 * peak, covariance, len(left), check_valid="ignore")
        x[left] = abs(1 - abs(1 - peak - scale * steps))  # Mirrored in the cube's faces.
        left = left[~(log_density(x[left]) > lowest)]
        if not len(left):
            break
    x[left] = peak
    return x
