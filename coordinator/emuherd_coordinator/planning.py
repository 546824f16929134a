"""What each tier of a campaign will cost, from a few trial points on this machine."""

from dataclasses import dataclass
from itertools import pairwise

from emuherd.errors import InputError
from emuherd_coordinator.campaign.campaign import Campaign
from emuherd_coordinator.campaign.design import begin_design
from emuherd_coordinator.local import try_points
from emuherd_coordinator.progress import Progress

_TRIALS = 3


@dataclass(frozen=True)
class TierCost:
    label: str
    points: int
    cpu_hours: float
    #: For one job at a time.
    memory_megabytes: float
    disk_megabytes: float


def plan(campaign: Campaign, progress: Progress) -> list[TierCost]:
    design = campaign.settings.design
    if design.tiers:
        begin_design(design, campaign.space)  # A design that can't be made shows here, early.
    sample = campaign.trained_space.sample(_TRIALS, design.seed)
    if not sample:
        raise InputError("The constraints and physics leave almost none of the box; narrow it.")
    trials = []
    total = len(sample) * len(campaign.steps)
    progress("Trying points", 0, total)
    for trial in try_points(campaign.steps, sample):
        trials.append(trial)
        progress("Trying points", len(trials), total)

    hours = sum(each.seconds for each in trials) / len(sample) / 3600
    memory = max(each.megabytes for each in trials)
    # Each result is stored once by itself and once in results.h5.
    disk = 2 * sum(each.result_bytes for each in trials) / len(sample) / 1e6
    counts = {"hold-out": len(campaign.holdout)}
    for tier, (before, size) in enumerate(pairwise([0, *design.tiers]), 1):
        counts[str(tier)] = size - before + (design.edge.points if design.edge and tier == 1 else 0)
    counts = {"one point": 1} | counts | {"all": sum(counts.values())}
    return [TierCost(label, n, n * hours, memory, n * disk) for label, n in counts.items() if n]
