"""`emuherd calibrate`: the posterior from one measurement, with the emulator's error in it."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
import scipy

from emuherd import Predictor
from emuherd.arrays import Array, Arrays, Mask
from emuherd.errors import InputError
from emuherd.parameters import Point
from emuherd.physics.names import unknown_parameter
from emuherd_coordinator.inference.projection import Projection
from emuherd_coordinator.inference.samplers.ensemble import EnsembleChain, sample_ensemble
from emuherd_coordinator.inference.triangle import quiet_getdist
from emuherd_coordinator.tables.measurements.binning import AlternativeBins
from emuherd_coordinator.tables.measurements.measurement import Measurement
from emuherd_coordinator.tables.measurements.windows import Windows
from emuherd_coordinator.tables.units import in_h_units

# isort: split
from getdist import MCSamples

_RANDOM_POINTS, _FIT_STARTS = 200, 4
_COVARIANCE_POINTS = 16  # The emulator's covariance is averaged over this many points.
_DIFFERENCE_STEP = 1e-6  # In the unit cube.
_RESIDUAL_OUTSIDE = 1e6  # It keeps the search for the best fit inside the trained region.
_MAX_DENSITY_AT_END = 0.3
_MAX_SHIFT = 0.2  # In standard deviations.
_MAX_REDUCED_CHI2 = 25  # Beyond it, the measurement is of something else.


@dataclass(frozen=True)
class Priors:
    """Priors by parameter. One that has none is uniform over the trained region.

    `uniform` has each one's ends, and `normal` each one's mean and standard deviation.
    """

    fixed: Mapping[str, float] = field(default_factory=dict)
    uniform: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    normal: Mapping[str, tuple[float, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Calibration:
    """The posterior from one measurement, and how far to trust it.

    Attributes
    ----------
    p_value
        How often the right model would fit worse than `chi2`, the least in the chain. Parameters
        that the measurement leaves free take nothing from its degrees of freedom.
    widening
        For each parameter, how many times wider the emulator's error makes it, near the best fit.
    cut
        The parameters that their range bounds, and not the measurement: a twentieth at one end of
        the range holds over 30% of what a flat posterior would put there.
    """

    samples: MCSamples
    names: list[str]
    best: Point
    chi2: float
    p_value: float
    widening: dict[str, float]
    r_minus_1: float
    converged: bool
    cut: list[str]

    def interval(self, name: str, level: float = 0.6827) -> Array:
        """A parameter's credible interval, with equal tails."""
        tails, weights = [(1 - level) / 2, (1 + level) / 2], self.samples.weights
        return np.quantile(self.samples[name], tails, weights=weights, method="inverted_cdf")


class _LogPosterior:
    """A Gaussian likelihood and the priors.

    A position is in the unit cube of the free parameters. `x` is a batch of them, one a row.
    """

    def __init__(self, predictor: Predictor, measurement: Measurement, priors: Priors) -> None:
        self._predictor, self._measurement, self._priors = predictor, measurement, priors
        self.ranges = _ranges(predictor, priors)
        self.low, high = np.array(list(self.ranges.values())).T
        self.width = high - self.low
        self._projection = Projection(predictor, measurement)
        self.set_emulator_error(None)

    def with_windows(self, windows: Windows) -> "_LogPosterior":
        """The posterior with the same errors, if the values were averages through those windows."""
        other = copy.copy(self)
        other._projection = Projection(self._predictor, replace(self._measurement, windows=windows))
        return other

    def points(self, x: Array) -> Arrays:
        fixed = {name: np.full(len(x), value) for name, value in self._priors.fixed.items()}
        return fixed | dict(zip(self.ranges, (self.low + self.width * x).T, strict=True))

    def inside(self, x: Array) -> Mask:
        return ((x >= 0) & (x <= 1)).all(axis=1) & self._predictor.contains(self.points(x))

    def set_emulator_error(self, x: Array | None) -> None:
        """Use the measurement's covariance plus the emulator's, averaged over any positions.

        It is held fixed, as it varies slowly and each change costs a factorisation.
        """
        covariance = self._measurement.covariance
        if x is not None:
            covariance = covariance + self._projection.covariance(self.points(x))
        sizes = np.sqrt(covariance.diagonal())
        cholesky = np.linalg.cholesky(covariance / np.outer(sizes, sizes))
        self._whitener = scipy.linalg.solve_triangular(cholesky, np.diag(1 / sizes), lower=True)

    def misfits(self, x: Array) -> Array:
        """Prediction less measurement, whitened. It is NaN outside the trained region."""
        inside, misfits = self.inside(x), np.full((len(x), len(self._whitener)), np.nan)
        predicted = self._projection.values(self.points(x[inside]))
        misfits[inside] = (predicted - self._measurement.values) @ self._whitener.T
        return misfits

    def pulls(self, x: Array) -> Array:
        """The distance from the mean of each Gaussian prior, in its standard deviations."""
        points = self.points(x)
        pulls = [(points[name] - mean) / std for name, (mean, std) in self._priors.normal.items()]
        return np.reshape(pulls, (len(pulls), len(x))).T

    def log_density(self, x: Array) -> Array:
        """The logarithm of the posterior, up to a constant."""
        squares = (self.misfits(x) ** 2).sum(axis=1) + (self.pulls(x) ** 2).sum(axis=1)
        return np.where(np.isnan(squares), -np.inf, -squares / 2)

    def residuals(self, x: Array) -> Array:
        """What the best fit minimises: the misfits, and the pulls of the Gaussian priors.

        A last pull to the centre, as weak as a flat prior, gives a degenerate fit one minimum.
        """
        return np.hstack([self.misfits(x), self.pulls(x), np.sqrt(12) * (x - 0.5)])

    def chi2(self, position: Array) -> float:
        return float((self.misfits(position[None]) ** 2).sum())

    def best_fit(self, starts: Array) -> tuple[Array, Array]:
        """The position of the best fit from any of these starts, and the covariance there."""

        def residuals(position: Array) -> Array:
            return np.nan_to_num(self.residuals(position[None])[0], nan=_RESIDUAL_OUTSIDE)

        fits = (
            scipy.optimize.least_squares(residuals, start, self._slopes, (0, 1), max_nfev=100)
            for start in starts
        )
        best = min(fits, key=lambda fit: fit.cost)
        return best.x, np.linalg.pinv(best.jac.T @ best.jac, hermitian=True)

    def _slopes(self, position: Array) -> Array:
        """The residuals' Jacobian from one batch, by a step back where one forward is outside."""
        steps = np.full(len(position), _DIFFERENCE_STEP)
        steps[~self.inside(position + np.diag(steps))] *= -1
        residuals = self.residuals(np.vstack([position, position + np.diag(steps)]))
        return np.nan_to_num((residuals[1:] - residuals[0]).T / steps)


def calibrate(
    predictor: Predictor,
    measurement: Measurement,
    priors: Priors,
    seed: int,
    *,
    emulator_error: bool = True,
) -> Calibration:
    """Find the best fit, check that the measurement was read rightly, and sample the posterior.

    The emulator's covariance is first averaged over random points, to find the best fit, and then
    over points near that. Without `emulator_error` it is left out, to show what it is worth.
    """
    posterior = _LogPosterior(predictor, measurement, priors)
    names, generator = list(posterior.ranges), np.random.default_rng(seed)
    starts = generator.random((_RANDOM_POINTS, len(names)))
    if not len(starts := starts[posterior.inside(starts)]):
        # The predictor's own error, if it has one, gives the reason.
        centre = posterior.points(np.full((1, len(names)), 0.5))
        predictor({name: values.item() for name, values in centre.items()})
        raise InputError("These priors leave almost none of the trained region; widen them.")
    posterior.set_emulator_error(starts[:_COVARIANCE_POINTS] if emulator_error else None)
    order = np.linalg.norm(posterior.residuals(starts), axis=1).argsort()
    best, covariance = posterior.best_fit(starts[order[:_FIT_STARTS]])
    draws = generator.multivariate_normal(best, covariance, 20 * _COVARIANCE_POINTS)
    near = np.vstack([best, draws[posterior.inside(draws)]])[:_COVARIANCE_POINTS]
    posterior.set_emulator_error(None)
    without_error = posterior.best_fit(best[None])[1]
    posterior.set_emulator_error(near if emulator_error else None)
    best, covariance = posterior.best_fit(best[None])
    if measurement.alternatives:
        _rule_out(measurement.alternatives, posterior, best, covariance)
    if (chi2 := posterior.chi2(best)) > _MAX_REDUCED_CHI2 * len(measurement.values):
        raise InputError(
            f"No model fits this measurement, as the least chi^2 is {chi2:.3g}; "
            f"{poor_fit_advice(predictor)}"
        )

    chain = sample_ensemble(posterior.log_density, best, covariance, generator)
    samples = _as_getdist(posterior, chain)
    chi2 = float(samples["chi2"].min())
    at_ends = np.mean([chain.x < 0.05, chain.x > 0.95], axis=1).max(axis=0)
    widening = np.sqrt(covariance.diagonal() / without_error.diagonal())
    freedom = len(measurement.values) - np.maximum(1 - 12 * covariance.diagonal(), 0).sum()
    return Calibration(
        samples=samples,
        names=names,
        best={name: float(samples[name][samples.loglikes.argmin()]) for name in names},
        chi2=chi2,
        p_value=float(scipy.stats.chi2.sf(chi2, max(freedom, 1))),
        widening=dict(zip(names, widening.tolist(), strict=True)),
        r_minus_1=chain.r_minus_1,
        converged=chain.converged,
        cut=[*compress(names, at_ends > _MAX_DENSITY_AT_END * 0.05)],
    )


def poor_fit_advice(predictor: Predictor) -> str:
    """The end of a sentence, with the likely causes of a poor fit."""
    observable, cause = predictor.observable, ""
    if "C / 2 pi" in observable.description:
        cause = "that it holds D_ell and not C_ell, "
    elif in_h_units(observable.unit, *(axis.unit for axis in observable.axes)) is not None:
        cause = "whether it needs --h-units, "
    return (
        f"check {cause}its units ({observable.label}), its axes, its errors and the fixed values."
    )


def _rule_out(
    bins: AlternativeBins, posterior: _LogPosterior, best: Array, covariance: Array
) -> None:
    """Ask the user, if those bins would move the best fit and chi^2 doesn't tell against them.

    Values that scatter less than their errors, as a mock's do, tell two readings apart by a smaller
    difference in chi^2. So the threshold shrinks with chi^2 per degree of freedom.
    """
    for windows in bins.windows:
        other = posterior.with_windows(windows)
        moved = other.best_fit(best[None])[0]
        shifts = np.abs(moved - best) / np.sqrt(covariance.diagonal())
        chi2, other_chi2 = posterior.chi2(best), other.chi2(moved)
        count, least = windows.weights.shape[0], min(chi2, other_chi2)
        freedom = count - len(best)
        scatter = min(least / freedom, 1) if freedom > 3 else 1
        possible = chi2 - other_chi2 > bins.threshold * max(scatter, 1e-9)
        if shifts.max() > _MAX_SHIFT and possible and least <= _MAX_REDUCED_CHI2 * count:
            name = list(posterior.ranges)[shifts.argmax()]
            raise InputError(
                f"The answer for {name} depends, by {shifts.max():.1f} sigma, {bins.question}"
            )


def _as_getdist(posterior: _LogPosterior, chain: EnsembleChain) -> MCSamples:
    """The chain with the measurement's chi^2 as a derived parameter, which a star marks."""
    chi2 = -2 * chain.log_densities - (posterior.pulls(chain.x) ** 2).sum(axis=1)
    with quiet_getdist():
        return MCSamples(
            samples=np.column_stack([posterior.low + posterior.width * chain.x, chi2]),
            weights=np.ones(len(chi2)),
            loglikes=-chain.log_densities,
            names=[*posterior.ranges, "chi2*"],
            labels=[*(name.replace("_", r"\ ") for name in posterior.ranges), r"\chi^2"],
            ranges=posterior.ranges,
        )


def _ranges(predictor: Predictor, priors: Priors) -> dict[str, tuple[float, float]]:
    """Each free parameter's range: its uniform prior, or else what was trained."""
    space, ranges = predictor.space, {}
    for name in (*priors.fixed, *priors.uniform, *priors.normal):
        if name not in (space.names if name in priors.fixed else space.varied):
            raise InputError(unknown_parameter(name, space.varied))
    for name, (low, high) in space.extents().items():
        least, most = priors.uniform.get(name, (low, high))
        if not low <= least < most <= high:
            raise InputError(
                f"The prior on {name} must rise, inside the trained {low:.6g} to {high:.6g}."
            )
        if name not in priors.fixed:
            ranges[name] = least, most
    if not ranges:
        raise InputError("Every parameter is fixed; leave one or more free.")
    return ranges
