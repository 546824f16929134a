"""What `[observables]` asks for: which output each is trained on, and how."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from emuherd.baselines import NONE, find_baseline
from emuherd.baselines.baseline import Baseline
from emuherd.errors import InputError, suggest
from emuherd.fitting.recipe import Method, Recipe
from emuherd.jobs.outputs import MapOutput, Output, TableOutput
from emuherd.models import ModelName
from emuherd.numerics.points import as_points
from emuherd.observables import Observable
from emuherd.parameters import ParameterSpace
from emuherd.prediction.parts import Part
from emuherd_coordinator.campaign.job_graph import CampaignJob
from emuherd_coordinator.campaign.settings import ObservableChoice
from emuherd_coordinator.campaign.snapshots import SnapshotPlan

#: The one observable that no job gives. The coordinator computes it from the others.
LOGLIKE = Observable(
    name="loglike",
    description="Log-likelihood near its peak, with its priors, at fixed nuisance parameters",
    unit="",
    positive=False,
    measure="absolute",
)


@dataclass(frozen=True)
class Target:
    """An observable, and the output of a job that it is trained on.

    `corrected_by` names a costlier job at some of the same points, to whose accuracy the
    observable is corrected. One that is fitted to snapshots names their simulations in `boxes`. No
    job gives its output, and its `job` gives the linear spectra at which the fit is evaluated.
    """

    observable: Observable
    job: str
    output: str
    recipe: Recipe
    corrected_by: str | None
    boxes: tuple[str, ...] = ()

    @property
    def best_job(self) -> str:
        """The name of the job whose numbers the emulator stands for."""
        return self.corrected_by or next(iter(self.boxes), self.job)


def resolve_target(
    name: str,
    choice: ObservableChoice,
    jobs: Mapping[str, CampaignJob],
    snapshots: SnapshotPlan | None,
    space: ParameterSpace,
    model: ModelName | None,
) -> Target:
    """Check one entry of `[observables]`. `model` is the one that `[training]` names."""
    wanted = choice.output or name
    boxes: tuple[str, ...] = ()
    if snapshots and wanted in snapshots.outputs and not choice.job:
        source, outputs, boxes = snapshots.linear, snapshots.outputs, snapshots.jobs_for(wanted)
    else:
        if snapshots and not any(wanted in entry.job.outputs for entry in jobs.values()):
            snapshots.check_gives(wanted)
        source = _source_job(wanted, choice.job, jobs)
        outputs, own = jobs[source].job.outputs_of_a_call, jobs[source].job.own
        space = space.joined(own.space) if own else space
    if isinstance(output := outputs[wanted], TableOutput):
        what = "a map" if isinstance(output, MapOutput) else "a table of varying length"
        raise InputError(f"'{wanted}' is {what}; emulate an analysis of it.")
    observable = _observable(output, name)
    baseline_name = choice.baseline or output.training.baseline
    baseline = find_baseline(baseline_name, observable, space.names)
    method = _method(choice, space, model)
    if not choice.baseline and _stretches_too_far(baseline, output, outputs, space):
        baseline = find_baseline(baseline_name := NONE, observable, space.names)
    if hidden := method.cuts.keys() & baseline.hides:
        raise InputError(
            f"the baseline '{baseline_name}' gives other inputs in place of {min(hidden)}, so it "
            "can't be cut there; use 'clusters'."
        )
    parts: list[Part] = []
    # A single part is worth using only for its longer axis, which a baseline can stretch into.
    if len(output.training.parts) > 1 or baseline.stretch:
        for part, weight in output.training.parts:
            hints, stored = outputs[part].training, _observable(outputs[part], part)
            divisor = hints.baseline if parts else baseline_name
            parts.append(Part(observable, stored, space, divisor, weight, hints.spiky_from))
    recipe = Recipe(parts or [Part(observable, observable, space, baseline_name)], method)
    corrector = next((other for other in jobs if jobs[other].corrects == source), None)
    return Target(observable, source, wanted, recipe, None if boxes else corrector, boxes)


def _source_job(output: str, chosen: str | None, jobs: Mapping[str, CampaignJob]) -> str:
    """Return the name of the one job that an observable's output can come from."""
    if chosen and chosen not in jobs:
        raise InputError(f"'{chosen}' is no job; {suggest(chosen, jobs)}")
    candidates = [chosen] if chosen else [name for name in jobs if not jobs[name].corrects]
    sources = [name for name in candidates if output in jobs[name].job.outputs]
    if not sources:
        offered = [other for name in candidates for other in jobs[name].job.outputs]
        raise InputError(f"no job gives '{output}'; add one, or else {suggest(output, offered)}")
    if len(sources) > 1:
        raise InputError(f"{' and '.join(sources)} both give '{output}'; choose one with 'job'.")
    if jobs[sources[0]].job.is_simulation:
        raise InputError(f"'{output}' belongs to one realisation; emulate an analysis of them all.")
    return sources[0]


def loglike_recipe(
    choice: ObservableChoice, space: ParameterSpace, model: ModelName | None
) -> Recipe:
    """Check the entry `loglike` of `[observables]`, and return how to fit it."""
    if choice.job or choice.output:
        raise InputError("it comes from [likelihood], and from no job; remove 'job' and 'output'.")
    baseline = choice.baseline or NONE
    find_baseline(baseline, LOGLIKE, space.names)
    part = Part(LOGLIKE, LOGLIKE, space, baseline)
    return Recipe([part], _method(choice, space, model), local=True)


def _stretches_too_far(
    baseline: Baseline, output: Output, outputs: Mapping[str, Output], space: ParameterSpace
) -> bool:
    """Return whether the baseline would stretch the axis beyond the job's spare multipoles.

    The highest multipoles would then be wrong, and `std` wouldn't say so.
    """
    if not (baseline.stretch and output.training.parts):
        return False
    box = np.random.default_rng(0).random((500, len(space.varied)))
    with np.errstate(all="ignore"):
        factor = np.max(
            baseline.stretch.factor(as_points(space.from_unit(box[space.allows(box)]))), initial=0
        )
    first_part = outputs[output.training.parts[0][0]]
    return bool(factor > 1.001 * (first_part.axes[0].nodes[-1] / output.axes[0].nodes[-1]))


def _observable(output: Output, name: str) -> Observable:
    return Observable(**output.model_dump(include=set(Observable.model_fields)) | {"name": name})


def _method(choice: ObservableChoice, space: ParameterSpace, model: ModelName | None) -> Method:
    given = choice.model_dump(include=set(Method.model_fields), exclude_none=True)
    method = Method.model_validate({"model": model} | given)
    for name, cuts in method.cuts.items():
        span = space.varied.get(name)
        if not span or span.coordinate or not all(span.range[0] < x < span.range[1] for x in cuts):
            raise InputError(
                f"the cuts in {name} must lie inside a plain range under [parameters]."
            )
    return method
