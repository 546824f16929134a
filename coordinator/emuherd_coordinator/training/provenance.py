"""The record that an emulator carries of how it was made."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

from emuherd_coordinator.campaign.campaign import Campaign
from emuherd_coordinator.ledger.emulators import TrainingSummary
from emuherd_coordinator.ledger.states import Role
from emuherd_coordinator.results_table import UNITS, Snapshot, code_versions


def provenance(campaign: Campaign, snapshot: Snapshot, summary: TrainingSummary) -> dict[str, Any]:
    training = [each for each in snapshot.points if each.role == Role.TRAINING]
    origins = Counter(each.origin for each in training)
    design = campaign.settings.design.model_dump(mode="json") if origins["design"] else {}
    record: dict[str, Any] = {
        "title": campaign.settings.title,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "units": UNITS,
        "versions": code_versions(snapshot.jobs),
        "design": design
        | {
            "points_by_origin": dict(origins),
            "points_by_tier": dict(Counter(str(each.tier) for each in training)),
        },
        "fixed": campaign.space.fixed,
        "jobs": {
            name: each.job.model_dump(exclude={"needs"}) | {"needs": list(each.needs)}
            for name, each in snapshot.jobs.items()
        },
        **summary.model_dump(mode="json"),
    }
    for pinned in snapshot.jobs.values():
        record = pinned.job.spec.provenance(campaign.space.fixed) | record
    return record
