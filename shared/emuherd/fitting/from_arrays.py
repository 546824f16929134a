"""`emuherd.fit`: an emulator from arrays, with no campaign."""

import warnings
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from emuherd.fitting.assembly import assemble
from emuherd.fitting.datasets.dataset import make_dataset
from emuherd.fitting.datasets.holdout import check_holdout, choose_holdout
from emuherd.fitting.fit import fit_observable, unlearned
from emuherd.fitting.recipe import Method, Recipe, Samples
from emuherd.models import check_model_name
from emuherd.models.model import MIN_POINTS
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

    Parameters
    ----------
    parameters : mapping of str to array_like
        Each parameter's values, of shape ``(points,)``. A pandas table will do.
    outputs : array_like, or mapping of str to array_like
        Each observable's values, of shape ``(points, ...)``. A lone array is called ``"output"``.
    axes : mapping of str to array_like, optional
        The values along the outputs' further dimensions, in order, such as ``{"k": k}``.
    ranges : mapping of str to (float, float), optional
        The range of a parameter, outside which predictions are refused. By default it is that
        of the points.
    units : mapping of str to str, optional
        The unit of an output or an axis.
    log10 : bool, optional
        Whether the outputs are base-10 logarithms. Predictions are then of the values themselves.
    holdout : int, optional
        How many points only measure the errors, and are not trained on. By default a tenth.
    model : {"gaussian_process", "polynomial"}, optional
        By default each is fitted, and the one that predicts left-out points best is kept.
    real_values : sequence of float, optional
        Numbers such as -999 that are real, and only look like the mark of a failed run.

    Returns
    -------
    Emulator
        Its measured errors are in ``provenance["validation"]``.

    Raises
    ------
    ValueError
        If the arrays don't fit together, aren't finite, or hold too few or too many points.

    Warns
    -----
    UserWarning
        For each thing that it left out or renamed, and if the points leave gaps in the box.

    Examples
    --------
    >>> import numpy as np
    >>> import emuherd
    >>> amplitude, tilt = np.random.default_rng(0).uniform(1, 2, (2, 40))
    >>> k = np.geomspace(0.1, 10, 20)
    >>> power = amplitude[:, None] * k ** -tilt[:, None]
    >>> emulator = emuherd.fit({"amplitude": amplitude, "tilt": tilt}, {"power": power}, {"k": k})
    >>> print(f"{emulator['power']({'amplitude': 1.5, 'tilt': 1.5}, k=4):.2f}")
    0.19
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
    check_holdout(holdout, len(data.points) - MIN_POINTS)
    method, tested = Method(model=model), choose_holdout(data.points, holdout)
    names = [f"row {row + 1}" for row in data.rows]
    with threadpool_limits(1):
        fits = [
            fit_observable(
                Samples(
                    observable,
                    names,
                    data.points,
                    data.values[observable.name],
                    error_scales(observable, data.values[observable.name]),
                    tiers=(~tested).astype(int),
                    holdout=tested,
                    near_peak=np.zeros_like(tested),
                ),
                data.space,
                Recipe([Part(observable, observable, data.space)], method),
            )
            for observable in data.observables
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
