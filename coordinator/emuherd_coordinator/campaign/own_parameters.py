"""What `[jobs.NAME.parameters]` asks for: parameters that no other job is run again for."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from emuherd.constraints import Constraint
from emuherd.errors import InputError
from emuherd.jobs.job import Job
from emuherd.jobs.outputs import TableOutput
from emuherd.jobs.own_parameters import DEFAULT_DRAWS, OwnParameters
from emuherd.jobs.simulations.particles import NBodyKind
from emuherd.parameters import ParameterSpace
from emuherd.physics.names import unknown_parameter
from emuherd.schema import Interval, Number
from emuherd_coordinator.campaign.settings import JobControls, errors_under


def read_own(controls: JobControls) -> OwnParameters | None:
    """Read a job's own parameters, if it has any."""
    varied, fixed = {}, {}
    for name, given in controls.parameters.items():
        with errors_under("parameters", name):
            if isinstance(given, list):
                varied[name] = TypeAdapter(Interval).validate_python(given)
            elif isinstance(given, int | float):
                fixed[name] = TypeAdapter(Number).validate_python(given)
            else:
                raise InputError("write one number or [lowest, highest], with decimal points.")
    if not varied and (fixed or controls.draws_per_point):
        raise InputError(
            "none of its own parameters varies; give one a range in the job's table 'parameters'."
        )
    draws = controls.draws_per_point or DEFAULT_DRAWS
    return OwnParameters(varied=varied, fixed=fixed, draws=draws) if varied else None


def as_typed(own: OwnParameters | None) -> dict[str, Any]:
    """Return the keys of a job's table that `read_own` reads."""
    if not own:
        return {}
    values = {name: list(ends) for name, ends in own.varied.items()} | own.fixed
    return {f"parameters.{n}": value for n, value in values.items()} | {
        "draws_per_point": own.draws
    }


def check_own(job: Job, shared: Collection[str]) -> None:
    """Refuse own parameters that don't suit a job. `shared` are those of the whole campaign."""
    if any(need.own for need in job.needs):
        raise InputError("no job can need one that has parameters of its own; join the two.")
    if not job.own:
        return
    if job.is_simulation:
        raise InputError("a simulation has no parameters of its own; put them under [parameters].")
    for name in sorted(job.own.names):
        if name in type(job.spec).model_fields and name not in job.spec.takes:
            raise InputError(f"{name} is a setting; move it up, above the job's 'parameters'.")
        if name not in job.spec.takes:
            raise InputError(unknown_parameter(name, job.spec.takes))
        if name in shared:
            raise InputError(f"{name} is under [parameters] too; keep one.")
    for output in job.spec.outputs(job.inputs):
        if isinstance(output, TableOutput) or output.training.parts:
            raise InputError(
                f"its {output.name} is a table or a sum of parts, so it can't have parameters of "
                "its own; put them under [parameters]."
            )


def check_ranges(jobs: Mapping[str, Job], space: ParameterSpace) -> None:
    """Refuse a name with two ranges, and ranges in which a kind forbids some draws."""
    known: dict[str, tuple[str, Any]] = {}
    for name, job in jobs.items():
        if not job.own:
            continue
        for parameter, value in (job.own.varied | job.own.fixed).items():
            first, same = known.setdefault(parameter, (name, value))
            if same != value:
                raise InputError(f"'{first}' and '{name}' differ in {parameter}; make them agree.")
        whole = space.joined(job.own.space)
        corners = np.random.default_rng(0).integers(2, size=(4000, len(whole.varied)))
        values = whole.from_unit(corners.astype(float))
        for label, text in job.spec.requirements().items():
            if label not in job.constraints and not np.all(Constraint.parse(text).holds(values)):
                raise InputError(
                    f"in 'jobs.{name}.parameters', the kind needs {text} at every draw "
                    f"({label.replace('_', ' ')}); narrow the ranges."
                )


def hides_sample_variance(job: Job) -> bool:
    """Whether all its points share a sampling error, and it doesn't say how large that is."""
    shared = any(isinstance(n.spec, NBodyKind) and n.spec.shared_phases for n in job.needs)
    return bool(job.own and shared and not any(o.training.noise for o in job.outputs.values()))
