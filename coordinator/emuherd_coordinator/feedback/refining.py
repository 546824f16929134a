"""`emuherd refine`: a new tier around the likelihood's peak, found on the current emulator."""

import time
from collections.abc import Callable

import numpy as np

import emuherd
from emuherd.arrays import Array
from emuherd.errors import InputError
from emuherd_coordinator.inference.likelihood import CampaignLikelihood
from emuherd_coordinator.inference.samplers.tempering import points_near_peak, walker_count
from emuherd_coordinator.ledger import emulators, points, tasks
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.points import submission
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.training.train import up_to_date


def queue_near_peak(
    folder: Folder,
    training: int | None,
    holdout: int | None,
    progress: Progress,
    tell: Callable[[object], None],
) -> list[int]:
    """Draw and queue points around the likelihood's peak, and return the tasks to wait for.

    If an earlier refinement is unfinished, nothing is drawn, and its tasks are returned.
    """
    with folder.ledger.reading() as db:
        known = points.all_points(db)
        near = _near_peak(db)
        if unfinished := tasks.unfinished_at(db, near):
            tell(f"{len(unfinished)} tasks of an earlier refinement are left; going on with those.")
            return unfinished
        untrained = emulators.has_newer_results(db, near)
    if untrained and not up_to_date(folder):
        tell("An earlier refinement is computed, and not trained on yet; going on with that.")
        return []
    path = folder.updated_emulator()
    if folder.campaign.settings.likelihood and not path.exists():
        raise InputError(
            f"There is no emulator to refine yet; 'emuherd run {folder.path}' makes one."
        )
    emulator = emuherd.load(path) if path.exists() else None
    likelihood = CampaignLikelihood(folder, emulator)
    training = likelihood.settings.points if training is None else training
    holdout = likelihood.settings.holdout if holdout is None else holdout
    if not training + holdout:
        raise InputError("No points were asked for; raise --points or --holdout.")
    space, seed = folder.campaign.trained_space, folder.campaign.settings.design.seed + len(known)

    def loglike(places: Array) -> Array:
        allowed, loglikes = space.allows(places), np.full(len(places), -np.inf)
        loglikes[allowed] = likelihood.emulated(space.from_unit(places[allowed]))
        return loglikes

    start = [space.to_unit(point) for point in space.sample(walker_count(len(space.varied)), seed)]
    # The peak itself is for training only, as the hold-out must be a fair sample.
    count = training + holdout + (not training)
    drawn = space.points(points_near_peak(loglike, np.array(start), count, seed, progress))
    tell(submission.submit_near_peak(folder, drawn[:training], drawn[training or 1 :], time.time()))
    with folder.ledger.reading() as db:
        return tasks.unfinished_at(db, points.all_points(db).keys() - known.keys())


def failures_near_peak(folder: Folder) -> int:
    """How many tasks have failed at points that were drawn near the peak."""
    with folder.ledger.reading() as db:
        return tasks.count_failed_at(db, _near_peak(db))


def _near_peak(db: Db) -> list[int]:
    known = points.all_points(db)
    return [number for number, point in known.items() if point.origin == points.NEAR_PEAK]
