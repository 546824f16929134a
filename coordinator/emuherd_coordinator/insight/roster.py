"""Hosts as the owner sees them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from emuherd.protocol.work import Abilities
from emuherd_coordinator.ledger.crowd import speeds, trust, volunteers
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import PinnedJob, pinned_jobs
from emuherd_coordinator.ledger.views import census
from emuherd_coordinator.ledger.views.census import EVERY_HOST, HostSelection
from emuherd_coordinator.scheduling import matching


@dataclass
class GpuRow:
    """A GPU that a host offers, with the memory that is free and allowed."""

    name: str
    megabytes: int


@dataclass
class SpeedRow:
    """A host's speed at one kind of job on one device, against a typical core."""

    kind: str
    device: str
    speed: float


@dataclass
class HostRow:
    """A volunteer's host, as the owner sees it.

    Attributes
    ----------
    speed
        Its processor's, over all kinds of job.
    streak
        Confirmed results in a row, at the job where that is fewest.
    cannot
        Each job that it can't run, with the reason.
    without_gpu
        Each job that could use a GPU, and that none of its own fits, with the reason.
    """

    id: int
    name: str
    invitation: int
    volunteer: str
    team: str | None
    standing: str
    trusted: bool
    cores: int | None
    megabytes: int | None
    platform: str | None
    versions: dict[str, str]
    speed: float
    delivered: int
    streak: int
    strikes: int
    credit: float
    recent_credit: float
    seen_at: float | None
    cannot: tuple[str, ...]
    gpus: tuple[GpuRow, ...]
    speeds: tuple[SpeedRow, ...]
    without_gpu: tuple[str, ...]


def host_rows(
    db: Db, now: float, selection: HostSelection = EVERY_HOST, *, scheduled: bool = True
) -> list[HostRow]:
    """A row for each selected host. None is online unless the folder is `scheduled`."""
    listed = census.list_hosts(db, now, scheduled=scheduled, selection=selection)
    people = volunteers.volunteers_by_id(db, {host.volunteer_id for host, _ in listed})
    jobs, ids = pinned_jobs(db), [host.id for host, _ in listed]
    records, measured = trust.record_totals(db, ids), speeds.speeds_of(db, ids)
    rows = []
    for host, standing in listed:
        able, person = host.abilities, people[host.volunteer_id]
        delivered, streak = records.get(host.id, (0, 0))
        rows.append(
            HostRow(
                id=host.id,
                name=host.name,
                invitation=person.id,
                volunteer=person.name,
                team=person.team,
                standing=standing,
                trusted=host.trusted,
                cores=able.cores if able else None,
                megabytes=able.megabytes if able else None,
                platform=able.platform if able else None,
                versions=able.packages if able else {},
                speed=round(host.speed, 3),
                delivered=delivered,
                streak=streak,
                strikes=host.strikes,
                credit=host.credit,
                recent_credit=round(host.recent_credit, 3),
                seen_at=host.seen_at,
                cannot=_reasons(matching.refusal, jobs, able),
                gpus=tuple(GpuRow(gpu.name, gpu.megabytes) for gpu in (able.gpus if able else ())),
                speeds=tuple(
                    SpeedRow(*key, round(speed, 3)) for key, speed in measured[host.id].items()
                ),
                without_gpu=_reasons(matching.gpu_refusal, jobs, able),
            )
        )
    return rows


def _reasons(
    refusal: Callable[[PinnedJob, Abilities], str | None],
    jobs: Mapping[str, PinnedJob],
    abilities: Abilities | None,
) -> tuple[str, ...]:
    refusals = {name: refusal(job, abilities) for name, job in jobs.items()} if abilities else {}
    return tuple(f"'{name}': {why}" for name, why in refusals.items() if why)
