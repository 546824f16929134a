"""`emuherd submit --adaptive`: a tier where the current emulator is least sure."""

import emuherd
from emuherd.errors import InputError
from emuherd.fitting.adaptive import least_sure_points
from emuherd.parameters import Point
from emuherd_coordinator.feedback.goals import furthest_from_goal
from emuherd_coordinator.ledger import emulators, points, tasks
from emuherd_coordinator.ledger.states import Role
from emuherd_coordinator.ledger.views.browsing import version_points
from emuherd_coordinator.storage.folder import Folder


def adaptive_points(folder: Folder, count: int, observable: str | None) -> tuple[str, list[Point]]:
    """Choose points where an observable is least sure, and return its name with them.

    By default it is the one furthest from its goal, or else the campaign's first.
    """
    with folder.ledger.reading() as db:
        current = emulators.current_version(emulators.all_versions(db))
        if current is None:
            raise InputError(f"There is no emulator yet; 'emuherd run {folder.path}' makes one.")
        known = points.all_points(db)
        seen = {point.name for point in version_points(db, current.number)}
        lost = tasks.stalled_points(db)
    pending = [
        point.values
        for number, point in known.items()
        if point.role == Role.TRAINING and point.name not in seen and number not in lost
    ]
    name = observable or furthest_from_goal(folder.campaign, current.summary)
    predictor, campaign = emuherd.load(folder.updated_emulator())[name], folder.campaign
    if name not in campaign.targets:
        raise InputError(
            f"{name} is fitted only near its peak; 'emuherd refine' adds points there."
        )
    if campaign.jobs[campaign.targets[name].job].job.own:
        raise InputError(f"{name} has parameters of its own job; submit another tier instead.")
    seed = campaign.settings.design.seed + len(known)
    return name, least_sure_points(predictor, campaign.trained_space, count, pending, seed)
