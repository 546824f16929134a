"""`emuherd calibrate`: the posterior from one measurement, with the emulator's error in it."""

import copy
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np
import scipy

from emuherd import Predictor
from emuherd.arrays import Array
from emuherd.errors import InputError, OutsideError
from emuherd.parameters import Point
from emuherd.physics.names import unknown_parameter
from emuherd_coordinator.inference.chains import BURN_IN
from emuherd_coordinator.inference.cobaya_calls import calling_cobaya
from emuherd_coordinator.inference.projection import Projection
from emuherd_coordinator.tables.measurements.binning import AlternativeBins
from emuherd_coordinator.tables.measurements.measurement import Measurement
from emuherd_coordinator.tables.measurements.windows import Windows
from emuherd_coordinator.tables.units import in_h_units

# isort: split
import cobaya
from getdist import MCSamples

_RANDOM_POINTS, _FIT_STARTS = 200, 4
_COVARIANCE_POINTS = 16  # The emulator's covariance is averaged over this many points.
_MAX_SAMPLES = 100_000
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
    """A Gaussian likelihood and the priors. `x` is in the unit cube of the free parameters."""

    def __init__(self, predictor: Predictor, measurement: Measurement, priors: Priors) -> None:
        self._predictor, self._measurement, self._priors = predictor, measurement, priors
        self.ranges = _ranges(predictor, priors)
        self.low, high = np.array(list(self.ranges.values())).T
        self.width = high - self.low
        self._projection = Projection(predictor, measurement)
        self.set_emulator_error([])

    def with_windows(self, windows: Windows) -> "_LogPosterior":
        """The posterior with the same errors, if the values were averages through those windows."""
        other = copy.copy(self)
        other._projection = Projection(self._predictor, replace(self._measurement, windows=windows))
        return other

    def point(self, x: Array) -> Point:
        free = zip(self.ranges, (self.low + self.width * x).tolist(), strict=True)
        return {**self._priors.fixed, **dict(free)}

    def set_emulator_error(self, positions: list[Array]) -> None:
        """Use the measurement's covariance plus the emulator's, averaged over these positions.

        It is held fixed, as it varies slowly and each change costs a factorisation.
        """
        points = [self.point(x) for x in positions]
        covariance = self._measurement.covariance + self._projection.covariance(points)
        sizes = np.sqrt(covariance.diagonal())
        cholesky = np.linalg.cholesky(covariance / np.outer(sizes, sizes))
        self._whitener = scipy.linalg.solve_triangular(cholesky, np.diag(1 / sizes), lower=True)

    def misfits(self, point: Point) -> Array | None:
        """Prediction less measurement, whitened. None outside the trained region."""
        try:
            predicted = self._projection.values(point)
        except OutsideError:
            return None
        return self._whitener @ (predicted - self._measurement.values)

    def prior(self, name: str) -> dict[str, Any]:
        """A parameter's prior, as Cobaya takes it."""
        ends = dict(zip(("min", "max"), self.ranges[name], strict=True))
        mean, std = self._priors.normal.get(name, (0, 0))
        return ends | ({"dist": "truncnorm", "loc": mean, "scale": std} if std else {})

    def residuals(self, x: Array) -> Array:
        """What the best fit minimises: the misfits, and the pulls of the Gaussian priors.

        A last pull to the centre, as weak as a flat prior, gives a degenerate fit one minimum.
        """
        misfits = self.misfits(point := self.point(x))
        misfits = np.full(len(self._whitener), _RESIDUAL_OUTSIDE) if misfits is None else misfits
        pulls = [(point[name] - mean) / std for name, (mean, std) in self._priors.normal.items()]
        return np.concatenate([misfits, pulls, np.sqrt(12) * (x - 0.5)])

    def chi2(self, x: Array) -> float:
        return float((self.residuals(x)[: len(self._whitener)] ** 2).sum())

    def inside(self, x: Array) -> bool:
        return bool(((x > 0) & (x < 1)).all()) and self.misfits(self.point(x)) is not None

    def best_fit(self, starts: list[Array]) -> tuple[Array, Array]:
        """The position of the best fit from any of these starts, and the covariance there."""
        fits = (
            scipy.optimize.least_squares(self.residuals, start, bounds=(0, 1), max_nfev=100)
            for start in starts
        )
        best = min(fits, key=lambda fit: fit.cost)
        covariance = np.linalg.pinv(best.jac.T @ best.jac, hermitian=True)
        return np.clip(best.x, 1e-9, 1 - 1e-9), covariance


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
    posterior, generator = (
        _LogPosterior(predictor, measurement, priors),
        np.random.default_rng(seed),
    )
    starts = list(
        filter(posterior.inside, generator.random((_RANDOM_POINTS, len(posterior.ranges))))
    )
    if not starts:  # The predictor's own error, if it has one, gives the reason.
        predictor(posterior.point(np.full(len(posterior.ranges), 0.5)))
        raise InputError("These priors leave almost none of the trained region; widen them.")
    posterior.set_emulator_error(starts[:_COVARIANCE_POINTS] if emulator_error else [])
    starts.sort(key=lambda x: np.linalg.norm(posterior.residuals(x)))
    best, covariance = posterior.best_fit(starts[:_FIT_STARTS])
    draws = generator.multivariate_normal(best, covariance, 20 * _COVARIANCE_POINTS)
    near = [best, *filter(posterior.inside, draws)][:_COVARIANCE_POINTS]
    posterior.set_emulator_error([])
    without_error = posterior.best_fit([best])[1]
    posterior.set_emulator_error(near if emulator_error else [])
    best, covariance = posterior.best_fit([best])
    if measurement.alternatives:
        _rule_out(measurement.alternatives, posterior, best, covariance)
    if (chi2 := posterior.chi2(best)) > _MAX_REDUCED_CHI2 * len(measurement.values):
        raise InputError(
            f"No model fits this measurement, as the least chi^2 is {chi2:.3g}; "
            f"{poor_fit_advice(predictor)}"
        )

    sampler, names = _sample(posterior, best, covariance, seed), list(posterior.ranges)
    with calling_cobaya(quiet=True):
        samples = sampler.samples(skip_samples=BURN_IN, to_getdist=True)
    chi2 = float(samples["chi2"].min())
    x = (np.column_stack([samples[name] for name in names]) - posterior.low) / posterior.width
    at_ends = np.average([x < 0.05, x > 0.95], axis=1, weights=samples.weights).max(axis=0)
    widening = np.sqrt(covariance.diagonal() / without_error.diagonal())
    freedom = len(measurement.values) - np.maximum(1 - 12 * covariance.diagonal(), 0).sum()
    return Calibration(
        samples=samples,
        names=names,
        best={name: float(samples[name][samples.loglikes.argmin()]) for name in names},
        chi2=chi2,
        p_value=float(scipy.stats.chi2.sf(chi2, max(freedom, 1))),
        widening=dict(zip(names, widening.tolist(), strict=True)),
        r_minus_1=sampler.Rminus1_last,
        converged=sampler.converged,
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
        moved = other.best_fit([best])[0]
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


def _sample(posterior: _LogPosterior, best: Array, covariance: Array, seed: int) -> Any:
    """Run Cobaya's Metropolis sampler from the best fit, and return it."""
    names, start = list(posterior.ranges), posterior.point(best)

    def loglike(**values: float) -> float:
        misfits = posterior.misfits(start | values)
        return -np.inf if misfits is None else -float(misfits @ misfits) / 2

    info = {
        "likelihood": {"measurement": {"external": loglike, "input_params": names}},
        "params": {name: {"prior": posterior.prior(name), "ref": start[name]} for name in names},
        "sampler": {
            "mcmc": {
                "covmat": covariance * np.outer(posterior.width, posterior.width),
                "covmat_params": names,
                "Rminus1_stop": 0.01,
                "learn_proposal_Rminus1_max": 30,
                "max_samples": _MAX_SAMPLES,
                "max_tries": 10**5,
                "measure_speeds": False,
                "seed": seed,
            }
        },
        "debug": logging.ERROR,
        "stop_at_error": True,
    }
    with calling_cobaya():
        return cobaya.run(info)[1]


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
