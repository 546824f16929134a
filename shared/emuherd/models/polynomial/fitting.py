"""Fit Pico's model, choosing its terms and components by leave-one-out cross-validation."""

from collections.abc import Sequence

import numpy as np

from emuherd.arrays import Array, Mask
from emuherd.models.ellipsoid import Ellipsoid
from emuherd.models.error_bars import ROUNDING, Widening, calibrate, folds
from emuherd.models.model import ModelKind, Problem, Regression
from emuherd.models.polynomial.legendre import HIGHEST_ORDER, Terms
from emuherd.models.polynomial.model import UNUSED, Layer, PolynomialModel
from emuherd.models.polynomial.partition import cluster_walls, hyperplane_walls, no_walls
from emuherd.models.polynomial.ridge import Solution, solve_ridge
from emuherd.models.polynomial.term_search import (
    SEARCHED,
    SPARE_POINTS,
    ChosenTerms,
    choose_terms,
)
from emuherd.models.repeated_values import constant_within, members

_MAX_COMPONENTS = 48
#: Components are dropped while that adds less than this to the squared left-out error.
_AFFORDABLE = 0.03
#: Terms and components are added until errors are this fraction of what is good enough.
_MARGIN = 0.1
#: The near-peak layer must cut the squared error there to this fraction to earn its time.
_WORTHWHILE = 0.4
#: Curvature between groups must cut the error to this fraction, as their own noise flatters it.
_WORTH_CURVATURE = 0.7
#: Points near the peak count this many times in choosing components, as more is asked there.
_PEAK_WEIGHT = 10


def fit_polynomials(
    problem: Problem, *, cross_validate: bool = True
) -> Regression[PolynomialModel]:
    """Fit the model. Points near the peak get a layer of their own, if that gains much.

    Without `cross_validate` it is five times as fast, and its errors and error bars are too small.
    """
    inputs, values, near, groups = problem.inputs, problem.values, problem.near_peak, problem.groups
    if near.all() or near.sum() < 4 * inputs.shape[1]:
        near = np.zeros_like(near)
    mean = values.mean(axis=0)
    blocks = np.split((values - mean) / problem.error_scales, problem.bands, axis=1)
    error_scales = np.split(problem.error_scales, problem.bands)
    emphasis = np.where(near, _PEAK_WEIGHT, 1)[:, None]
    bases, weights = [], []
    for block, scales in zip(blocks, error_scales, strict=True):
        basis = (_components(block * emphasis) * scales).astype(np.float32).astype(float)
        bases.append(basis)
        weights.append(block @ np.linalg.pinv(basis / scales))

    box = _LayerFit(inputs[~near], [band[~near] for band in weights], problem, groups[~near])
    layers = [(box, ~near)]
    if near.any():
        left = [w[near] - found for w, found in zip(weights, box.at(inputs[near]), strict=True)]
        peak = _LayerFit(inputs[near], left, problem, groups[near])
        beyond = sum(
            ((b[near] ** 2).sum() - (w[near] ** 2).sum())
            for b, w in zip(blocks, weights, strict=True)
        )
        before, after = (
            beyond + sum((e**2).sum() for e in errors) for errors in (left, peak.errors)
        )
        if (
            after < _WORTHWHILE * before
            and before > problem.negligible_error**2 * values[near].size
        ):
            layers.append((peak, near))
        else:
            layers = [(_LayerFit(inputs, weights, problem, groups), np.ones_like(near))]

    counts = [
        max(
            _components_needed(block[rows], w[rows], fit.errors[band], problem)
            for fit, rows in layers
        )
        for band, (block, w) in enumerate(zip(blocks, weights, strict=True))
    ]
    bases = [basis[:count] for basis, count in zip(bases, counts, strict=True)]
    errors, stds, fitted = np.empty_like(values), np.empty_like(values), []
    for fit, rows in layers:
        left_out = fit.cross_validate() if cross_validate else fit.errors
        unseen = (w[rows] + e for w, e in zip(weights, left_out, strict=True))
        found = np.hstack([w[:, : len(b)] @ b for w, b in zip(unseen, bases, strict=True)])
        errors[rows] = found + mean - values[rows]
        # Where one layer has both kinds of point, those crowded near the peak would flatter it.
        scale_by = ~near[rows] if (~near[rows]).any() else near[rows]
        variances, missed = (fit.spreads**2).mean(axis=1), errors[rows][scale_by]
        widening = Widening.around(inputs[rows][scale_by], variances[scale_by])
        spreads = fit.spreads * widening(inputs[rows], variances)[:, None]
        spreads = np.repeat(spreads, [basis.shape[1] for basis in bases], axis=1)
        noise = np.sqrt(((missed / spreads[scale_by]) ** 2).mean(axis=0))
        noise *= calibrate(missed, noise * spreads[scale_by], groups[rows][scale_by])
        stds[rows] = noise * spreads
        fitted.append(fit.layer(counts, noise, widening))
    hierarchy = (fitted[1], Ellipsoid.around(inputs[near])) if len(fitted) > 1 else None
    return Regression(PolynomialModel(mean, bases, 0 * mean, fitted[0], hierarchy), errors, stds)


class _LayerFit:
    """Each band's polynomials, for the weights of its components at the same points."""

    def __init__(
        self, inputs: Array, weights: Sequence[Array], problem: Problem, groups: Array
    ) -> None:
        low, high = inputs.min(axis=0), inputs.max(axis=0)
        flat = high - low < ROUNDING * np.maximum(np.abs(high), 1)
        self._frame = np.array([(high + low) / 2, np.where(flat, 1, (high - low) / 2)])
        self._points = self._framed(inputs)
        self._walls = self._partition(problem)
        self._weights, self._problem, self._groups = weights, problem, groups
        # The search takes the noise that a group shares for a signal in what is constant there.
        tied = constant_within(inputs, groups) if members(groups) else []
        self._restrictions = [[], tied] if tied else [[]]
        all_rows = np.ones(len(inputs), dtype=bool)
        found = [self._solve(band, all_rows) for band in range(len(weights))]
        self._choices = [choice for choice, _ in found]
        self._coefficients = [solution.coefficients for _, solution in found]
        #: For each band, the left-out errors of its weights. They flatter the choice of terms.
        self.errors = [solution.errors for _, solution in found]
        #: Their expected size over the noise's, with a column for each band.
        self.spreads = np.column_stack([solution.spreads for _, solution in found])

    def cross_validate(self) -> list[Array]:
        """Left-out errors, with terms that were chosen without each point's fold.

        The folds may hit on better terms than all points did. Then the fit's own errors stand.
        """
        errors = [band_errors.copy() for band_errors in self.errors]
        for out in folds(self._groups, SEARCHED):
            for band, own in enumerate(errors):
                own[out] = self._solve(band, ~out)[1].errors[out]
        pairs = zip(errors, self.errors, strict=True)
        return [
            max(pair, key=lambda errors: np.linalg.norm(errors, axis=1).mean()) for pair in pairs
        ]

    def _solve(self, band: int, seen: Mask) -> tuple[ChosenTerms, Solution]:
        """Fit one band. Only the `seen` points choose the terms, and all set their coefficients."""
        problem, outputs = self._problem, self._weights[band]
        width = np.diff([0, *problem.bands, len(problem.error_scales)])[band]
        enough = width * (_MARGIN * problem.negligible_error) ** 2
        order, fits = problem.order or HIGHEST_ORDER, []
        for linear_in in self._restrictions:
            choice = choose_terms(
                self._points[seen], outputs[seen], self._walls, enough, order, linear_in
            )
            terms, groups = Terms(choice.degrees, self._walls), members(self._groups)
            fits.append((choice, solve_ridge(terms, self._points, outputs, choice.ridges, groups)))
        errors = [np.linalg.norm(solution.errors[seen], axis=1).mean() for _, solution in fits]
        return fits[0] if errors[0] < _WORTH_CURVATURE * errors[-1] else fits[-1]

    def at(self, inputs: Array) -> list[Array]:
        """Each band's predicted weights at these inputs."""
        return [
            Terms(choice.degrees, self._walls)(self._framed(inputs)) @ coefficients
            for choice, coefficients in zip(self._choices, self._coefficients, strict=True)
        ]

    def layer(self, counts: Sequence[int], noise: Array, widening: Widening) -> Layer:
        """The fitted layer, with one list of terms for all bands, to be worked out once."""
        degrees, places = np.unique(
            np.concatenate([choice.degrees for choice in self._choices]),
            axis=0,
            return_inverse=True,
        )
        ridges, columns = np.full((len(counts), len(degrees)), UNUSED), []
        ends = np.cumsum([len(choice.degrees) for choice in self._choices])
        for band, own in enumerate(np.split(places, ends[:-1])):
            ridges[band, own] = self._choices[band].ridges
            columns.append(np.zeros((len(degrees), counts[band])))
            columns[-1][own] = self._coefficients[band][:, : counts[band]]
        terms = Terms(degrees, self._walls)
        coefficients = np.hstack(columns)
        return Layer(self._frame, terms, coefficients, self._points, ridges, noise, widening)

    def _framed(self, inputs: Array) -> Array:
        return (inputs - self._frame[0]) / self._frame[1]

    def _partition(self, problem: Problem) -> Array:
        inputs = self._points.shape[1]
        if problem.clusters > 1:
            return cluster_walls(self._points, min(problem.clusters, len(self._points)))
        cuts = {}
        for column, values in problem.cuts.items():
            places = (np.array(values) - self._frame[0, column]) / self._frame[1, column]
            if inside := places[np.abs(places) < 0.9].tolist():  # A cell needs points of its own.
                cuts[column] = inside
        return hyperplane_walls(cuts, inputs) if cuts else no_walls(inputs)


def _components_needed(block: Array, weights: Array, errors: Array, problem: Problem) -> int:
    """How many leading components earn their place. One that is left out errs by its weight.

    They are judged by the mean of each point's error. In a mean of squares, one far point would
    outweigh all that the later components do for the others.
    """
    squares = (block**2).sum(axis=1, keepdims=True) - np.cumsum(weights**2 - errors**2, axis=1)
    by_count = np.sqrt(squares.clip(0)).mean(axis=0) ** 2
    negligible = block.shape[1] * (_MARGIN * problem.negligible_error) ** 2
    return int(np.argmax(by_count <= (1 + _AFFORDABLE) * by_count.min() + negligible)) + 1


def _components(rows: Array) -> Array:
    """The leading principal components of the rows."""
    sizes, basis = np.linalg.svd(rows, full_matrices=False)[1:]
    count = np.clip((sizes > 1e-9 * sizes[0]).sum(), 1, _MAX_COMPONENTS)
    return basis[:count] * (np.ptp(rows, axis=0) > 0)  # A constant stays exactly constant.


POLYNOMIAL = ModelKind(
    fit=fit_polynomials,
    quick_fit=lambda problem: fit_polynomials(problem, cross_validate=False).model,
    read=PolynomialModel.from_arrays,
    most_points=100_000,
    spare_points=SPARE_POINTS,  # With fewer, a plane fits them all by luck.
    options=("order", "cuts", "clusters"),
)
