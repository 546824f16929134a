"""Bring many cheap runs up to the accuracy of a few costly ones, by learning their ratio."""

from dataclasses import dataclass, replace

import numpy as np

from emuherd.arrays import Array, Arrays, Mask
from emuherd.fitting.part_fit import PartFit, guesses_and_inputs, predict_rows, problem_for
from emuherd.fitting.recipe import Recipe, Samples
from emuherd.fitting.validation import Errors
from emuherd.models.polynomial.fitting import fit_polynomials
from emuherd.numerics.points import as_batch
from emuherd.observables import Observable, scaled_errors
from emuherd.parameters import ParameterSpace
from emuherd.prediction.parts import TrainedPart
from emuherd.prediction.predictor import Predictor

_COMPONENTS = 2


@dataclass(frozen=True)
class Correction:
    """Cheap runs, brought to the accuracy of costly ones.

    Attributes
    ----------
    samples : Samples
        The corrected values.
    ratio_stds : Arrays
        By each part's name, and in its shape: the std that the learned ratio leaves in its values.
    costly, cheap_values
        At the hold-out points: the costly runs, and the cheap runs' values before the correction.
        A fit to snapshots has no cheap runs.
    left_out : Errors
        The error of each pair's ratio, as the other pairs predict it.
    """

    samples: Samples
    ratio_stds: Arrays
    costly: Samples
    cheap_values: Array | None
    left_out: Errors


def paired_points(coarse: Samples, fine: Samples) -> int:
    """The number of training points, or of draws at them, at which both jobs have run."""
    return len(set(_keys(coarse)) & set(_keys(fine.take(~fine.holdout))))


def _keys(samples: Samples) -> list[tuple[object, ...]]:
    return [
        (name, *point.values()) for name, point in zip(samples.names, samples.points, strict=True)
    ]


def correct(coarse: Samples, fine: Samples, space: ParameterSpace, recipe: Recipe) -> Correction:
    """Learn the ratio of the `fine` samples to the `coarse` ones, and apply it to all of those."""
    rows = {key: row for row, key in enumerate(_keys(coarse))}
    fine = fine.take(np.array([key in rows for key in _keys(fine)], dtype=bool))
    coarse_rows = np.array([rows[key] for key in _keys(fine)])
    paired, at_one_point = coarse_rows[~fine.holdout], fine.distinct(~fine.holdout) == 1
    inputs = np.column_stack(space.to_unit(as_batch(coarse.points)))
    inputs = inputs[:, np.ptp(inputs[paired], axis=0) > 0] if at_one_point else inputs

    def corrected(
        observable: Observable, cheap: Array, costly: Array
    ) -> tuple[Array, Array, Array]:
        flat = cheap.reshape(len(cheap), -1)
        # A ratio means nothing where values cross zero; there, a share of their overall size.
        sizes = flat if observable.positive else np.linalg.norm(flat, axis=1, keepdims=True)
        if at_one_point and not observable.positive and (part := recipe.parts[0]).baseline.envelope:
            sizes = part.gain(guesses_and_inputs(part, coarse.points)[0])
        sizes = np.where(sizes == 0, 1, sizes)
        # That one point's own noise would else pass into every value.
        expected = _smoothed(coarse, space, recipe, paired) if at_one_point else flat[paired]
        fractions = (costly[~fine.holdout].reshape(len(paired), -1) - expected) / sizes[paired]
        whole = observable == coarse.observable
        error_scales = (
            coarse.error_scales.reshape(flat.shape) / sizes if whole else np.ones_like(flat)
        )
        if coarse.noise is None:
            scales = np.median(error_scales, axis=0)
            fit = fit_polynomials(
                problem_for(observable, coarse.observable, inputs[paired], fractions, scales)
            )
            learned, errors = predict_rows(fit.model, inputs), fit.errors
            std = np.median(fit.stds, axis=0)  # The emulator's own widening carries it outwards.
        else:
            smooth = np.log(flat) if observable.positive else flat
            learned, errors = _by_cheap_values(smooth, ~coarse.holdout, paired, fractions)
            std = np.sqrt((errors**2).mean(axis=0))
        change, ratio_std = sizes * learned, sizes * std
        left_out_errors = scaled_errors(errors, error_scales[paired])
        return cheap + change.reshape(cheap.shape), ratio_std.reshape(cheap.shape), left_out_errors

    values, ratio_std, left_out_errors = corrected(coarse.observable, coarse.values, fine.values)
    parts, ratio_stds = {}, {coarse.observable.name: ratio_std}
    for part in recipe.parts if coarse.parts else ():
        name = part.observable.name
        parts[name], ratio_stds[name], _ = corrected(
            part.observable, coarse.parts[name], fine.parts[name]
        )
    samples = replace(coarse, values=values, parts=parts)
    held_out = fine.take(fine.holdout), coarse.values[coarse_rows[fine.holdout]]
    left_out = Errors(fine.take(~fine.holdout).names, left_out_errors, np.nan * left_out_errors)
    return Correction(samples, ratio_stds, *held_out, left_out)


def _smoothed(samples: Samples, space: ParameterSpace, recipe: Recipe, rows: Array) -> Array:
    """The flattened values at some rows, as a fit to all the training points gives them."""
    [part], training = recipe.parts, samples.take(~samples.holdout)
    model = PartFit(training, part, recipe.method).rough_model()
    predictor = Predictor(samples.observable, space, [TrainedPart(part, model)])
    return predictor(as_batch([samples.points[row] for row in rows])).reshape(len(rows), -1)


def _by_cheap_values(
    cheap: Array, training: Mask, paired: Array, fractions: Array
) -> tuple[Array, Array]:
    """The fractional corrections at every point and their left-out errors, for noisy results.

    A search for terms among a few noisy pairs finds some that fit the noise. So the corrections are
    linear in the leading components of the cheap values, where they vary: a resolution's error
    follows the clustering, whichever parameters made that.
    """
    weighted = (cheap - cheap[training].mean(axis=0)) * fractions.std(axis=0)
    basis = np.linalg.svd(weighted[training], full_matrices=False)[2][:_COMPONENTS]
    terms = np.column_stack([np.ones(len(cheap)), weighted @ basis.T])
    solver = np.linalg.pinv(terms[paired])
    learned, leverage = terms @ solver @ fractions, np.diagonal(terms[paired] @ solver)
    return learned, (learned[paired] - fractions) / (1 - leverage)[:, None]
