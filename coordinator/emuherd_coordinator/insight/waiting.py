"""Say why work that is ready isn't being done, and what would get it done."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from emuherd_coordinator.ledger import stored_values, tasks
from emuherd_coordinator.ledger.crowd import confirmations, hosts
from emuherd_coordinator.ledger.crowd.hosts import LOCAL_HOST, Host
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import PinnedJob, pinned_jobs
from emuherd_coordinator.ledger.states import Wants
from emuherd_coordinator.ledger.views import census
from emuherd_coordinator.scheduling import matching

#: Of a large crowd, this many hosts are looked at. An able one among the rest would hold a task
#: of the job already, so some that do are looked at too.
_SAMPLE = 200
#: No task has results from this many volunteers, so it is enough to try so many.
_VOLUNTEERS_TRIED = 12
_ORDINALS = {2: "second", 3: "third", 4: "fourth", 5: "fifth", 6: "sixth", 7: "seventh"}


def what_waits(db: Db, now: float) -> Iterator[str]:
    """A sentence for each kind of task that no host online can take."""
    if not (wanted := tasks.wanted_counts(db)):
        return
    jobs, heard = pinned_jobs(db), census.sample_heard(db, now, _SAMPLE)
    sampled = len(heard) == _SAMPLE
    for (name, wants), count in wanted.items():
        if jobs[name].outdated:  # The status says so itself.
            continue
        working = census.sample_working(db, name, now, _SAMPLE) if sampled else []
        pool = _pool(db, name, wants, [*working, *heard], now)
        obstacles = {host.id: _obstacle(host, jobs[name], now) for host in pool}
        if _any_may_take(db, (host for host in pool if not obstacles[host.id]), name, wants):
            continue
        reasons = Counter(filter(None, obstacles.values())).most_common(3)
        at_least = "at least " if sampled else ""
        why = "".join(f"; {at_least}{n} connected can't, as {reason}" for reason, n in reasons)
        subject = f"{count} '{name}' task" + (" waits" if count == 1 else "s wait")
        if wants == Wants.TRUSTED:
            yield f"{subject} for a trusted host ('emuherd invite --trusted' adds one){why}."
        elif wants == Wants.REPLICA:
            ordinal = _ORDINALS.get(confirmations.fewest_volunteers(db, name) + 1, "further")
            yield (
                f"{subject} for a {ordinal} volunteer or a trusted host to confirm the result{why}."
            )
        else:
            yield f"{subject} for a host{why or '; none is online'}."


def _pool(db: Db, job: str, wants: Wants, heard: Sequence[Host], now: float) -> list[Host]:
    """The hosts that are offered this kind of task."""
    if wants == Wants.TRUSTED and not tasks.has_checks_for_invited(db, job):
        heard = [host for host in heard if host.trusted]
    local = hosts.find_host(db, LOCAL_HOST, now)
    return [local, *heard] if local and wants in stored_values.LOCAL_WANTS.get(db) else [*heard]


def _any_may_take(db: Db, able: Iterable[Host], job: str, wants: Wants) -> bool:
    one_each = list({host.volunteer_id: host for host in able}.values())
    return any(
        any(tasks.candidates(db, host, [job], [wants], 1)) for host in one_each[:_VOLUNTEERS_TRIED]
    )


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
