"""Round a polynomial emulator's numbers far within its errors, so that its file compresses.

python scripts/shrink_emulator.py EMULATOR OUTPUT [--share 0.05]

It prints how far predictions and their std have moved at random points, and writes nothing if that
is more than a small share of the std. A component's rounding moves a value by about --share of its
noise.
"""

import argparse
import sys
from dataclasses import replace

import numpy as np

import emuherd
from emuherd.arrays import Array, Arrays
from emuherd.models.polynomial.model import Layer, PolynomialModel
from emuherd.numerics.points import as_batch
from emuherd.prediction.emulator import Emulator
from emuherd.prediction.parts import TrainedPart
from emuherd.prediction.predictor import Predictor

#: Arrays that only make the std are rounded to this share of themselves, and points to this step.
STD_SHARE, POINT_STEP = 2.0**-6, 2.0**-14
#: Both are multiplied by the first of these that leaves the observable's std nearly as it is.
FINER = (1, 2.0**-3, 2.0**-6)
#: As shares of the std: the most that a prediction, and the std itself, may move.
MOST_SHIFT, MOST_STD_CHANGE = 0.2, 0.05


def rounded(values: Array, most_step: Array | float) -> Array:
    """Round to the largest power of two that is within the step, which clears the last bits."""
    with np.errstate(all="ignore"):
        step = 2 ** np.floor(np.log2(most_step))
        result = np.round(values / step) * step + 0.0
    return np.where(np.isfinite(result), result, values)


def roughly(values: Array, finer: float) -> Array:
    return rounded(values, finer * STD_SHARE * np.abs(values))


def shrunk_layer(layer: Layer, weight_steps: Array, finer: float) -> Layer:
    terms = np.count_nonzero(layer.coefficients, axis=0).clip(1)
    return replace(
        layer,
        coefficients=rounded(layer.coefficients, weight_steps / np.sqrt(terms)),
        points=rounded(layer.points, finer * POINT_STEP),
        ridges=roughly(layer.ridges, finer),
        noise=roughly(layer.noise, finer),
    )


def shrunk_model(model: PolynomialModel, share: float, finer: float) -> PolynomialModel:
    layers = [model.box, *([model.peak[0]] if model.peak else [])]
    steps = share * np.min([layer.noise for layer in layers], axis=0)
    band_steps = np.split(steps, np.cumsum([basis.shape[1] for basis in model.bases])[:-1])
    weights = np.split(
        sum(np.linalg.norm(layer.coefficients, axis=0) for layer in layers),
        np.cumsum([len(basis) for basis in model.bases])[:-1],
    )
    bands = list(zip(model.bases, band_steps, weights, strict=True))
    with np.errstate(all="ignore"):
        bases = [rounded(basis, step / weight[:, None]) for basis, step, weight in bands]
        moves = [np.nanmax(np.abs(basis) / step, axis=1, initial=0) for basis, step, _ in bands]
        box, *near = (shrunk_layer(layer, 1 / np.concatenate(moves), finer) for layer in layers)
    peak = (near[0], model.peak[1]) if model.peak else None
    return PolynomialModel(
        rounded(model.mean, steps), bases, roughly(model.floor, finer), box, peak
    )


def shrunk_part(part: TrainedPart, share: float, finer: float) -> TrainedPart:
    if not isinstance(part.model, PolynomialModel):
        return part
    between = None if part.interpolation_std is None else roughly(part.interpolation_std, finer)
    return replace(part, model=shrunk_model(part.model, share, finer), interpolation_std=between)


def shrunk(whole: Predictor, share: float, batch: Arrays) -> tuple[Predictor, float, float]:
    """The smaller predictor, and how far its values and its std move, as shares of the std."""
    if whole.parts[0].domain:  # It answers only near the peak, so no random point can test it.
        return whole, 0, 0
    values, std = whole(batch), whole.std(batch)
    for finer in FINER:
        parts = [shrunk_part(part, share, finer) for part in whole.parts]
        small = Predictor(whole.observable, whole.space, parts)
        moved = np.abs([small(batch) - values, small.std(batch) - std])
        shift, change = (moved[:, std > 0] / std[std > 0]).max(axis=1)
        if change <= MOST_STD_CHANGE:
            break
    return small, shift, change


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("emulator")
    parser.add_argument("output")
    parser.add_argument("--share", type=float, default=0.05)
    options = parser.parse_args()
    whole = emuherd.load(options.emulator)
    batch = as_batch([point for point in whole.space.sample(100, seed=0) if whole.contains(point)])
    found = [shrunk(own, options.share, batch) for own in whole.values()]
    predictors, shifts, changes = zip(*found, strict=True)
    print(f"Predictions move by {max(shifts):.2g} std at most, and std by {max(changes):.1%}.")
    if max(shifts) > MOST_SHIFT or max(changes) > MOST_STD_CHANGE:
        sys.exit("That is too much, so nothing is written; try a smaller --share.")
    Emulator(whole.space, predictors, whole.provenance).save(options.output)


if __name__ == "__main__":
    main()
