"""What `[observables]` asks for: which output each is trained on, and how."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from emuherd.baselines import NONE, find_baseline
from emuherd.baselines.baseline import Baseline
from emuherd.errors import InputError, suggest
from emuherd.fitting.recipe import Method, Recipe
from emuherd.jobs.outputs import Output, TableOutput
from emuherd.models import ModelName
from emuherd.observables import Observable
from emuherd.parameters import ParameterSpace
from emuherd.prediction.parts import Part
from emuherd_coordinator.campaign.job_graph import CampaignJob
from emuherd_coordinator.campaign.settings import ObservableChoice

#: The one observable that no job gives. The owner's side works it out from the others.
LOGLIKE = Observable(
    name="loglike",
    description="Log-likelihood near its peak, with its priors, at fixed nuisance parameters",
    unit="",
    positive=False,
    measure="absolute",
)


@dataclass(frozen=True)
class Target:
    """An observable, and the output of a job that it is trained on."""

    observable: Observable
    job: str
    output: str
    recipe: Recipe
    #: A costlier job at some of the same points, to whose accuracy it is brought.
    corrected_by: str | None

    @property
    def best_job(self) -> str:
        return self.corrected_by or self.job


def resolve_target(
    name: str,
    choice: ObservableChoice,
    campaign_jobs: Mapping[str, CampaignJob],
    space: ParameterSpace,
    model: ModelName | None,
) -> Target:
    if choice.job and choice.job not in campaign_jobs:
        raise InputError(f"'{choice.job}' is no job; {suggest(choice.job, campaign_jobs)}")
    jobs = (
        [choice.job]
        if choice.job
        else [job for job in campaign_jobs if not campaign_jobs[job].corrects]
    )
    wanted = choice.output or name
    givers = [job for job in jobs if wanted in campaign_jobs[job].job.outputs]
    if not givers:
        offered = [output for job in jobs for output in campaign_jobs[job].job.outputs]
        raise InputError(f"no job gives '{wanted}'; add one, or else {suggest(wanted, offered)}")
    if len(givers) > 1:
        raise InputError(f"{' and '.join(givers)} both give '{wanted}'; choose one with 'job'.")
    if campaign_jobs[givers[0]].job.is_simulation:
        raise InputError(f"'{wanted}' belongs to one realisation; emulate an analysis of them all.")
    outputs = campaign_jobs[givers[0]].job.outputs
    if isinstance(outputs[wanted], TableOutput):
        raise InputError(f"'{wanted}' is a table of varying length; emulate an analysis of it.")
    observable = _observable(outputs[wanted], name)
    baseline = choice.baseline or outputs[wanted].training.baseline
    made, method = find_baseline(baseline, observable, space.names), _method(choice, space, model)
    if not choice.baseline and _stretches_too_far(made, outputs, wanted, space):
        made = find_baseline(baseline := NONE, observable, space.names)
    for hidden in method.cuts.keys() & made.hides:
        raise InputError(
            f"the baseline '{baseline}' gives other inputs in place of {hidden}, so it can't be "
            "cut there; use 'clusters'."
        )
    addends = outputs[wanted].training.parts
    parts = [Part(observable, observable, space, baseline)]
    if len(addends) > 1 or (
        addends and made.stretch
    ):  # A lone part only adds room to stretch into.
        parts = [
            Part(
                observable,
                _observable(outputs[part], part),
                space,
                outputs[part].training.baseline if place else baseline,
                weight,
                outputs[part].training.spiky_from,
            )
            for place, (part, weight) in enumerate(addends)
        ]
    corrector = next(
        (job for job, step in campaign_jobs.items() if step.corrects == givers[0]), None
    )
    return Target(observable, givers[0], wanted, Recipe(parts, method), corrector)


def loglike_recipe(
    choice: ObservableChoice, space: ParameterSpace, model: ModelName | None
) -> Recipe:
    if choice.job or choice.output:
        raise InputError("it comes from [likelihood], and from no job; remove 'job' and 'output'.")
    baseline = choice.baseline or NONE
    find_baseline(baseline, LOGLIKE, space.names)
    return Recipe(
        [Part(LOGLIKE, LOGLIKE, space, baseline)], _method(choice, space, model), local=True
    )


def _stretches_too_far(
    baseline: Baseline, outputs: Mapping[str, Output], name: str, space: ParameterSpace
) -> bool:
    """Past the job's spare multipoles the highest would be wrong, and `std` wouldn't say so."""
    if not (baseline.stretch and outputs[name].training.parts):
        return False
    box = np.random.default_rng(0).random((500, len(space.varied)))
    with np.errstate(all="ignore"):
        most = np.max(baseline.stretch.factor(space.from_unit(box[space.allows(box)])), initial=0)
    room = (
        outputs[outputs[name].training.parts[0][0]].axes[0].nodes[-1]
        / outputs[name].axes[0].nodes[-1]
    )
    return bool(most > 1.001 * room)


def _observable(output: Output, name: str) -> Observable:
    return Observable(**output.model_dump(include=set(Observable.model_fields)) | {"name": name})


def _method(choice: ObservableChoice, space: ParameterSpace, model: ModelName | None) -> Method:
    given = choice.model_dump(include=set(Method.model_fields), exclude_none=True)
    method = Method.model_validate({"model": model} | given)
    for name, values in method.cuts.items():
        each = space.varied.get(name)
        if (
            not each
            or each.coordinate
            or not all(each.range[0] < v < each.range[1] for v in values)
        ):
            raise InputError(
                f"the cuts in {name} must lie inside a plain range under [parameters]."
            )
    return method
