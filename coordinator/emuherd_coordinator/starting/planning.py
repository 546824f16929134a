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
_POSTERIOR_POINTS = 25  # What an analysis usually takes for each parameter, with its check.
_LATE = 10**9  # So many points have come before that no costly job is left.


@dataclass(frozen=True)
class TierCost:
    """What one tier, or another group of points, will take.

    Attributes
    ----------
    memory_megabytes
        The most that one job takes.
    """

    label: str
    points: int
    cpu_hours: float
    memory_megabytes: float
    disk_megabytes: float


def plan(campaign: Campaign, progress: Progress) -> list[TierCost]:
    """Run the campaign's jobs at a few points, and estimate each tier's cost from that."""
    design = campaign.settings.design
    if design.tiers:
        begin_design(design, campaign.space)  # A design that can't be made shows here, early.
    sample = campaign.trained_space.sample(_TRIALS, design.seed)
    if not sample:
        raise InputError("The constraints and physics leave almost none of the box; narrow it.")
    jobs, trials = campaign.jobs, []
    tried = {name: job for name, job in jobs.items() if not _rests_on_simulation(job.job)}
    usual = {
        name: job for name, job in tried.items() if campaign.most_points(name, "training") == inf
    }
    total = len(tried) + (len(sample) - 1) * len(usual)
    progress("Trying points", 0, total)
    # A job at only some points is a costly one, and is tried once.
    for trial in try_points([(sample[0], tried), *((point, usual) for point in sample[1:])]):
        trials.append(trial)
        progress("Trying points", len(trials), total)
    for name in jobs.keys() - tried.keys():
        job = jobs[name].job
        trials.append(Trial(name, job.spec.cost(), job.spec.memory(), size_limit(job.outputs)))

    def cost(label: str, points: int, role: str, before: int) -> TierCost:
        seconds = size = memory = 0.0
        for name in jobs:
            its_trials = [trial for trial in trials if trial.job == name]
            due = min(points, max(campaign.most_points(name, role) - before, 0))
            if runs := due * jobs[name].job.realisations:
                seconds += runs * fmean(trial.seconds for trial in its_trials)
                size += runs * its_trials[0].result_bytes
                memory = max(memory, *(trial.megabytes for trial in its_trials))
        # Each result is stored once by itself and once in results.h5.
        return TierCost(label, points, seconds / 3600, memory, 2 * size / 1e6)

    edge = design.edge.points if design.edge else 0
    sizes = [0, *(edge + size for size in design.tiers)]
    costs = [cost("hold-out", len(campaign.holdout), "holdout", 0)]
    costs += [cost(str(n), b - a, "training", a) for n, (a, b) in enumerate(pairwise(sizes), 1)]
    if likelihood := campaign.settings.likelihood:
        costs.append(cost("refine", likelihood.points + likelihood.holdout, "training", _LATE))
    if campaign.settings.analysis:
        usual_count = _POSTERIOR_POINTS * len(campaign.space.varied)
        costs.append(cost("posterior, about", usual_count, "training", _LATE))
    whole = TierCost(
        "all",
        sum(tier.points for tier in costs),
        sum(tier.cpu_hours for tier in costs),
        max(tier.memory_megabytes for tier in costs),
        sum(tier.disk_megabytes for tier in costs),
    )
    rows = cost("one point", 1, "training", _LATE), *costs, whole
    return [row for row in rows if row.points]


def _rests_on_simulation(job: Job) -> bool:
    """Whether a job is or needs a simulation. That may not fit this machine, so it isn't tried."""
    return job.is_simulation or any(map(_rests_on_simulation, job.needs))
