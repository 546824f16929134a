"""`emuherd calibrate`: the posterior from one measurement, with the emulator's error in it."""

import copy
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy

from emuherd import Predictor
from emuherd.arrays import Array
from emuherd.errors import InputError, OutsideError
from emuherd.parameters import Point
from emuherd.physics.names import unknown_parameter
from emuherd_coordinator.inference.bridge import speaking_plainly
from emuherd_coordinator.inference.chains import BURN_IN
from emuherd_coordinator.inference.projection import Projection
from emuherd_coordinator.tables.measurements.bins import Windows
from emuherd_coordinator.tables.measurements.headings import has_h
from emuherd_coordinator.tables.measurements.measurement import Measurement, OtherBins

# isort: split
import cobaya
from getdist import MCSamples

_STARTS, _TRIED = 4, 200
#: The emulator's covariance is averaged over this many points of the posterior.
_AVERAGED = 16
_MOST_SAMPLES = 100_000
#: A residual this large keeps the search for the best fit inside the trained region.
_OUTSIDE = 1e6
#: An end cuts a posterior if its last twentieth holds this much of what a flat one would put there.
_CUT = 0.3
#: How a measurement is read matters if it moves a parameter by this many standard deviations.
_MATTERS = 0.2
#: With more chi^2 than this for each value, the measurement is of something else.
_NO_FIT = 25


@dataclass(frozen=True)
class Priors:
    """A parameter that is in none of them is uniform over the trained region."""

    fixed: Mapping[str, float] = field(default_factory=dict)
    uniform: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    #: Each one's mean and standard deviation.
    normal: Mapping[str, tuple[float, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Calibration:
    samples: MCSamples
    names: list[str]
    best: Point
    chi2: float
    #: How often a right model would fit worse.
    p_value: float
    #: For each parameter, how many times wider the emulator's error makes it, near the best fit.
    widening: dict[str, float]
    r_minus_1: float
    converged: bool
    #: The parameters whose range, and not the measurement, bounds them on some side.
    cut: list[str]

    def interval(self, name: str, level: float = 0.6827) -> Array:
        """With equal tails."""
        tails = [(1 - level) / 2, (1 + level) / 2]
        return np.quantile(
            self.samples[name], tails, weights=self.samples.weights, method="inverted_cdf"
        )


class _Posterior:
    """Over the unit cube of the free parameters' ranges."""

    def __init__(self, predictor: Predictor, measurement: Measurement, priors: Priors) -> None:
        self._predictor, self._measurement, self._priors = predictor, measurement, priors
        self.ranges = _ranges(predictor, priors)
        self.low, high = np.array(list(self.ranges.values())).T
        self.width = high - self.low
        self._projection = Projection(predictor, measurement)
        self.add_emulator_error([])

    def through(self, windows: Windows) -> "_Posterior":
        """With the same errors, if the values were averages through those windows."""
        other = copy.copy(self)
        other._projection = Projection(self._predictor, replace(self._measurement, windows=windows))
        return other

    def point(self, place: Array) -> Point:
        free = zip(self.ranges, (self.low + self.width * place).tolist(), strict=True)
        return {**self._priors.fixed, **dict(free)}

    def add_emulator_error(self, places: list[Array]) -> None:
        """Its mean over these places. It varies slowly, and each change costs a factorisation."""
        points = [self.point(place) for place in places]
        covariance = self._measurement.covariance + self._projection.covariance(points)
        sizes = np.sqrt(covariance.diagonal())
        root = np.linalg.cholesky(covariance / np.outer(sizes, sizes))
        self._whitener = scipy.linalg.solve_triangular(root, np.diag(1 / sizes), lower=True)

    def misfits(self, point: Point) -> Array | None:
        """In standard deviations. None outside the trained region."""
        try:
            predicted = self._projection.values(point)
        except OutsideError:
            return None
        return self._whitener @ (predicted - self._measurement.values)

    def prior(self, name: str) -> dict[str, Any]:
        """In Cobaya's terms."""
        ends = dict(zip(("min", "max"), self.ranges[name], strict=True))
        mean, std = self._priors.normal.get(name, (0, 0))
        return ends | ({"dist": "truncnorm", "loc": mean, "scale": std} if std else {})

    def pulls(self, point: Point) -> list[float]:
        return [(point[name] - mean) / std for name, (mean, std) in self._priors.normal.items()]

    def residuals(self, place: Array) -> Array:
        """With the priors', and a pull to the centre as weak as a flat prior, to end ridges."""
        misfits = self.misfits(point := self.point(place))
        misfits = np.full(len(self._whitener), _OUTSIDE) if misfits is None else misfits
        return np.concatenate([misfits, self.pulls(point), np.sqrt(12) * (place - 0.5)])

    def chi2(self, place: Array) -> float:
        return float((self.residuals(place)[: len(self._whitener)] ** 2).sum())

    def inside(self, place: Array) -> bool:
        return (
            bool(((place > 0) & (place < 1)).all()) and self.misfits(self.point(place)) is not None
        )

    def best_fit(self, starts: list[Array]) -> tuple[Array, Array]:
        """Its place, and the covariance of a Gaussian there."""
        fits = (
            scipy.optimize.least_squares(self.residuals, each, bounds=(0, 1), max_nfev=100)
            for each in starts
        )
        best = min(fits, key=lambda each: each.cost)
        return np.clip(best.x, 1e-9, 1 - 1e-9), np.linalg.pinv(
            best.jac.T @ best.jac, hermitian=True
        )


def calibrate(
    predictor: Predictor,
    measurement: Measurement,
    priors: Priors,
    seed: int,
    *,
    emulator_error: bool = True,
) -> Calibration:
    posterior, generator = _Posterior(predictor, measurement, priors), np.random.default_rng(seed)
    tried = list(filter(posterior.inside, generator.random((_TRIED, len(posterior.ranges)))))
    if not tried:  # Asking again gives the reason.
        predictor(posterior.point(np.full(len(posterior.ranges), 0.5)))
        raise InputError("These priors leave almost none of the trained region; widen them.")
    posterior.add_emulator_error(tried[:_AVERAGED] * emulator_error)
    tried.sort(key=lambda place: np.linalg.norm(posterior.residuals(place)))
    best, spread = posterior.best_fit(tried[:_STARTS])
    draws = generator.multivariate_normal(best, spread, 20 * _AVERAGED)
    near = [best, *filter(posterior.inside, draws)][:_AVERAGED]
    posterior.add_emulator_error([])
    exact = posterior.best_fit([best])[1]
    posterior.add_emulator_error(near * emulator_error)
    best, spread = posterior.best_fit([best])
    if measurement.other_bins:
        _rule_out(measurement.other_bins, posterior, best, spread)
    if (chi2 := posterior.chi2(best)) > _NO_FIT * len(measurement.values):
        raise InputError(
            f"No model fits this measurement, as the least chi^2 is {chi2:.3g}; {advice(predictor)}"
        )

    sampler, names = _sample(posterior, best, spread, seed), list(posterior.ranges)
    with speaking_plainly(quiet=True):
        samples = sampler.samples(skip_samples=BURN_IN, to_getdist=True)
    chi2 = float(samples["chi2"].min())
    places = (np.column_stack([samples[name] for name in names]) - posterior.low) / posterior.width
    ends = np.maximum(
        *(np.average(each, 0, samples.weights) for each in (places < 0.05, places > 0.95))
    )
    # Parameters that the measurement leaves free take nothing from its degrees of freedom.
    freedom = len(measurement.values) - np.maximum(1 - 12 * spread.diagonal(), 0).sum()
    return Calibration(
        samples=samples,
        names=names,
        best={name: float(samples[name][samples.loglikes.argmin()]) for name in names},
        chi2=chi2,
        p_value=float(scipy.stats.chi2.sf(chi2, max(freedom, 1))),
        widening=dict(
            zip(names, np.sqrt(spread.diagonal() / exact.diagonal()).tolist(), strict=True)
        ),
        r_minus_1=sampler.Rminus1_last,
        converged=sampler.converged,
        cut=[name for name, share in zip(names, ends, strict=True) if share > _CUT * 0.05],
    )


def advice(predictor: Predictor) -> str:
    """The end of a sentence, with the likely causes of a poor fit."""
    observable, cause = predictor.observable, ""
    if "C / 2 pi" in observable.description:
        cause = "that it holds D_ell and not C_ell, "
    elif has_h(" | ".join([observable.unit, *(a.unit for a in observable.axes)])) is not None:
        cause = "whether it needs --h-units, "
    return (
        f"check {cause}its units ({observable.label}), its axes, its errors and the fixed values."
    )


def _rule_out(bins: OtherBins, posterior: _Posterior, best: Array, spread: Array) -> None:
    """Ask, if those bins would move the best fit and the fit doesn't tell against them."""
    for windows in bins.windows:
        other = posterior.through(windows)
        moved = other.best_fit([best])[0]
        shifts = np.abs(moved - best) / np.sqrt(spread.diagonal())
        own, rival = posterior.chi2(best), other.chi2(moved)
        # Values with less scatter than their errors, as a mock's, tell readings apart by less.
        count = windows.weights.shape[0]
        freedom = count - len(best)
        scatter = min(min(own, rival) / freedom, 1) if freedom > 3 else 1
        possible = own - rival > bins.threshold * max(scatter, 1e-9)
        if shifts.max() > _MATTERS and possible and min(own, rival) <= _NO_FIT * count:
            name = list(posterior.ranges)[shifts.argmax()]
            raise InputError(
                f"The answer for {name} depends, by {shifts.max():.1f} sigma, {bins.question}"
            )


def _sample(posterior: _Posterior, best: Array, spread: Array, seed: int) -> Any:
    names, start = list(posterior.ranges), posterior.point(best)

    def loglike(**values: float) -> float:
        misfits = posterior.misfits(start | values)
        return -np.inf if misfits is None else -float(misfits @ misfits) / 2

    info = {
        "likelihood": {"measurement": {"external": loglike, "input_params": names}},
        "params": {name: {"prior": posterior.prior(name), "ref": start[name]} for name in names},
        "sampler": {
            "mcmc": {
                "covmat": spread * np.outer(posterior.width, posterior.width),
                "covmat_params": names,
                "Rminus1_stop": 0.01,
                "learn_proposal_Rminus1_max": 30,
                "max_samples": _MOST_SAMPLES,
                "max_tries": 10**5,
                "measure_speeds": False,
                "seed": seed,
            }
        },
        "debug": logging.ERROR,
        "stop_at_error": True,
    }
    with speaking_plainly():
        return cobaya.run(info)[1]


def _ranges(predictor: Predictor, priors: Priors) -> dict[str, tuple[float, float]]:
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
