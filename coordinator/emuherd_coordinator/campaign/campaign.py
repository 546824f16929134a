"""Read `campaign.toml` into a checked whole: a space, a graph of jobs, and observables."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from emuherd.baselines import make_baseline
from emuherd.constraints import Constraint
from emuherd.designs.cube import check_sizes
from emuherd.errors import InputError, first_problem, suggest
from emuherd.jobs.job import Job
from emuherd.jobs.kind import find_kind
from emuherd.observables import Observable
from emuherd.parameters import ParameterSpace, Point, Range, unknown_parameter
from emuherd.protocol import Limits
from emuherd.schema import Interval, Number, read_toml
from emuherd_coordinator.campaign.settings import Design, JobControls, ObservableChoice, Settings

_MOST_POINTS = 10**6


@dataclass(frozen=True)
class Step:
    """A job's place in the campaign's graph, and the limits that it runs under."""

    job: Job
    needs: tuple[str, ...]
    attempts: int
    limits: Limits


@dataclass(frozen=True)
class Target:
    """An observable, and the output of a job that it is trained on."""

    observable: Observable
    job: str
    output: str
    baseline: str


@dataclass(frozen=True)
class Campaign:
    settings: Settings
    space: ParameterSpace
    holdout: Mapping[str, Point]
    steps: Mapping[str, Step]  # Each after those that it needs.
    targets: Mapping[str, Target]

    @property
    def labels(self) -> dict[str, str]:
        """Each parameter's name, with its meaning where a job gives one."""
        meanings = {k: v for step in self.steps.values() for k, v in step.job.spec.meanings.items()}
        return {
            name: f"{name} ({meanings[name]})" if name in meanings else name
            for name in self.space.names
        }

    @property
    def trained_space(self) -> ParameterSpace:
        """The space less what physics forbids, where no result can have been."""
        physics = {
            f"physics_{label}": text
            for step in self.steps.values()
            for label, text in step.job.constraints.items()
        }
        return self.space.with_constraints(self.space.constraints | physics)


def read_campaign(path: Path) -> Campaign:
    tables = read_toml(path)
    try:
        with _under():
            return _resolve(Settings.model_validate(tables))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


@contextmanager
def _under(*keys: str) -> Iterator[None]:
    """Say under which key a problem lies."""
    try:
        yield
    except ValidationError as error:
        raise InputError(first_problem(error, *keys)) from None
    except InputError as error:
        if not keys:
            raise
        message = str(error)
        first = message[0].lower() if message[1:2].islower() else message[0]
        raise InputError(f"in '{'.'.join(keys)}', {first}{message[1:]}") from None


def _resolve(settings: Settings) -> Campaign:
    steps = _steps(settings.jobs)
    space = _space(settings, steps)
    with _under("design"):
        _check_design(settings.design, space)
    holdout, targets = {}, {}
    for name, values in settings.holdout.items():
        with _under("holdout", name):
            holdout[name] = space.check(values)
    for name, choice in settings.observables.items():
        with _under("observables", name):
            targets[name] = target = _target(name, choice, steps)
            make_baseline(target.baseline, target.observable, space.names)
    return Campaign(settings, space, holdout, steps, targets)


def _steps(tables: Mapping[str, Mapping[str, Any]]) -> dict[str, Step]:
    controls = {}
    for name, table in tables.items():
        with _under("jobs", name):
            own = {key: value for key, value in table.items() if key in JobControls.model_fields}
            controls[name] = JobControls.model_validate(own)
            for need in set(controls[name].needs) - tables.keys():
                raise InputError(f"it needs '{need}', which is no job; {suggest(need, tables)}")
    try:
        order = list(TopologicalSorter({n: c.needs for n, c in controls.items()}).static_order())
    except CycleError as error:
        raise InputError(f"jobs need each other in a ring: {', '.join(error.args[1])}.") from None
    steps: dict[str, Step] = {}
    for name in order:
        with _under("jobs", name):
            steps[name] = _step(name, tables[name], controls[name], steps)
    return steps


def _step(
    name: str, table: Mapping[str, Any], controls: JobControls, before: Mapping[str, Step]
) -> Step:
    kind = find_kind(controls.kind or name)
    keys = [*kind.model_fields, *JobControls.model_fields]
    for key in table.keys() - set(keys):
        raise InputError(f"'{key}' is not a known key; {suggest(key, keys)}")
    spec = kind.model_validate({key: table[key] for key in table.keys() & kind.model_fields})
    job = Job(
        kind=controls.kind or name,
        revision=kind.revision,
        settings=spec.model_dump(mode="json"),
        needs=tuple(before[need].job for need in controls.needs),
    )
    if not job.outputs:
        raise InputError("the job gives nothing.")
    # Generous, as a slow host is not a hung one.
    limits = Limits(
        seconds=controls.time_limit or max(120, 60 * spec.cost()),
        megabytes=controls.memory_limit or 4 * spec.memory(),
    )
    return Step(job, controls.needs, controls.attempts, limits)


def _space(settings: Settings, steps: Mapping[str, Step]) -> ParameterSpace:
    taken = {name: job for job, step in steps.items() for name in step.job.spec.parameters}
    varied, fixed = {}, {}
    for name, given in settings.parameters.items():
        if name not in taken:
            raise InputError(unknown_parameter(name, taken))
        with _under("parameters", name):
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
    space = ParameterSpace(varied=varied, fixed=fixed, constraints=settings.constraints)
    _check_physics(space, steps)
    return space


def _check_physics(space: ParameterSpace, steps: Mapping[str, Step]) -> None:
    box = space.from_unit(np.random.default_rng(0).random((1000, len(space.varied))))
    for label, text in (each for step in steps.values() for each in step.job.constraints.items()):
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


def _target(name: str, choice: ObservableChoice, steps: Mapping[str, Step]) -> Target:
    if choice.job and choice.job not in steps:
        raise InputError(f"'{choice.job}' is no job; {suggest(choice.job, steps)}")
    jobs = [choice.job] if choice.job else list(steps)
    wanted = choice.output or name
    givers = [job for job in jobs if wanted in steps[job].job.outputs]
    if not givers:
        offered = [output for job in jobs for output in steps[job].job.outputs]
        raise InputError(f"no job gives '{wanted}'; add one, or else {suggest(wanted, offered)}")
    if len(givers) > 1:
        raise InputError(f"{' and '.join(givers)} both give '{wanted}'; choose one with 'job'.")
    output = steps[givers[0]].job.outputs[wanted]
    fields = output.model_dump(include=set(Observable.model_fields)) | {"name": name}
    return Target(Observable(**fields), givers[0], wanted, choice.baseline or output.baseline)
