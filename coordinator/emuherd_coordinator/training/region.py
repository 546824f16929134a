"""The region that an emulator may answer in: the campaign's, less what its points don't reach."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from emuherd.constraints import Constraint
from emuherd.parameters import ParameterSpace, Point

#: Points that span this much of a range stand for all of it, as no design touches every face.
_ENOUGH = 0.5
#: Otherwise the region ends this fraction of their span beyond them.
_MARGIN = 0.1
_MOST_DIMENSIONS = 14  # Beyond it, a box has too many corners to try.


def reached_region(
    space: ParameterSpace, point_sets: Sequence[Sequence[Point]]
) -> tuple[ParameterSpace, list[str]]:
    """What every set of training points reaches, and a sentence for each range that shrank."""
    units = [np.array([space.to_unit(point) for point in points]) for points in point_sets]
    lows = np.max([each.min(axis=0) for each in units], axis=0)
    highs = np.min([each.max(axis=0) for each in units], axis=0)
    constraints, notes = _binding(space), []
    for (name, each), low, high in zip(space.varied.items(), lows, highs, strict=True):
        if high - low >= _ENOUGH:
            continue
        ends = np.clip([low - _MARGIN * (high - low), high + _MARGIN * (high - low)], 0, 1)
        least, most = each.range[0] + ends * (each.range[1] - each.range[0])
        what = name
        if each.coordinate:
            what, least, most = "w0 + wa", -(most**4), -(least**4)
        constraints[f"trained_least_{name}"] = f"{what} >= {least:.15g}"
        constraints[f"trained_most_{name}"] = f"{what} <= {most:.15g}"
        notes.append(
            f"The training points reach only {what} from {least:.4g} to {most:.4g}, "
            "so the emulator refuses the rest of that range."
        )
    return space.with_constraints(constraints), notes


def _binding(space: ParameterSpace) -> dict[str, str]:
    """Without those that hold at every corner and inside, which would only slow each prediction."""
    dimensions = len(space.varied)
    if dimensions > _MOST_DIMENSIONS:
        return dict(space.constraints)
    inside = np.random.default_rng(0).random((2000, dimensions))
    box = space.from_unit(np.vstack([list(product([0, 1], repeat=dimensions)), inside]))
    return {
        label: text
        for label, text in space.constraints.items()
        if not Constraint.parse(text).holds(box).all()
    }
