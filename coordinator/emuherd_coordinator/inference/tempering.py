"""A tempered chain that finds the likelihood's peak and spreads points around it.

Cobaya's Metropolis sampler needs a start near the peak and its rough shape, and a box offers
neither. So a crowd of walkers starts anywhere and cools, each stepping along the difference of two
others (ter Braak 2006). That follows thin and bent ridges, and needs no tuning.
"""

from collections.abc import Callable

import numpy as np
import scipy

from emuherd.arrays import Array
from emuherd.errors import InputError
from emuherd_coordinator.progress import Progress

#: How far from the peak points are wanted, in log-likelihood: Pico's choice.
DEPTH = 25.0

# Each in sweeps for one dimension.
_MOST_COOLING, _SETTLING, _BETWEEN_DRAWS, _POLISHING = 200, 10, 5, 10
_MOST_DRAWS = 20  # Times those that would do if every walker were deep enough.


class _Walkers:
    def __init__(self, loglike: Callable[[Array], float], start: Array, seed: int) -> None:
        self._loglike, self._random = loglike, np.random.default_rng(seed)
        self.places, self.heights = start.copy(), np.array([loglike(each) for each in start])
        if not np.isfinite(self.heights).any():
            raise InputError("The likelihood is zero all over the box; check campaign.toml.")
        self.best, self.peak = start[self.heights.argmax()], float(self.heights.max())

    def sweep(self, temperature: float) -> None:
        count, dimensions = self.places.shape
        for index in range(count):
            one, other = (index + 1 + self._random.choice(count - 1, 2, replace=False)) % count
            stride = 2.38 / np.sqrt(2 * dimensions) * self._random.uniform(0.3, 1.2)
            place = self.places[index] + stride * (self.places[one] - self.places[other])
            if ((place < 0) | (place > 1)).any():
                continue
            height = self._loglike(place)
            if height > self.heights[index] - temperature * self._random.exponential():
                self.places[index], self.heights[index] = place, height
            if height > self.peak:
                self.best, self.peak = place, height

    def recall(self, depth: float) -> None:
        """Walkers that are stuck further down than this join others."""
        lost = self.heights < self.peak - depth
        guides = self._random.choice(
            np.flatnonzero(self.heights >= self.heights[~lost].min(initial=self.heights.max())),
            lost.sum(),
        )
        self.places[lost], self.heights[lost] = self.places[guides], self.heights[guides]


def walker_count(dimensions: int) -> int:
    return max(24, 6 * dimensions)


def points_near_peak(
    loglike: Callable[[Array], float], start: Array, count: int, seed: int, progress: Progress
) -> Array:
    """The peak, then points of the unit cube within DEPTH of it: `count` in all."""
    dimensions = start.shape[1]
    # At this temperature, nine in ten points of a Gaussian lie within DEPTH.
    warm = 2 * DEPTH / scipy.stats.chi2.ppf(0.9, dimensions)
    walkers, settled = _Walkers(loglike, start, seed), 0
    for _ in range(_MOST_COOLING * dimensions):
        felt = (
            2 * np.median(walkers.peak - walkers.heights[np.isfinite(walkers.heights)]) / dimensions
        )
        temperature = max(warm, 0.6 * felt)
        walkers.recall(3 * DEPTH * temperature / warm)
        walkers.sweep(temperature)
        settled += temperature == warm
        progress("Cooling", settled, _SETTLING * dimensions)
        if settled == _SETTLING * dimensions:
            break

    drawn: dict[tuple[float, ...], float] = {}
    for _ in range(_MOST_DRAWS * (1 + count // len(start))):
        for _ in range(_BETWEEN_DRAWS * dimensions):
            walkers.sweep(warm)
        drawn |= zip(map(tuple, walkers.places.tolist()), walkers.heights.tolist(), strict=True)
        # With room for the peak to rise as it is polished.
        enough = sum(height > walkers.peak - DEPTH + 2 for height in drawn.values())
        progress("Sampling", min(enough, count), count)
        if enough >= count:
            break
    for temperature in np.geomspace(1, 0.02, _POLISHING * dimensions):
        walkers.sweep(temperature)
    deep = [place for place, height in drawn.items() if height > walkers.peak - DEPTH]
    return np.array([walkers.best, *deep][:count])
