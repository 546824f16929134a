"""Read `campaign.toml` into a checked whole: a space, a graph of jobs, and observables."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from emuherd.constraints import Constraint
from emuherd.designs.cube import check_sizes
from emuherd.errors import InputError, suggest
from emuherd.fitting.recipe import Recipe
from emuherd.jobs.job import Job
from emuherd.jobs.kind import own_kinds
from emuherd.observables import OWN_UNITS, UNITS
from emuherd.parameters import ParameterSpace, Point, Range
from emuherd.physics.names import unknown_parameter
from emuherd.schema import Interval, Number, read_toml
from emuherd_coordinator.campaign import lookalikes
from emuherd_coordinator.campaign.job_graph import CampaignJob, resolve_steps
from emuherd_coordinator.campaign.settings import Design, Settings, under
from emuherd_coordinator.campaign.targets import LOGLIKE, Target, loglike_recipe, resolve_target

_MOST_POINTS = 10**6
#: Beyond one for each parameter, a ratio needs these many pairs to be fitted and tested.
_SPARE_PAIRS = 4


@dataclass(frozen=True)
class Campaign:
    settings: Settings
    space: ParameterSpace
    holdout: Mapping[str, Point]
    jobs: Mapping[str, CampaignJob]  # Each after those that it needs.
    targets: Mapping[str, Target]
    #: How the likelihood is fitted directly, if it is.
    loglike: Recipe | None

    @property
    def steps(self) -> Mapping[str, CampaignJob]:  # OLD NAME
        return self.jobs

    @property
    def labels(self) -> dict[str, str]:
        """Each parameter's name, with its meaning where a job gives one."""
        meanings = {k: v for step in self.jobs.values() for k, v in step.job.spec.meanings.items()}
        return {
            name: f"{name} ({meanings[name]})" if name in meanings else name
            for name in self.space.names
        }

    @property
    def imported(self) -> bool:
        return any(step.job.kind == "imported" for step in self.jobs.values())

    @property
    def units(self) -> str:
        own = all(step.job.kind in own_kinds() for step in self.jobs.values())
        return UNITS if own and not self.imported else OWN_UNITS

    @property
    def remarks(self) -> list[str]:
        said = {name: each.job.spec.remark(each.job.inputs) for name, each in self.jobs.items()}
        for name, step in self.jobs.items():
            if step.corrects and (most := self.most_points(name, "training")) < self.pairs_needed:
                said[name] = (
                    f"it will correct nothing, as that takes {self.pairs_needed} training points "
                    f"and 'only' leaves it {most:g}"
                )
        return [f"The job '{name}': {remark}." for name, remark in said.items() if remark]

    @property
    def pairs_needed(self) -> int:
        return len(self.space.varied) + _SPARE_PAIRS

    def most_points(self, job: str, role: str) -> float:
        """How many points of this role have the job."""
        step = self.jobs[job]
        own = step.only.of(role) if step.only else np.inf
        return min([own, *(self.most_points(need, role) for need in step.needs)])

    @property
    def trained_space(self) -> ParameterSpace:
        """The space less what physics forbids, where no result can have been."""
        physics = {
            f"physics_{label}": text
            for step in self.jobs.values()
            for label, text in step.job.constraints.items()
            if text not in self.space.constraints.values()
        }
        return self.space.with_constraints(self.space.constraints | physics)


def read_campaign(path: Path, pinned: Mapping[str, Job] = {}) -> Campaign:
    tables = read_toml(path)
    try:
        with under():
            return resolve_campaign(tables, pinned)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def resolve_campaign(tables: Mapping[str, Any], pinned: Mapping[str, Job] = {}) -> Campaign:
    """`pinned` has the jobs that have been submitted, as the ledger holds them."""
    settings = Settings.model_validate(tables)
    jobs = resolve_steps(settings.jobs, settings.parameters, pinned)
    space = _space(settings, jobs)
    if not pinned and runs_camb(jobs):  # One that has begun opens, but takes no more points.
        lookalikes.check_box(space, settings.unusual)
    _check_physics(space, jobs)
    with under("design"):
        _check_design(settings.design, space)
    design = settings.design
    drawn = space.sample(design.holdout, design.seed)
    holdout = {f"H-{index:03d}": point for index, point in enumerate(drawn, 1)}
    # A template's hold-out knows nothing of an optional parameter that is added to it.
    added = {name for step in jobs.values() for name in step.job.spec.also} & space.varied.keys()
    middles = {name: sum(space.varied[name].range) / 2 for name in added}
    for name, values in settings.holdout.items():
        with under("holdout", name):
            holdout[name] = space.check(middles | values)
    targets, loglike, model = {}, None, settings.training.model
    for name, choice in settings.observables.items():
        with under("observables", name):
            if name != LOGLIKE.name:
                targets[name] = resolve_target(name, choice, jobs, space, model)
            elif settings.likelihood and len(settings.observables) > 1:
                loglike = loglike_recipe(choice, space, model)
            else:
                raise InputError("it needs a [likelihood], and the observables that that takes.")
    for name in settings.likelihood.priors.keys() - space.varied if settings.likelihood else ():
        raise InputError(
            f"in 'likelihood.priors', {name} doesn't vary; {suggest(name, space.varied)}"
        )
    for name in settings.accuracy.keys() - targets:
        raise InputError(f"in 'accuracy', {name} is not emulated; {suggest(name, targets)}")
    return Campaign(settings, space, holdout, jobs, targets, loglike)


def runs_camb(jobs: Mapping[str, CampaignJob]) -> bool:
    return any(step.job.kind in lookalikes.KINDS for step in jobs.values())


def _space(settings: Settings, jobs: Mapping[str, CampaignJob]) -> ParameterSpace:
    taken = {name: job for job, step in jobs.items() for name in step.job.spec.takes}
    optional = {n: other for step in jobs.values() for n, other in step.job.spec.optional.items()}
    varied, fixed = {}, {}
    for name, given in settings.parameters.items():
        if name not in taken:
            for rival in (each for each in taken if optional.get(each) == name):
                raise InputError(f"{name} and {rival} set the same thing; keep one.")
            raise InputError(unknown_parameter(name, taken | optional))
        with under("parameters", name):
            if isinstance(given, dict):
                varied[name] = Range.model_validate(given)
            elif isinstance(given, list) and len(given) == 2:
                varied[name] = Range(range=TypeAdapter(Interval).validate_python(given))
            elif isinstance(given, int | float):
                fixed[name] = TypeAdapter(Number).validate_python(given)
            else:
                raise InputError("write one number or [lowest, highest], with decimal points.")
    for name in sorted(taken.keys() - settings.parameters.keys()):
        raise InputError(f"the job '{taken[name]}' needs {name}; add it under [parameters].")
    if not varied:
        raise InputError("no parameter varies; give at least one a range, [lowest, highest].")
    for name in set(settings.unusual) - settings.parameters.keys():
        raise InputError(f"in 'unusual', {unknown_parameter(name, settings.parameters)}")
    return ParameterSpace(varied=varied, fixed=fixed, constraints=settings.constraints)


def _check_physics(space: ParameterSpace, jobs: Mapping[str, CampaignJob]) -> None:
    box = space.from_unit(np.random.default_rng(0).random((1000, len(space.varied))))
    for label, text in (each for step in jobs.values() for each in step.job.constraints.items()):
        if not Constraint.parse(text).holds(box).any():
            reason = label.replace("_", " ")
            raise InputError(f"physics forbids the whole box ({reason}: {text}); check the ranges.")


def _check_design(design: Design, space: ParameterSpace) -> None:
    if design.tiers:
        check_sizes(design.tiers, _MOST_POINTS)
    for name, value in design.edge.at.items() if design.edge else ():
        each = space.varied.get(name)
        if each is None or each.coordinate or not each.range[0] <= value <= each.range[1]:
            raise InputError(
                f"the edge holds {name} at {value:g}, which is not inside a plain range under "
                "[parameters]; change or remove 'edge'."
            )
    if design.edge and len(design.edge.at) == len(space.varied):
        raise InputError("the edge leaves no parameter to vary; remove 'edge'.")
