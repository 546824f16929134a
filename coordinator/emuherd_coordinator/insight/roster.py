"""Hosts as the owner sees them."""

from dataclasses import dataclass

from emuherd_coordinator.ledger.crowd import trust, volunteers
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.views import census
from emuherd_coordinator.ledger.views.census import EVERY_HOST, HostSelection
from emuherd_coordinator.scheduling import matching


@dataclass
class HostRow:
    """A volunteer's host, as the owner sees it.

    Attributes
    ----------
    streak
        Confirmed results in a row, at the job where that is fewest.
    cannot
        Each job that it can't run, with the reason.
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


def host_rows(
    db: Db, now: float, selection: HostSelection = EVERY_HOST, *, scheduled: bool = True
) -> list[HostRow]:
    """A row for each selected host. None is online unless the folder is `scheduled`."""
    listed = census.list_hosts(db, now, scheduled=scheduled, selection=selection)
    people = volunteers.volunteers_by_id(db, {host.volunteer_id for host, _ in listed})
    jobs, records = pinned_jobs(db), trust.record_totals(db, [host.id for host, _ in listed])
    rows = []
    for host, standing in listed:
        able, person = host.abilities, people[host.volunteer_id]
        refusals = {name: matching.refusal(job, able) for name, job in jobs.items()} if able else {}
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
                cannot=tuple(f"'{name}': {why}" for name, why in refusals.items() if why),
            )
        )
    return rows
