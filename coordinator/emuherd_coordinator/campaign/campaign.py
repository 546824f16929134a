"""Read `campaign.toml` into a checked whole: a space, a graph of jobs, and observables."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from emuherd.constraints import Constraint
from emuherd.designs.cube import check_sizes
from emuherd.errors import InputError, suggest
from emuherd.fitting.recipe import Recipe
from emuherd.jobs.job import Job
from emuherd.jobs.kind import builtin_kinds
from emuherd.models.model import MIN_POINTS
from emuherd.observables import OWN_UNITS, UNITS
from emuherd.parameters import ParameterSpace, Point, Range
from emuherd.physics.names import FEEDBACK_RATIO, unknown_parameter
from emuherd.prediction.feedback import is_heated
from emuherd.schema import Interval, Number, read_toml
from emuherd_coordinator.campaign import lookalikes
from emuherd_coordinator.campaign.design import focus_tiers
from emuherd_coordinator.campaign.job_graph import CampaignJob, resolve_jobs
from emuherd_coordinator.campaign.own_parameters import check_ranges, hides_sample_variance
from emuherd_coordinator.campaign.settings import CampaignSettings, Design, errors_under
from emuherd_coordinator.campaign.snapshots import SnapshotPlan, resolve_snapshots
from emuherd_coordinator.campaign.targets import LOGLIKE, Target, loglike_recipe, resolve_target


@dataclass(frozen=True)
class Campaign:
    """A campaign file that has been checked, with its names resolved.

    Attributes
    ----------
    settings
        The file's tables, as they were typed.
    holdout
        The hold-out points by name, both random and listed.
    jobs
        The jobs by name, each after those that it needs.
    snapshots
        How the simulations' outputs are fitted together, if they are.
    targets
        The observables to emulate, by name.
    loglike
        How the log-likelihood is fitted directly, if it is.
    """

    settings: CampaignSettings
    space: ParameterSpace
    holdout: Mapping[str, Point]
    jobs: Mapping[str, CampaignJob]
    snapshots: SnapshotPlan | None
    targets: Mapping[str, Target]
    loglike: Recipe | None

    @property
    def labels(self) -> dict[str, str]:
        """Each parameter's name, with its meaning where a job gives one."""
        meanings = {k: v for e in self.jobs.values() for k, v in e.job.spec.meanings.items()}
        own = (name for entry in self.jobs.values() for name in entry.job.spec.takes)
        return {
            n: f"{n} ({meanings[n]})" if n in meanings else n for n in (*self.space.names, *own)
        }

    @property
    def imported(self) -> bool:
        """Whether its results come from `emuherd import`."""
        return any(entry.job.kind == "imported" for entry in self.jobs.values())

    @property
    def units(self) -> str:
        """What its emulators say of their units."""
        builtin = all(entry.job.kind in builtin_kinds() for entry in self.jobs.values())
        return UNITS if builtin and not self.imported else OWN_UNITS

    @property
    def remarks(self) -> list[str]:
        """Sentences on what follows from the jobs' settings, for the owner to read."""
        remarks = {name: e.job.spec.remark(e.job.inputs) for name, e in self.jobs.items()}
        corrected = {entry.corrects for entry in self.jobs.values()}
        for name, entry in self.jobs.items():
            most = self.most_points(name, "training") * entry.job.own_draws
            if entry.corrects and most < self.pairs_needed:
                what = (
                    "draws, and its points have"
                    if entry.job.own
                    else "training points and 'only' leaves it"
                )
                remarks[name] = (
                    f"it will correct nothing, as that takes {self.pairs_needed} {what} {most:g}"
                )
            elif name not in corrected and hides_sample_variance(entry.job):
                remarks[name] = (
                    "its boxes share their phases and it gives no errors, so std will lack their "
                    "sample variance"
                )
        for name in chain(*self.snapshots.stages) if self.snapshots else ():
            if (most := self.most_points(name, "training")) < MIN_POINTS:
                remarks[name] = (
                    f"nothing will be fitted to snapshots, as that takes {MIN_POINTS} training "
                    f"points and 'only' leaves it {most:g}"
                )
        return [f"The job '{name}': {remark}." for name, remark in remarks.items() if remark]

    @property
    def pairs_needed(self) -> int:
        """The fewest points with both jobs at which a correction can be fitted and tested."""
        return len(self.space.varied) + 4

    def most_points(self, name: str, role: str) -> float:
        """Return the most points of this role at which the named job runs, or infinity."""
        entry = self.jobs[name]
        quota = entry.only.of(role) if entry.only else np.inf
        return min([quota, *(self.most_points(need, role) for need in entry.needs)])

    @property
    def trained_space(self) -> ParameterSpace:
        """The parameter space without what physics forbids, as no result can lie there."""
        physics = {
            f"physics_{label}": text
            for entry in self.jobs.values()
            for label, text in entry.job.constraints.items()
            if text not in self.space.constraints.values()
        }
        return self.space.with_constraints(self.space.constraints | physics)


def read_campaign(path: Path, pinned: Mapping[str, Job] = {}) -> Campaign:
    """Read and check a campaign file. `pinned` is as for `resolve_campaign`."""
    tables = read_toml(path)
    try:
        with errors_under():
            return resolve_campaign(tables, pinned)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def resolve_campaign(tables: Mapping[str, Any], pinned: Mapping[str, Job] = {}) -> Campaign:
    """Check a campaign file's tables. `pinned` has the submitted jobs, as the ledger holds them."""
    settings = CampaignSettings.model_validate(tables)
    jobs = resolve_jobs(settings.jobs, settings.parameters, pinned)
    space = _parameter_space(settings, jobs)
    if settings.analysis and settings.likelihood:
        raise InputError("[analysis] and [likelihood] both say what to refine; keep one.")
    check_ranges({name: entry.job for name, entry in jobs.items()}, space)
    if (settings.analysis or settings.likelihood) and any(e.job.own for e in jobs.values()):
        raise InputError("a likelihood can't guide a job with parameters of its own; remove one.")
    # Later, only the submission of more points is refused.
    if not pinned and may_mistake_names(settings, jobs):
        lookalikes.check_box(space, settings.unusual)
    _check_physics(space, jobs)
    with errors_under("design"):
        _check_design(settings.design, space)
    drawn = space.sample(settings.design.holdout, settings.design.seed)
    holdout = {f"H-{index:03d}": point for index, point in enumerate(drawn, 1)}
    # A template's hold-out knows nothing of an optional parameter that is added to it.
    added = {name for entry in jobs.values() for name in entry.job.spec.also} & space.varied.keys()
    middles = {name: sum(space.varied[name].range) / 2 for name in added}
    for name, values in settings.holdout.items():
        with errors_under("holdout", name):
            holdout[name] = space.check(middles | values)
    with errors_under("snapshots"):
        snapshots = resolve_snapshots(settings.snapshots, jobs) if settings.snapshots else None
    targets, loglike, model = {}, None, settings.training.model
    for name, choice in settings.observables.items():
        with errors_under("observables", name):
            if name != LOGLIKE.name:
                targets[name] = resolve_target(name, choice, jobs, snapshots, space, model)
            elif settings.likelihood and len(settings.observables) > 1:
                loglike = loglike_recipe(choice, space, model)
            else:
                raise InputError("it needs a [likelihood], and the observables that that takes.")
    priors = settings.likelihood.priors if settings.likelihood else {}
    if name := min(priors.keys() - space.varied, default=""):
        way_out = suggest(name, space.varied)
        raise InputError(f"in 'likelihood.priors', {name} doesn't vary; {way_out}")
    _check_targets(settings, targets)
    return Campaign(settings, space, holdout, jobs, snapshots, targets, loglike)


def _check_targets(settings: CampaignSettings, targets: Mapping[str, Target]) -> None:
    for name in settings.accuracy:
        if name not in targets:
            raise InputError(f"in 'accuracy', {name} is not emulated; {suggest(name, targets)}")
        if targets[name].boxes:
            raise InputError(
                f"in 'accuracy', {name} is fitted to snapshots, whose error no hold-out shows; "
                "remove its goal, and go by its std."
            )
    for name, target in targets.items() if FEEDBACK_RATIO in targets else ():
        if is_heated(name) != is_heated(target.output):
            raise InputError(
                f"feedback finds the nonlinear spectra by their names; call the observable "
                f"'{name}' {target.output}."
            )


def may_mistake_names(settings: CampaignSettings, jobs: Mapping[str, CampaignJob]) -> bool:
    """Return whether ranges of CAMB's parameters were typed, so that mistaken ones are refused.

    An analysis takes its ranges from a YAML, in which each name means what it does to CAMB.
    """
    return not settings.analysis and any(e.job.kind in lookalikes.KINDS for e in jobs.values())


def _parameter_space(settings: CampaignSettings, jobs: Mapping[str, CampaignJob]) -> ParameterSpace:
    taken = {n: name for name, entry in jobs.items() for n in entry.job.takes}
    optional = {n: replaced for e in jobs.values() for n, replaced in e.job.spec.optional.items()}
    varied, fixed = {}, {}
    for name, given in settings.parameters.items():
        if name not in taken:
            if rival := next((other for other in taken if optional.get(other) == name), None):
                raise InputError(f"{name} and {rival} set the same thing; keep one.")
            raise InputError(unknown_parameter(name, taken | optional))
        with errors_under("parameters", name):
            if isinstance(given, dict):
                varied[name] = Range.model_validate(given)
            elif isinstance(given, list) and len(given) == 2:
                varied[name] = Range(range=TypeAdapter(Interval).validate_python(given))
            elif isinstance(given, int | float):
                fixed[name] = TypeAdapter(Number).validate_python(given)
            else:
                raise InputError("write one number or [lowest, highest], with decimal points.")
    if name := min(taken.keys() - settings.parameters.keys(), default=""):
        own = f", or under [jobs.{taken[name]}.parameters]" * bool(jobs[taken[name]].needs)
        raise InputError(f"the job '{taken[name]}' needs {name}; add it under [parameters]{own}.")
    if not varied:
        raise InputError("no parameter varies; give at least one a range, [lowest, highest].")
    if name := min(set(settings.unusual) - settings.parameters.keys(), default=""):
        raise InputError(f"in 'unusual', {unknown_parameter(name, settings.parameters)}")
    return ParameterSpace(varied=varied, fixed=fixed, constraints=settings.constraints)


def _check_physics(space: ParameterSpace, jobs: Mapping[str, CampaignJob]) -> None:
    box = space.from_unit(np.random.default_rng(0).random((1000, len(space.varied))))
    for label, text in (item for entry in jobs.values() for item in entry.job.constraints.items()):
        if not Constraint.parse(text).holds(box).any():
            reason = label.replace("_", " ")
            raise InputError(f"physics forbids the whole box ({reason}: {text}); check the ranges.")


def _check_design(design: Design, space: ParameterSpace) -> None:
    if design.tiers:
        check_sizes(design.tiers, limit=10**6)
    for name, value in design.edge.at.items() if design.edge else ():
        span = space.varied.get(name)
        if span is None or span.coordinate or not span.range[0] <= value <= span.range[1]:
            raise InputError(
                f"the edge holds {name} at {value:g}, which is not inside a plain range under "
                "[parameters]; change or remove 'edge'."
            )
    if design.edge and len(design.edge.at) == len(space.varied):
        raise InputError("the edge leaves no parameter to vary; remove 'edge'.")
    for number, focus in enumerate(design.focus, 1):
        with errors_under(f"focus {number}"):
            if len(focus.tiers) > len(design.tiers):
                raise InputError("it has more tiers than the design; add them to design.tiers.")
            focus_tiers(focus, design.seed + number, space)
