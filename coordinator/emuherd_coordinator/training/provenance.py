"""The record that an emulator carries of how it was made."""

from collections import Counter
from hashlib import sha256
from typing import Any

from emuherd_coordinator.campaign.campaign import Campaign
from emuherd_coordinator.ledger.states import Role
from emuherd_coordinator.results.snapshot import Snapshot

_OWN_ERROR = "std is the error of emulating the campaign's results, and leaves out their own error."
_SHARED_ERROR = (
    "What is fitted to simulations has a std that includes their sampling and resolution errors. "
    "Its errors under 'holdout' and 'leave_one_out' are only those of emulating that fit."
)
_SAMPLING_ERROR = (
    "std includes the sampling errors that a job with parameters of its own gives, and no other "
    "error of the results. Hold-out and leave-one-out errors lack any that all points share."
)


def provenance(
    campaign: Campaign, snapshot: Snapshot, sources: dict[str, str], *, shared: bool
) -> dict[str, Any]:
    """Build an emulator's provenance. `sources` gives the job behind each observable's numbers.

    `shared` says that some std includes an error which all training values have.
    """
    training = [point for point in snapshot.points if point.role == Role.TRAINING]
    origins = Counter(point.origin for point in training)
    design = campaign.settings.design.model_dump(mode="json") if origins["design"] else {}
    details = {
        name: pinned.job.spec.provenance(campaign.space.fixed)
        for name, pinned in snapshot.jobs.items()
    }
    pooled = any(campaign.targets[name].boxes for name in sources)
    errors = _SHARED_ERROR if pooled else _SAMPLING_ERROR if shared else _OWN_ERROR
    record: dict[str, Any] = {
        "title": campaign.settings.title,
        "units": campaign.units,
        "limits": [*campaign.settings.known_limits, errors],
        "versions": snapshot.code_versions(),
        "design": design
        | {
            "points_by_origin": dict(origins),
            "points_by_tier": dict(Counter(str(point.tier) for point in training)),
        },
        "fixed": campaign.space.fixed,
        "jobs": {
            name: job.job.model_dump(mode="json", exclude={"needs"})
            | {"needs": list(job.needs)}
            | details[name]
            for name, job in snapshot.jobs.items()
        },
        "sources": sources,
        "results_sha256": sha256(
            "".join(sorted(r.digest for r in snapshot.for_training)).encode()
        ).hexdigest(),
    }
    # An entry such as camb_settings stands at the top only if it holds for every observable.
    used = list(sources.values())
    for name in used:
        used += snapshot.jobs[name].needs
    entries = [entry for name in used for entry in details[name].items()]
    agreed = {
        key: value for key, value in entries if all(v == value for k, v in entries if k == key)
    }
    return agreed | record
