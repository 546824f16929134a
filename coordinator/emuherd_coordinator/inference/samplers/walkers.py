"""An ensemble of Metropolis walkers in the unit cube, which move in batches.

Each half of the ensemble takes its proposals from the other half, which stands still meanwhile. So
the moves need no tuning, keep detailed balance, and cost one call of the density for a whole half.
"""

from collections.abc import Callable

import numpy as np

from emuherd.arrays import Array

#: From positions, one a row, to the logarithm of the density at each.
LogDensity = Callable[[Array], Array]
#: From the positions that move, the other half's and a generator: the proposals, and the logarithm
#: of how much likelier it is to propose the way back.
Move = Callable[[Array, Array, np.random.Generator], tuple[Array, Array]]

_FREEDOM = 10  # Of Student's t, whose tails must be heavier than the density's.


def difference_move(x: Array, others: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """Step along the difference of two other walkers (differential evolution, ter Braak 2006).

    It follows thin and bent ridges.
    """
    count, dimensions = x.shape
    one = random.integers(len(others), size=count)
    another = (one + random.integers(1, len(others), size=count)) % len(others)
    gamma = 2.38 / np.sqrt(2 * dimensions) * random.uniform(0.3, 1.2, (count, 1))
    return x + gamma * (others[one] - others[another]), np.zeros(count)


def independent_move(x: Array, others: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """Draw from a Student's t with the other walkers' mean and covariance.

    Where the density is nearly Gaussian, a walker forgets its past in a few such moves.
    """
    centre = others.mean(axis=0)
    root = np.linalg.qr((others - centre) / np.sqrt(len(others))).R
    new = random.normal(size=x.shape) / np.sqrt(random.chisquare(_FREEDOM, (len(x), 1)) / _FREEDOM)
    old = np.linalg.solve(root.T, (x - centre).T).T
    log_old, log_new = (np.log(_FREEDOM + (each**2).sum(axis=1)) for each in (old, new))
    return centre + new @ root, (_FREEDOM + x.shape[1]) / 2 * (log_new - log_old)


class Walkers:
    """Walkers at the positions `x`, and the `best` position that any has tried, with its `peak`."""

    def __init__(self, log_density: LogDensity, start: Array, random: np.random.Generator) -> None:
        self._log_density, self._random = log_density, random
        self.x, self.log_densities = start.copy(), log_density(start)
        self.best, self.peak = start[self.log_densities.argmax()], float(self.log_densities.max())

    def sweep(self, temperature: float = 1, move: Move = difference_move) -> None:
        """Let each walker try one Metropolis step."""
        halves = np.array_split(self._random.permutation(len(self.x)), 2)
        for moving, resting in (halves, halves[::-1]):
            proposals, log_ratios = move(self.x[moving], self.x[resting], self._random)
            in_cube = ((proposals >= 0) & (proposals <= 1)).all(axis=1)
            found = np.full(len(moving), -np.inf)
            found[in_cube] = self._log_density(proposals[in_cube])
            allowance = temperature * (self._random.exponential(size=len(moving)) + log_ratios)
            taken = found > self.log_densities[moving] - allowance
            self.x[moving[taken]], self.log_densities[moving[taken]] = (
                proposals[taken],
                found[taken],
            )
            if found.max() > self.peak:
                self.best, self.peak = proposals[found.argmax()], float(found.max())

    def restart_stuck(self, depth: float) -> None:
        """Move walkers that are further than this below the peak onto others, or onto the best."""
        heights = self.log_densities
        stuck = heights < self.peak - depth
        eligible = heights >= heights[~stuck].min(initial=heights.max())
        others = self._random.choice(np.flatnonzero(eligible), stuck.sum())
        self.x[stuck], heights[stuck] = self.x[others], heights[others]
