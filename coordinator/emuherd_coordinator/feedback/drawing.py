"""Draw samples from an emulated posterior, only as far from the runs as a fit can be believed."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from emuherd.arrays import Array
from emuherd.errors import InputError
from emuherd.models.ellipsoid import Ellipsoid
from emuherd.parameters import ParameterSpace, Range
from emuherd_coordinator.inference.posterior import Posterior
from emuherd_coordinator.inference.samplers.tempering import cool, temperature_of
from emuherd_coordinator.inference.samplers.walkers import Walkers
from emuherd_coordinator.progress import Progress

#: Runs are spread at this temperature, so that they reach about five standard deviations.
TEMPERATURE = 3.0
#: A fit is believed out to this many times the size of the ellipsoid around its runs.
_REACH = 4.0
#: One round cools by at most this factor, as a fit to far runs knows the peak only roughly.
_MOST_COOLING = 30.0
#: Sweeps for each dimension: to settle on the move and at rest, to draw, and to cool to 1.
_SETTLING_MOVING, _SETTLING_AT_REST, _DRAWING, _TO_POSTERIOR = 6, 1, 3, 2
_SNAPSHOTS, _POSTERIOR_SNAPSHOTS = 10, 4
_MAX_START_TRIES = 300_000


@dataclass(frozen=True)
class Draws:
    """Values of Cobaya's sampled parameters, and of the campaign's varied ones, a row for each."""

    sampled: Array
    varied: Array

    def take(self, rows: Array) -> "Draws":
        return Draws(self.sampled[rows], self.varied[rows])


def within_reach(space: ParameterSpace, runs: Array) -> ParameterSpace:
    """The space, with ranges that hold all that is within reach of these runs' varied values."""
    centre, unit_ball = np.split(Ellipsoid.around(runs, _REACH).rows, [1])
    reach = np.linalg.norm(np.linalg.inv(unit_ball), axis=0)
    ends = zip(
        space.varied, (centre[0] - reach).tolist(), (centre[0] + reach).tolist(), strict=True
    )
    varied = {name: Range(range=(low, high)) for name, low, high in ends}
    return ParameterSpace(varied=varied, fixed=space.fixed, constraints=space.constraints)


class TemperedChain:
    """Walkers on the posterior, as the emulator that it serves gives it, within reach of `runs`."""

    def __init__(
        self, posterior: Posterior, names: list[str], runs: Array, last: Array, seed: int
    ) -> None:
        """`names` are the varied parameters, and `last` has any positions to go on from."""
        self._posterior, self._names = posterior, names
        self._reach = Ellipsoid.around(runs, _REACH)
        self._low, self._width = posterior.ranges[:, 0], np.ptp(posterior.ranges, axis=1)
        self._random = np.random.default_rng(seed)
        self._walkers = Walkers(self._log_density, self._start(last), self._random)
        if not np.isfinite(self._walkers.peak):
            cause = f" ({posterior.last_error})" if posterior.last_error else ""
            raise InputError(
                f"The posterior is zero wherever the search starts{cause}; give the parameters a "
                "'ref' at which the priors and likelihoods are not."
            )

    @property
    def positions(self) -> Array:
        """The walkers' sampled values."""
        return self._low + self._width * self._walkers.x

    def tempered(self, *, moving: bool, progress: Progress) -> tuple[Draws, float]:
        """Cool, and return samples with their temperature, which is at least `TEMPERATURE`."""
        temperature = max(TEMPERATURE, temperature_of(self._walkers) / _MOST_COOLING)
        cool(
            self._walkers, temperature, _SETTLING_MOVING if moving else _SETTLING_AT_REST, progress
        )
        return self._draw(temperature, _DRAWING, _SNAPSHOTS, progress), temperature

    def posterior(self, progress: Progress) -> Draws:
        """Cool on to a temperature of 1, and return samples there, the latest first."""
        cool(self._walkers, 1.0, _TO_POSTERIOR, progress)
        return self._draw(1.0, _TO_POSTERIOR, _POSTERIOR_SNAPSHOTS, progress)

    def _draw(self, temperature: float, sweeps: int, snapshots: int, progress: Progress) -> Draws:
        between = math.ceil(sweeps * max(len(self._low), 4) / snapshots)
        rows: dict[tuple[float, ...], None] = {}
        for snapshot in range(snapshots):
            for _ in range(between):
                self._walkers.sweep(temperature)
            rows |= dict.fromkeys(
                map(tuple, self.positions[np.isfinite(self._walkers.log_densities)])
            )
            progress("Drawing", snapshot + 1, snapshots)
        sampled = np.array(list(rows)[::-1])
        return Draws(sampled, np.array([self._varied(sample) for sample in sampled]))

    def _varied(self, sample: Array) -> Array | None:
        """The campaign's varied values at a sample, if that is within reach."""
        if (point := self._posterior.point(sample)) is None:
            return None
        values = np.array([point[name] for name in self._names])
        return values if self._reach.squared_radius(values) <= 1 else None

    def _log_density(self, places: Array) -> Array:
        return np.array(
            [
                -np.inf if self._varied(sample) is None else self._posterior.log_posterior(sample)
                for sample in self._low + self._width * places
            ]
        )

    def _start(self, last: Array) -> Array:
        """The last positions that are still within reach, and then some from around `ref`."""
        count, ranges = max(24, 4 * len(self._low)), self._posterior.start_ranges
        found = [sample for sample in last if self._varied(sample) is not None]
        for _ in range(_MAX_START_TRIES if len(found) < count / 2 else 0):
            sample = self._random.uniform(ranges[:, 0], ranges[:, 1])
            if self._varied(sample) is not None:
                found.append(sample)
            if len(found) == count:
                break
        if not found:
            raise InputError("No run lies near the parameters' 'ref'; start a new campaign.")
        return (np.resize(found, (count, len(self._low))) - self._low) / self._width


def spread_out(candidates: Array, runs: Array, count: int) -> list[int]:
    """Choose rows of the candidates that the runs leave least covered.

    First come those that go furthest along a parameter, if no run goes as far. Each of the rest is
    the furthest from all before it, in units of the candidates' own spread.
    """
    beyond = (candidates.min(axis=0) < runs.min(axis=0), candidates.max(axis=0) > runs.max(axis=0))
    ends = [*candidates.argmin(axis=0)[beyond[0]], *candidates.argmax(axis=0)[beyond[1]]]
    chosen = list(dict.fromkeys(map(int, ends)))[: count // 2]
    unit_ball = Ellipsoid.around(candidates).rows[1:]
    places = candidates @ unit_ball
    nearest = scipy.spatial.KDTree(np.vstack([runs @ unit_ball, places[chosen]])).query(places)[0]
    while len(chosen) < count and nearest.max() > 0:
        chosen.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, np.linalg.norm(places - places[chosen[-1]], axis=1))
    return chosen
