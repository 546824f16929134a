"""A tempered chain that finds the likelihood's peak and spreads points around it.

Cobaya's Metropolis sampler needs a start near the peak and its rough shape, and a box offers
neither. So many walkers start anywhere and cool, each stepping along the difference of two others
(differential evolution, ter Braak 2006). That follows thin and bent ridges, and needs no tuning.
"""

from collections.abc import Callable

import numpy as np
import scipy

from emuherd.arrays import Array
from emuherd.errors import InputError
from emuherd_coordinator.progress import Progress

PEAK_DEPTH = 25.0  # How far below the peak points are wanted, in log-likelihood: Pico's choice.
_MAX_COOLING, _SETTLING, _BETWEEN_DRAWS, _POLISHING = 200, 10, 5, 10  # Sweeps for each dimension.
_MAX_DRAWS = 20  # Times the draws that would do if every walker were near enough to the peak.


class _Walkers:
    """Walkers at positions `x` in the unit cube, and the best position that any has tried."""

    def __init__(self, loglike: Callable[[Array], float], start: Array, seed: int) -> None:
        self._loglike, self._random = loglike, np.random.default_rng(seed)
        self.x, self.loglikes = start.copy(), np.array([*map(loglike, start)])
        if not np.isfinite(self.loglikes).any():
            raise InputError("The likelihood is zero all over the box; check campaign.toml.")
        self.best, self.peak = start[self.loglikes.argmax()], float(self.loglikes.max())

    def sweep(self, temperature: float) -> None:
        """Let each walker try one Metropolis step."""
        count, dimensions = self.x.shape
        for walker in range(count):
            one, other = (walker + 1 + self._random.choice(count - 1, 2, replace=False)) % count
            gamma = 2.38 / np.sqrt(2 * dimensions) * self._random.uniform(0.3, 1.2)
            proposal = self.x[walker] + gamma * (self.x[one] - self.x[other])
            if ((proposal < 0) | (proposal > 1)).any():
                continue
            loglike = self._loglike(proposal)
            if loglike > self.loglikes[walker] - temperature * self._random.exponential():
                self.x[walker], self.loglikes[walker] = proposal, loglike
            if loglike > self.peak:
                self.best, self.peak = proposal, loglike

    def restart_stuck(self, depth: float) -> None:
        """Move walkers that are further than this below the peak onto others, or onto the best."""
        stuck = self.loglikes < self.peak - depth
        eligible = self.loglikes >= self.loglikes[~stuck].min(initial=self.loglikes.max())
        others = self._random.choice(np.flatnonzero(eligible), stuck.sum())
        self.x[stuck], self.loglikes[stuck] = self.x[others], self.loglikes[others]


def walker_count(dimensions: int) -> int:
    """How many starting positions `points_near_peak` needs."""
    return max(24, 6 * dimensions)


def points_near_peak(
    loglike: Callable[[Array], float], start: Array, count: int, seed: int, progress: Progress
) -> Array:
    """The peak, then points of the unit cube within `PEAK_DEPTH` of it: `count` in all.

    The walkers cool to the temperature at which nine in ten points of a Gaussian lie within
    `PEAK_DEPTH`. Each sweep is a little colder than their spread in log-likelihood says they are.
    Points are then drawn at that temperature, and a last, cold stage polishes the peak.
    """
    dimensions = start.shape[1]
    target_temperature = 2 * PEAK_DEPTH / scipy.stats.chi2.ppf(0.9, dimensions)
    walkers, settled = _Walkers(loglike, start, seed), 0
    for _ in range(_MAX_COOLING * dimensions):
        spread = np.median(walkers.peak - walkers.loglikes[np.isfinite(walkers.loglikes)])
        temperature = max(target_temperature, 0.6 * (2 * spread / dimensions))
        walkers.restart_stuck(3 * PEAK_DEPTH * temperature / target_temperature)
        walkers.sweep(temperature)
        settled += temperature == target_temperature
        progress("Cooling", settled, _SETTLING * dimensions)
        if settled == _SETTLING * dimensions:
            break

    drawn: dict[tuple[float, ...], float] = {}
    for _ in range(_MAX_DRAWS * (1 + count // len(start))):
        for _ in range(_BETWEEN_DRAWS * dimensions):
            walkers.sweep(target_temperature)
        drawn |= zip(map(tuple, walkers.x.tolist()), walkers.loglikes.tolist(), strict=True)
        # With room for the peak to rise as it is polished.
        usable = sum(value > walkers.peak - PEAK_DEPTH + 2 for value in drawn.values())
        progress("Sampling", min(usable, count), count)
        if usable >= count:
            break
    for temperature in np.geomspace(1, 0.02, _POLISHING * dimensions):
        walkers.sweep(temperature)
    near = [x for x, value in drawn.items() if value > walkers.peak - PEAK_DEPTH]
    return np.array([walkers.best, *near][:count])
