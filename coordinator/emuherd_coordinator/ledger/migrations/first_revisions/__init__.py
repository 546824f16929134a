"""Revision 1 of emuherd's own job kinds, for ledgers from before descriptions.

This is part of migration 004. What it returns never changes, and so it shares no code with the
kinds, which may change. Later revisions need nothing here, as the ledger describes them.
"""

from collections.abc import Callable, Mapping, Sequence

from emuherd.jobs.job import Job
from emuherd_coordinator.campaign.description import JobDescription
from emuherd_coordinator.ledger.migrations.first_revisions import cmb, matter, simulations
from emuherd_coordinator.ledger.migrations.first_revisions.stored import StoredJob

_KINDS: dict[str, Callable[[StoredJob], JobDescription]] = {
    "camb": matter.camb,
    "mass_function": matter.mass_function,
    "cmb": cmb.cmb,
    "pm": simulations.pm,
    "treepm": simulations.treepm,
    "nonlinear": simulations.nonlinear,
    "halos": simulations.halos,
    "imported": lambda job: JobDescription(
        outputs=[observable | {"tolerance": 0} for observable in job.settings["gives"]],
        takes=job.settings["of"],
        cost=1e-3,
        megabytes=200,
    ),
}


def describe(
    job: Job, inputs: Sequence[JobDescription], fixed: Mapping[str, float]
) -> JobDescription | None:
    """Describe a job from the descriptions of those that it needs, or return None if unknown."""
    if job.revision != 1 or job.kind not in _KINDS:
        return None
    return _KINDS[job.kind](StoredJob(job.settings, job.needs, inputs, fixed))
