"""Hosts as the owner sees them, and credit as everybody does."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from emuherd.schema import Record
from emuherd_coordinator.ledger.crowd import hosts, trust, volunteers
from emuherd_coordinator.ledger.crowd.hosts import LOCAL_HOST
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.states import HostState
from emuherd_coordinator.scheduling import matching

STANDINGS = ("online", "resting", "paused", "offline", "left", "banned")
_LEADERS = 10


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


class Leader(Record):
    """One line of a public leaderboard."""

    name: str
    hosts: int
    credit: float
    recent_credit: float


class Leaders(Record):
    """The three leaderboards."""

    volunteers: tuple[Leader, ...]
    teams: tuple[Leader, ...]
    hosts: tuple[Leader, ...]


def host_rows(db: Db, now: float) -> list[HostRow]:
    """A row for every host but the coordinator's own machine."""
    people, jobs = volunteers.all_volunteers(db), pinned_jobs(db)
    records = trust.record_totals(db)
    rows = []
    for host in hosts.all_hosts(db, now):
        if host.id == LOCAL_HOST:
            continue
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
                standing=_standing(host, now),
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


def leaders(rows: Sequence[HostRow]) -> Leaders:
    """Rank by credit for the public page, where a host goes by its number and never its name."""
    earning = [row for row in rows if row.credit > 0 and row.standing != HostState.BANNED]

    def board(
        key: Callable[[HostRow], Hashable], name: Callable[[HostRow], str]
    ) -> tuple[Leader, ...]:
        groups = defaultdict(list)
        for row in earning:
            if key(row):
                groups[key(row)].append(row)
        best = sorted(groups.values(), key=lambda group: -sum(row.credit for row in group))
        return tuple(
            Leader(
                name=name(group[0]),
                hosts=len(group),
                credit=sum(row.credit for row in group),
                recent_credit=sum(row.recent_credit for row in group),
            )
            for group in best[:_LEADERS]
        )

    return Leaders(
        volunteers=board(lambda row: row.invitation, lambda row: row.volunteer),
        teams=board(lambda row: row.team and row.team.casefold(), lambda row: row.team or ""),
        hosts=board(lambda row: row.id, lambda row: f"{row.volunteer} (#{row.id})"),
    )


def _standing(host: hosts.Host, now: float) -> str:
    if host.state != HostState.ACTIVE:
        return host.state
    if not host.online(now):
        return "offline"
    if host.abilities and not host.abilities.cores:
        return "paused"
    return "resting" if host.resting_until > now else "online"
