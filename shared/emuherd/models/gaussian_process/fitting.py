"""Fit Gaussian processes to principal components, and set the error bars by cross-validation."""

from dataclasses import replace

import numpy as np

from emuherd.arrays import Array
from emuherd.models.error_bars import Widening, calibrate, folds
from emuherd.models.gaussian_process.kernel_search import MAX_SEARCHED, search_kernels
from emuherd.models.gaussian_process.model import MAX_TRAINING_POINTS, GaussianProcessModel
from emuherd.models.gaussian_process.process import GaussianProcess
from emuherd.models.model import ModelKind, Problem, Regression
from emuherd.models.repeated_values import members

_MAX_COMPONENTS = 20
_NEGLIGIBLE = 1e-6  # A component this much smaller than the first is left out.
#: No value counts as quieter than this share of the typical noise.
_LEAST_NOISE = 0.3


def fit_processes(problem: Problem) -> Regression[GaussianProcessModel]:
    """Fit the model, and scale its error bars so that 95% of left-out errors are in 2 std.

    A left-out point is predicted from all the others, with components and kernels that were chosen
    without its fold. Keeping those of the full fit would flatter a small design.
    """
    inputs, noise, groups, sizes = problem.inputs, problem.noise, problem.groups, _sizes(problem)
    values = problem.values / sizes
    whole = fit_components(inputs, values, noise)
    trials = [
        (left_out, fit_components(inputs, values, noise, unseen=left_out))
        for left_out in folds(groups, MAX_SEARCHED)
    ]
    errors, variances, truncation = (np.empty_like(values) for _ in range(3))
    totals = np.empty(len(inputs))
    for left_out, model in trials or [(np.ones(len(inputs), dtype=bool), whole)]:
        centred = values[left_out] - model.mean
        truncation[left_out] = (
            centred @ (model.basis / _units(noise) ** 2).T @ model.basis - centred
        )
        weight_errors, weight_variances = model.process.leave_one_out(members(groups))
        errors[left_out] = weight_errors[left_out] @ model.basis + truncation[left_out]
        variances[left_out] = weight_variances[left_out] @ model.basis**2
        totals[left_out] = weight_variances[left_out].sum(axis=1)

    floor, widening = (truncation**2).mean(axis=0), Widening.around(inputs, totals)
    stds = np.sqrt(variances + floor) * widening(inputs, totals)[:, None]
    scales = calibrate(errors, stds, groups)
    model = replace(whole, scales=scales**2, floor=floor * scales**2, widening=widening)
    return Regression(model.times(sizes), errors * sizes, stds * scales * sizes)


def _quick_fit(problem: Problem) -> GaussianProcessModel:
    sizes = _sizes(problem)
    return fit_components(problem.inputs, problem.values / sizes, problem.noise).times(sizes)


def _sizes(problem: Problem) -> Array:
    return problem.error_scales if problem.uneven else np.ones(1)


def fit_components(
    inputs: Array, values: Array, noise: Array | None = None, unseen: Array | None = None
) -> GaussianProcessModel:
    """Find the principal components, and fit a process to each one's weight.

    `unseen` rows are data for the processes, but take no part in choosing components or kernels.
    """
    seen = np.ones(len(inputs), dtype=bool) if unseen is None else ~unseen
    centre, mean = inputs[seen].mean(axis=0), values[seen].mean(axis=0)
    units = _units(noise)
    _, sizes, basis = np.linalg.svd((values[seen] - mean) / units, full_matrices=False)
    count = np.clip((sizes > _NEGLIGIBLE * sizes[0]).sum(), 1, _MAX_COMPONENTS)
    basis = basis[:count] * (np.ptp(values, axis=0) > 0)  # A constant stays exactly constant.
    weights = (values - mean) / units @ basis.T
    variances = np.zeros(count) if noise is None else ((noise / units @ basis.T) ** 2).sum(axis=0)
    kernels = search_kernels(inputs[seen] - centre, weights[seen], variances)
    process = GaussianProcess.condition(inputs - centre, weights, kernels)
    basis *= units
    scales, floor = np.ones_like(mean), np.zeros_like(mean)
    return GaussianProcessModel(
        centre, mean, basis, scales, floor, process, Widening.none(len(centre))
    )


def _units(noise: Array | None) -> Array:
    """The units in which components are found: each value's noise, to keep it from exact values."""
    if noise is None or not noise.any():
        return np.ones(1)
    variances = (noise**2).sum(axis=0)
    return np.sqrt(variances / variances.mean() + _LEAST_NOISE**2)


GAUSSIAN_PROCESS = ModelKind(
    fit_processes, _quick_fit, GaussianProcessModel.from_arrays, MAX_TRAINING_POINTS
)
