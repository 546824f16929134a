"""`emuherd.fit`: an emulator from arrays, with no campaign."""

import warnings
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from emuherd.fitting.assembly import assemble
from emuherd.fitting.datasets.dataset import make_dataset
from emuherd.fitting.datasets.holdout import check_holdout, held_out
from emuherd.fitting.fit import fit_observable, unlearned
from emuherd.fitting.recipe import Method, Recipe, Samples
from emuherd.models import check_model_name
from emuherd.models.model import FEWEST_POINTS
from emuherd.observables import OWN_UNITS, error_scales
from emuherd.prediction.emulator import Emulator
from emuherd.prediction.parts import Part


def fit(
    parameters: Mapping[str, Any],
    outputs: Any,
    axes: Mapping[str, Any] | None = None,
    *,
    ranges: Mapping[str, Sequence[float]] | None = None,
    units: Mapping[str, str] | None = None,
    log10: bool = False,
    holdout: int | None = None,
    model: str | None = None,
    real_values: Sequence[float] = (),
) -> Emulator:
    """Train and validate an emulator on results of your own.

    `parameters` maps each name to its values, one a point. `outputs` maps each observable's name
    to an array with a row for each point; a lone array is called 'output'. `axes` gives the values
    along its other dimensions, in order. With `log10`, the outputs are logarithms, and predictions
    are of what they stand for. `holdout` points, by default a tenth, only measure the errors, which
    are in `provenance["validation"]`. Predictions are refused outside `ranges`, by default the
    points' own. `model` is 'gaussian_process' or 'polynomial', by default the one that predicts
    left-out points better. `real_values` are numbers that only look like the marks of failed runs.
    """
    data = make_dataset(
        parameters,
        outputs if hasattr(outputs, "keys") else {"output": outputs},
        {} if axes is None else axes,
        ranges=ranges or {},
        units=units or {},
        log10=log10,
        real_values=real_values,
    )
    if model is not None:
        check_model_name(str(model))
    check_holdout(holdout, len(data.points) - FEWEST_POINTS)
    method, tested = Method(model=model), held_out(data.points, holdout)
    names = [f"row {row + 1}" for row in data.rows]
    with threadpool_limits(1):
        fits = [
            fit_observable(
                Samples(
                    each,
                    names,
                    data.points,
                    data.values[each.name],
                    error_scales(each, data.values[each.name]),
                    tiers=(~tested).astype(int),
                    holdout=tested,
                    near_peak=np.zeros_like(tested),
                ),
                data.space,
                Recipe([Part(each, each, data.space)], method),
            )
            for each in data.observables
        ]
    provenance = {
        "title": "Fitted to arrays",
        "units": OWN_UNITS,
        "versions": {name: version(name) for name in ("emuherd", "numpy", "scipy")},
        "fixed": data.space.fixed,
    }
    training = fits[0].samples.take(~tested).points
    emulator = assemble(fits, data.space, [training], provenance, [*data.notes, *unlearned(fits)])
    for note in emulator.provenance["notes"]:
        warnings.warn(note, stacklevel=2)
    return emulator
