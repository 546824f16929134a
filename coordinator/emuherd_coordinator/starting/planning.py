"""What each tier of a campaign will cost, from a few trial points on this machine."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from statistics import fmean

from emuherd.errors import InputError
from emuherd.jobs.job import Job
from emuherd.jobs.results import size_limit
from emuherd.protocol.work import device_megabytes
from emuherd_coordinator.campaign.campaign import Campaign
from emuherd_coordinator.campaign.design import begin_design
from emuherd_coordinator.ledger.crowd.speeds import typical_gpu_speeds
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.scheduling.local import Trial, try_points
from emuherd_coordinator.storage.folder import Folder

_TRIALS = 3
_POSTERIOR_POINTS = 25  # What an analysis usually takes for each parameter, with its check.
_LATE = 10**9  # So many points have come before that no costly job is left.


@dataclass(frozen=True)
class TierCost:
    """What one tier, or another group of points, will take.

    Attributes
    ----------
    memory_megabytes
        The most that one job takes, or must be offered.
    gpu_hours, cpu_hours_beside
        The time instead of `cpu_hours`, if GPUs run the jobs for which their speed is known.
    """

    label: str
    points: int
    cpu_hours: float
    memory_megabytes: float
    disk_megabytes: float
    gpu_hours: float
    cpu_hours_beside: float


def gpu_speeds(folder: Folder, given: float | None) -> dict[str, float]:
    """A GPU's speed in cores, by job: as `given`, or else wherever the ledger has learned it."""
    kinds = {name: job.kind for name, job in _gpu_jobs(folder.campaign).items()}
    if given is None:
        with folder.ledger.reading() as db:
            learned = typical_gpu_speeds(db)
        return {name: learned[kind] for name, kind in kinds.items() if kind in learned}
    if not 0 < given < inf:
        raise InputError("--gpu-speed is how many cores a GPU is worth; give a number above 0.")
    if not kinds:
        raise InputError("None of this campaign's jobs can use a GPU; leave out --gpu-speed.")
    return dict.fromkeys(kinds, given)


def gpu_remarks(campaign: Campaign, speeds: Mapping[str, float], *, given: bool) -> Iterator[str]:
    """Yield a sentence on each job that can use a GPU."""
    for name, job in _gpu_jobs(campaign).items():
        speed = "none has been timed at it yet, so for GPU hours give --gpu-speed"
        if name in speeds:
            source = "as you gave" if given else "the median of those that this campaign has timed"
            speed = f"one counts as {speeds[name]:.3g} cores, {source}"
        yield f"The job '{name}' can use a GPU with {device_megabytes(job)} MB free; {speed}."
    if speeds:
        yield "With GPUs, the last two columns together replace the CPU hours."


def _gpu_jobs(campaign: Campaign) -> dict[str, Job]:
    return {name: job.job for name, job in campaign.jobs.items() if device_megabytes(job.job)}


def plan(campaign: Campaign, speeds: Mapping[str, float], progress: Progress) -> list[TierCost]:
    """Run the campaign's jobs at a few points, and estimate each tier's cost from that.

    `speeds` has a GPU's speed at the jobs for which it is known.
    """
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
        trials.append(Trial(name, job.cost, job.spec.memory(), size_limit(job.outputs)))

    def cost(label: str, points: int, role: str, before: int) -> TierCost:
        hours: dict[str, float] = {}
        size = memory = 0.0
        for name in jobs:
            its_trials = [trial for trial in trials if trial.job == name]
            due = min(points, max(campaign.most_points(name, role) - before, 0))
            if runs := due * jobs[name].job.realisations:
                hours[name] = runs * fmean(trial.seconds for trial in its_trials) / 3600
                # Each result is stored by itself and in results.h5, and its maps only once.
                size += runs * (2 * its_trials[0].result_bytes + jobs[name].job.map_bytes)
                stated = jobs[name].job.spec.memory()  # A host that offers less gets no task.
                memory = max(memory, stated, *(trial.megabytes for trial in its_trials))
        on_gpus = sum(hours[name] / speeds[name] for name in hours if name in speeds)
        beside = sum(hours[name] for name in hours if name not in speeds)
        return TierCost(label, points, sum(hours.values()), memory, size / 1e6, on_gpus, beside)

    sizes = [0, *design.sizes]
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
        sum(tier.gpu_hours for tier in costs),
        sum(tier.cpu_hours_beside for tier in costs),
    )
    rows = cost("one point", 1, "training", _LATE), *costs, whole
    return [row for row in rows if row.points]


def _rests_on_simulation(job: Job) -> bool:
    """Whether a job is or needs a simulation. That may not fit this machine, so it isn't tried."""
    return job.is_simulation or any(map(_rests_on_simulation, job.needs))
