"""The sampling error of a few boxes that all training points share, as one of the emulator's."""

from dataclasses import replace

import numpy as np

from emuherd.fitting.part_fit import guesses_and_inputs
from emuherd.fitting.recipe import Samples
from emuherd.models.shared_error import SharedError
from emuherd.numerics.points import as_batch
from emuherd.prediction.parts import Part

_LEAST_STD = 1e-6


def shared_sampling_error(measured: Samples, part: Part) -> SharedError | None:
    """Learn the size and the correlations of these samples' noise, in the part's residuals."""
    if measured.noise is None:
        return None
    rows = len(measured.points)
    errors = measured.noise.reshape(rows, -1, measured.noise.shape[-1])
    if not part.observable.positive:
        sizes = measured.error_scales if part.observable.measure == "monopole" else measured.values
        gains = part.gain(guesses_and_inputs(part, measured.points)[0])
        errors = errors * (sizes.reshape(rows, -1) / gains)[..., None]
    stds = np.hypot(np.linalg.norm(errors, axis=-1), _LEAST_STD)
    scaled = errors / stds[..., None]
    variances, modes = np.linalg.eigh(np.einsum("rab,rcb->ac", scaled, scaled) / rows)
    coordinates = np.column_stack(part.space.to_unit(as_batch(measured.points)))
    fitted = SharedError.fit(coordinates, stds.reshape(measured.values.shape))
    return replace(fitted, modes=(modes * np.sqrt(variances.clip(0))).T)
