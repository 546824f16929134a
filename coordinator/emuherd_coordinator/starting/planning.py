"""What each tier of a campaign will cost, from a few trial points on this machine."""

from dataclasses import dataclass
from itertools import pairwise
from math import inf
from statistics import fmean

from emuherd.errors import InputError
from emuherd.jobs.job import Job
from emuherd.jobs.results import size_limit
from emuherd_coordinator.campaign.campaign import Campaign
from emuherd_coordinator.campaign.design import begin_design
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.scheduling.local import Trial, try_points

_TRIALS = 3
_LATE = 10**9  # So many points have come before that no costly job is left.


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
    steps, trials = campaign.steps, []
    tried = {name: step for name, step in steps.items() if not _rests_on_simulation(step.job)}
    usual = {
        name: step for name, step in tried.items() if campaign.most_points(name, "training") == inf
    }
    total = len(tried) + (len(sample) - 1) * len(usual)
    progress("Trying points", 0, total)
    # A job at only some points is a costly one, and is tried once.
    for trial in try_points([(sample[0], tried), *((point, usual) for point in sample[1:])]):
        trials.append(trial)
        progress("Trying points", len(trials), total)
    for name in steps.keys() - tried.keys():
        job = steps[name].job
        trials.append(Trial(name, job.spec.cost(), job.spec.memory(), size_limit(job.outputs)))

    def cost(label: str, points: int, role: str, before: int) -> TierCost:
        seconds = size = memory = 0.0
        for name in steps:
            own = [each for each in trials if each.job == name]
            due = min(points, max(campaign.most_points(name, role) - before, 0))
            if runs := due * steps[name].job.realisations:
                seconds += runs * fmean(each.seconds for each in own)
                size += runs * own[0].result_bytes
                memory = max(memory, *(each.megabytes for each in own))
        # Each result is stored once by itself and once in results.h5.
        return TierCost(label, points, seconds / 3600, memory, 2 * size / 1e6)

    edge = design.edge.points if design.edge else 0
    sizes = [0, *(edge + size for size in design.tiers)]
    costs = [cost("hold-out", len(campaign.holdout), "holdout", 0)]
    costs += [cost(str(n), b - a, "training", a) for n, (a, b) in enumerate(pairwise(sizes), 1)]
    if likelihood := campaign.settings.likelihood:
        costs.append(cost("refine", likelihood.points + likelihood.holdout, "training", _LATE))
    whole = TierCost(
        "all",
        sum(each.points for each in costs),
        sum(each.cpu_hours for each in costs),
        max(each.memory_megabytes for each in costs),
        sum(each.disk_megabytes for each in costs),
    )
    return [
        each for each in (cost("one point", 1, "training", _LATE), *costs, whole) if each.points
    ]


def _rests_on_simulation(job: Job) -> bool:
    """Such a job may not fit this machine, so its kind's own prediction stands in for a trial."""
    return job.is_simulation or any(map(_rests_on_simulation, job.needs))
