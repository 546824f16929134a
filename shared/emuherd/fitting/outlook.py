"""What more points would gain, and where in the box they are wanted."""

from collections.abc import Sequence

import numpy as np

from emuherd.arrays import Array
from emuherd.fitting.recipe import Samples
from emuherd.fitting.validation import Errors, Outlook
from emuherd.numerics.points import as_batch
from emuherd.observables import scaled_errors
from emuherd.prediction.predictor import Predictor

_SCANNED = 160
#: The least sure share of the scanned points, which shows the weak side of the box.
_WORST = 0.125
#: Their mean coordinate must lie this far from the others' to name it: 3 sigma by chance.
_SIDE = 0.19


def point_sizes(errors: Array) -> Array:
    """The rms of each point's errors."""
    return np.sqrt((errors.reshape(len(errors), -1) ** 2).mean(axis=1))


def outlook(
    predictor: Predictor,
    training: Samples,
    tested: Sequence[Errors],
    half_and_whole: tuple[Array, Array] | None,
) -> Outlook:
    """Measure how errors fall with the number of points, and scan the box for the largest std.

    `half_and_whole` has errors at the same points, from half of the training points and all.
    """
    exponent = None
    if half_and_whole:
        half, whole = map(point_sizes, half_and_whole)
        if (usable := (half > 0) & (whole > 0)).any():
            exponent = float(np.log2(half[usable] / whole[usable]).mean())
    space, observable = predictor.space, predictor.observable
    points = space.sample(_SCANNED, seed=0)
    batch, scales = as_batch(points), np.median(training.error_scales, axis=0)
    with np.errstate(all="ignore"):  # Far from every point, a baseline may have no value.
        scales = np.abs(predictor(batch)) if observable.measure == "relative" else scales
        sizes = point_sizes(scaled_errors(predictor.std(batch), scales))
    sizes = np.where(np.isfinite(sizes), sizes, sizes[np.isfinite(sizes)].max(initial=0))
    places = np.column_stack(space.to_unit(batch))
    worst = np.argsort(-sizes)[: max(1, int(_WORST * len(points)))]
    shifts = places[worst].mean(axis=0) - places.mean(axis=0)
    sides = {}
    for index in np.argsort(-np.abs(shifts))[:3]:
        name, each = list(space.varied.items())[index]
        if abs(shifts[index]) > _SIDE:
            high = (shifts[index] > 0) != bool(each.mapping)  # A sum falls as its coordinate rises.
            sides[each.mapping.label if each.mapping else name] = "high" if high else "low"
    measured = np.concatenate([errors.errors for errors in tested if errors])
    place = np.unravel_index((measured**2).mean(axis=0).argmax(), observable.shape)
    return Outlook(
        exponent=exponent,
        sides=sides,
        times_typical=float(sizes[worst].mean() / (np.median(sizes) or 1)),
        least_sure={name: points[worst[0]][name] for name in space.varied},
        along={axis.name: axis.nodes[at] for axis, at in zip(observable.axes, place, strict=True)},
    )
