"""New points where an emulator is least sure.

Each is the one that most lowers the model's variance over the whole region, given those before it
(Cohn 1996). The point with the largest variance is mostly a corner, and helps only there.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from emuherd.arrays import Array
from emuherd.designs.sobol import sobol_tiers
from emuherd.errors import InputError
from emuherd.fitting.part_fit import guesses_and_inputs
from emuherd.numerics.points import as_batch
from emuherd.parameters import ParameterSpace, Point
from emuherd.prediction.predictor import Predictor

MAX_POINTS = 500
_CANDIDATES = 1500
_MAX_COMPONENTS = 8


def least_sure_points(
    predictor: Predictor, space: ParameterSpace, count: int, pending: Sequence[Point], seed: int
) -> list[Point]:
    """Choose `count` new points in `space`, which may reach beyond the predictor's region.

    The `pending` points count as computed already.
    """
    if count + len(pending) > MAX_POINTS:
        raise InputError(
            f"At most {MAX_POINTS} points can be placed at once, with the {len(pending)} that "
            "the emulator hasn't seen yet; ask for fewer, or train first."
        )
    candidates = space.points(sobol_tiers([_CANDIDATES], len(space.varied), seed, space.allows)[0])
    # With six digits, a point is the same one after any table that it passes through.
    rounded = [
        {n: float(f"{v:.6g}") if n in space.varied else v for n, v in p.items()} for p in candidates
    ]
    places = np.column_stack(space.to_unit(as_batch(rounded)))
    inside = ((places >= 0) & (places <= 1)).all(axis=1) & space.allows(places)
    candidates = list(compress(rounded, inside))
    trained = predictor.parts[0]
    inputs = guesses_and_inputs(trained.part, [*candidates, *pending])[1]
    sizes = np.abs(trained.model.predict(inputs[:100]).mean(axis=0)) + trained.model.std(inputs[0])
    plain = predictor.observable.positive or predictor.observable.measure == "absolute"
    weights = np.ones(1) if plain else 1 / np.where(sizes > 0, sizes, np.inf)
    covariances, noises = trained.model.covariances(inputs, weights, _MAX_COMPONENTS)
    if not noises.any():
        raise InputError(
            f"{predictor.observable.name} is exact everywhere; name another observable."
        )
    noises = np.maximum(noises, 1e-12 * noises.max())
    for index in range(len(candidates), len(inputs)):
        _condition(covariances, noises, index)
    chosen: list[int] = []
    for _ in range(count):
        gains = np.zeros(len(candidates))
        for covariance, noise in zip(covariances, noises, strict=True):
            among_candidates = covariance[: len(candidates), : len(candidates)]
            gains += np.vecdot(among_candidates, among_candidates) / (
                np.maximum(among_candidates.diagonal(), 0) + noise
            )
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        _condition(covariances, noises, chosen[-1])
    return [candidates[index] for index in chosen]


def _condition(covariances: Sequence[Array], noises: Array, index: int) -> None:
    """Update the covariances in place, for a result at one more point."""
    for covariance, noise in zip(covariances, noises, strict=True):
        row = covariance[index] / np.sqrt(max(covariance[index, index], 0) + noise)
        covariance -= np.outer(row, row)
