"""Check an assignment against what the volunteer allows, before any of it reaches a job."""

from pydantic import ValidationError

from emuherd.errors import InputError, first_problem
from emuherd.jobs.job import MAX_INPUT_MB
from emuherd.jobs.kind import builtin_kinds
from emuherd.protocol.work import Assignment, Limits
from emuherd_worker.volunteer.allowance import Allowance


def vet(assignment: Assignment, allowance: Allowance) -> Assignment:
    """Return the assignment with its limits cut to the volunteer's.

    Raises InputError, with a clause that says why, if this host must not run it.
    """
    job, abilities = assignment.job, allowance.abilities
    # Reading a job imports the kinds that it needs, so other packages' kinds must be allowed too.
    if forbidden := ({job.kind} | (job.kinds - set(builtin_kinds()))) - abilities.kinds.keys():
        raise InputError(f"this host doesn't run jobs of the kind '{min(forbidden)}'")
    try:
        spec, *_ = job.spec, job.outputs, job.sources  # Each validates settings on first use.
    except ValidationError as error:
        raise InputError(f"this host refuses its settings: {first_problem(error)}") from None
    if set(job.takes) - assignment.parameters.keys() or len(assignment.inputs) != len(job.sources):
        raise InputError("it came without all its parameters and inputs")
    if job.input_megabytes > MAX_INPUT_MB:
        raise InputError(f"its inputs are over {MAX_INPUT_MB} MB")
    if spec.memory() > abilities.megabytes:
        raise InputError(f"it needs {spec.memory()} MB, and this host gives {abilities.megabytes}")
    if spec.disk() > abilities.disk_megabytes:
        raise InputError(f"it needs {spec.disk()} MB of disk, which this host doesn't give")
    memory_share = max(spec.memory(), abilities.megabytes // max(abilities.cores, 1))
    limits = Limits(
        seconds=min(assignment.limits.seconds, 3600 * allowance.preferences.longest_job_hours),
        megabytes=min(assignment.limits.megabytes, memory_share),
    )
    return assignment.model_copy(update={"limits": limits})
