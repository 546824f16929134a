"""Put the fits of all observables together as one emulator."""

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from functools import reduce
from typing import Any

from emuherd.fitting.fit import Fit, contradicted
from emuherd.fitting.region import reached_region
from emuherd.parameters import ParameterSpace, Point
from emuherd.prediction.emulator import Emulator
from emuherd.prediction.predictor import Predictor


def assemble(
    fits: Collection[Fit],
    space: ParameterSpace,
    point_sets: Sequence[Sequence[Point]],
    provenance: Mapping[str, Any],
    notes: Sequence[str],
    *,
    thinning: bool = False,
) -> Emulator:
    """An emulator that answers in the part of `space` which all of `point_sets` reach.

    Its provenance gains the date, the count of training points, the validation and all notes.
    `thinning` is as for `reached_region`.
    """
    region, cuts = reached_region(space, point_sets, thinning=thinning)
    measured = {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "models": max(fit.samples.distinct(~fit.samples.holdout) for fit in fits),
        "validation": {
            fit.samples.observable.name: fit.validation.summary.model_dump(mode="json")
            for fit in fits
        },
        "notes": [*cuts, *notes, *contradicted(fits)],
    }
    predictors = [
        Predictor(fit.samples.observable, region.joined(fit.predictor.space), fit.predictor.parts)
        for fit in fits
    ]
    whole = reduce(ParameterSpace.joined, (predictor.space for predictor in predictors), region)
    return Emulator(whole, predictors, {**provenance, **measured})
