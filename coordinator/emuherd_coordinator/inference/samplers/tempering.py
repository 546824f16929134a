"""A tempered chain that finds the likelihood's peak and spreads points around it.

Cobaya's Metropolis sampler needs a start near the peak and its rough shape, and a box offers
neither. So many walkers start anywhere and cool.
"""

import numpy as np
import scipy

from emuherd.arrays import Array
from emuherd.errors import InputError
from emuherd_coordinator.inference.samplers.walkers import LogDensity, Walkers
from emuherd_coordinator.progress import Progress

PEAK_DEPTH = 25.0  # How far below the peak points are wanted, in log-likelihood: Pico's choice.
_MAX_COOLING, _SETTLING, _BETWEEN_DRAWS, _POLISHING = 200, 10, 5, 10  # Sweeps for each dimension.
_LEAST_DEPTH = 10  # Below the peak, in units of the temperature: no walker above it is stuck.
_MAX_DRAWS = 20  # Times the draws that would do if every walker were near enough to the peak.


def walker_count(dimensions: int) -> int:
    """How many starting positions `points_near_peak` needs."""
    return max(24, 6 * dimensions)


def temperature_of(walkers: Walkers) -> float:
    """The temperature that the walkers' spread in log-density says they have."""
    heights = walkers.log_densities[np.isfinite(walkers.log_densities)]
    return 2 * float(np.median(walkers.peak - heights)) / walkers.x.shape[1]


def cool(walkers: Walkers, target: float, settling: int, progress: Progress) -> None:
    """Cool to the `target`, and stay for `settling` sweeps a dimension.

    Each sweep is a little colder than the walkers are. Any that are left far behind start again.
    """
    dimensions, settled = walkers.x.shape[1], 0
    depth = 1.5 * scipy.stats.chi2.ppf(0.9, dimensions)
    for _ in range(_MAX_COOLING * dimensions):
        temperature = max(target, 0.6 * temperature_of(walkers))
        walkers.restart_stuck(max(depth, _LEAST_DEPTH) * temperature)
        walkers.sweep(temperature)
        settled += temperature == target
        progress("Cooling", settled, settling * dimensions)
        if settled == settling * dimensions:
            break


def points_near_peak(
    loglike: LogDensity, start: Array, count: int, seed: int, progress: Progress
) -> Array:
    """The peak, then points of the unit cube within `PEAK_DEPTH` of it: `count` in all.

    The walkers cool to the temperature at which nine in ten points of a Gaussian lie within
    `PEAK_DEPTH`. Points are drawn there, and a last, cold stage polishes the peak.
    """
    dimensions = start.shape[1]
    target_temperature = 2 * PEAK_DEPTH / scipy.stats.chi2.ppf(0.9, dimensions)
    walkers = Walkers(loglike, start, np.random.default_rng(seed))
    if not np.isfinite(walkers.peak):
        raise InputError("The likelihood is zero all over the box; check campaign.toml.")
    cool(walkers, target_temperature, _SETTLING, progress)

    drawn: dict[tuple[float, ...], float] = {}
    for _ in range(_MAX_DRAWS * (1 + count // len(start))):
        for _ in range(_BETWEEN_DRAWS * dimensions):
            walkers.sweep(target_temperature)
        drawn |= zip(map(tuple, walkers.x.tolist()), walkers.log_densities.tolist(), strict=True)
        # With room for the peak to rise as it is polished.
        usable = sum(value > walkers.peak - PEAK_DEPTH + 2 for value in drawn.values())
        progress("Sampling", min(usable, count), count)
        if usable >= count:
            break
    for temperature in np.geomspace(1, 0.02, _POLISHING * dimensions):
        walkers.restart_stuck(2 * dimensions * temperature)  # Or they would lag behind the cooling.
        walkers.sweep(temperature)
    near = [x for x, value in drawn.items() if value > walkers.peak - PEAK_DEPTH]
    return np.array([walkers.best, *near][:count])
