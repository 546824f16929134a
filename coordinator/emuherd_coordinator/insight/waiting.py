"""Say why work that is ready isn't being done."""

from collections import Counter
from collections.abc import Iterator, Sequence

from emuherd_coordinator.ledger import stored_values, tasks
from emuherd_coordinator.ledger.crowd.hosts import LOCAL_HOST, Host
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import PinnedJob, pinned_jobs
from emuherd_coordinator.ledger.states import Wants
from emuherd_coordinator.scheduling import matching

#: With this many volunteers able to work, replicas find a second one.
_ENOUGH_VOLUNTEERS = 6


def what_waits(db: Db, online: Sequence[Host], now: float) -> Iterator[str]:
    """A sentence for each kind of task that no host online can take."""
    local_wants = stored_values.LOCAL_WANTS.get(db)
    jobs = pinned_jobs(db)
    for (name, wants), count in tasks.wanted_counts(db).items():
        if jobs[name].outdated:  # The status says so itself.
            continue
        pool = [host for host in online if _may_take(host, wants, local_wants)]
        able: dict[int, Host] = {}
        obstacles: Counter[str] = Counter()
        for host in pool:
            if obstacle := _obstacle(host, jobs[name], now):
                obstacles[obstacle] += 1
            elif len(able := able | {host.volunteer_id: host}) >= _ENOUGH_VOLUNTEERS:
                break
        subject = f"{count} '{name}' task" + (" waits" if count == 1 else "s wait")
        if len(able) >= _ENOUGH_VOLUNTEERS or any(
            any(tasks.candidates(db, host, [name], [wants], 1)) for host in able.values()
        ):
            continue
        reasons = obstacles.most_common(3)
        why = "".join(f"; {n} online can't, as {reason}" for reason, n in reasons)
        if wants == Wants.TRUSTED:
            yield f"{subject} for a trusted host ('emuherd invite --trusted' adds one){why}."
        elif wants == Wants.REPLICA:
            yield f"{subject} for a second volunteer or a trusted host to confirm the result{why}."
        elif not able:
            yield f"{subject} for a host{why or '; none is online'}."


def _may_take(host: Host, wants: Wants, local_wants: Sequence[Wants]) -> bool:
    return wants in local_wants if host.id == LOCAL_HOST else host.trusted or wants != Wants.TRUSTED


def _obstacle(host: Host, job: PinnedJob, now: float) -> str | None:
    if host.abilities is None or not host.abilities.cores:
        return "it is paused"
    if refusal := matching.refusal(job, host.abilities):
        return refusal
    if host.id == LOCAL_HOST:
        return None
    if host.resting_until > now:
        return "it is resting after failures"
    return None if host.trusted or host.quota_left > 0 else "it has used today's quota"
