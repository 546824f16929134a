"""The campaign in Prometheus's text format. No label holds a volunteer's or a host's name."""

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from emuherd_coordinator.insight.status import Status
from emuherd_coordinator.ledger.states import TaskState


def prometheus_text(status: Status, credit: float) -> bytes:
    """The body of the reply to /metrics. `credit` is that of all volunteers."""
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(name, meaning, labels, namespace="emuherd", registry=registry)

    tasks = gauge(
        "tasks", "Tasks by their state now. Tier 0 is the hold-out.", "tier", "job", "state"
    )
    for row in status.tiers:
        for state in TaskState:
            tasks.labels(row.tier, row.job, state).set(getattr(row.tasks, state))
    by_standing = gauge("hosts", "Volunteers' hosts.", "standing")
    for standing, count in status.hosts.items():
        by_standing.labels(standing).set(count)
    emulator = status.emulator
    marked = emulator.marked if emulator else None
    for name, meaning, value in (
        ("credit_seconds", "Volunteers' accepted work.", credit),
        ("gpus", "GPUs of the hosts that are online.", status.gpus_online),
        ("paused", "1 while the campaign is paused.", status.paused),
        ("seconds_left", "At the present rate of work.", status.seconds_left),
        ("waiting_reasons", "Kinds of task that no host can take.", len(status.waiting)),
        ("emulator_version", "The current emulator.", emulator.version if emulator else None),
        ("emulator_marked", "1 if it rests on withdrawn results.", marked),
    ):
        if value is not None:
            gauge(name, meaning).set(value)
    return generate_latest(registry)
