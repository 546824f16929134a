"""A quick fit to the results so far, which only says where to compute next."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits

from emuherd import Emulator, Predictor
from emuherd.fitting.part_fit import PartFit
from emuherd.parameters import ParameterSpace
from emuherd.prediction.parts import TrainedPart
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.results.results_table import write_table
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.training.samples import FitInput, read_training_set


def results_so_far(folder: Folder, progress: Progress) -> Mapping[str, FitInput]:
    """What each observable would be trained on now."""
    with folder.training_lock():
        return read_training_set(folder, write_table(folder, progress)).fit_inputs


def rough_emulator(fit_inputs: Mapping[str, FitInput], space: ParameterSpace) -> Emulator:
    """An emulator without checks or error bars, which extrapolates to all of `space`.

    It is never saved, and no result that a user sees comes from it.
    """

    def predictor(given: FitInput) -> Predictor:
        samples, recipe = given.samples.take(~given.samples.holdout), given.recipe
        parts = [
            TrainedPart(p, PartFit(samples, p, recipe.method).rough_model()) for p in recipe.parts
        ]
        return Predictor(samples.observable, space, parts)

    with threadpool_limits(1), ThreadPoolExecutor(2) as pool:
        return Emulator(space, list(pool.map(predictor, fit_inputs.values())), {})
