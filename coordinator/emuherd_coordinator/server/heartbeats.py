"""What a host is told in answer to its heartbeat, and how often it may send one."""

import threading
from collections import Counter
from collections.abc import Iterable

from emuherd.protocol.messages import HEARTBEAT_SECONDS, Heartbeat, HeartbeatReply, QueueAddress
from emuherd_coordinator.ledger import attempts, leases, stored_values
from emuherd_coordinator.ledger.crowd import hosts
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.scheduling import matching

#: A lease this long unclaimed means that messages are lost: each is sent again far sooner.
_UNCLAIMED_SECONDS = 12.0
#: Each heartbeat is a write to the ledger. A worker sends six, and twenty while it is retrying.
_MAX_PER_HOST_PER_MINUTE = 120
#: Heartbeats from all hosts together. A larger crowd is asked to wait longer between them.
_TARGET_TOTAL_PER_SECOND = 20
#: Beyond this many hosts, a request for each result would be most of the server's work. The
#: reply's `gather` then asks workers to upload their results in bundles.
_LARGE_CROWD = 100
#: Seconds between the heartbeats of the largest crowd.
_LONGEST_PAUSE = 300.0


def allowed_silence(pause: float) -> float:
    """The seconds after which a host that was asked for this pause counts as offline.

    Two of its heartbeats can be lost.
    """
    return max(hosts.SILENCE, 3 * (pause + 1))


class HeartbeatCounter:
    """Counts the hosts that send heartbeats, and each one's heartbeats by the minute.

    The hosts that are `expected` back after a restart count from `now`, or the first to return
    would be asked for the heartbeats of a small crowd.
    """

    def __init__(self, expected: Iterable[int] = (), now: float = 0) -> None:
        self._lock = threading.Lock()
        self._minute = 0
        self._beats: Counter[int] = Counter()
        self._offline_at = dict.fromkeys(expected, now + _LONGEST_PAUSE)

    def allows(self, host_id: int, now: float) -> bool:
        """Count a heartbeat, and say whether the host is still within its limit."""
        with self._lock:
            if (minute := int(now // 60)) != self._minute:
                self._minute = minute
                self._beats.clear()
                self._offline_at = {host: at for host, at in self._offline_at.items() if at >= now}
            self._beats[host_id] += 1
            self._offline_at[host_id] = now + allowed_silence(self.pause())
            return self._beats[host_id] <= _MAX_PER_HOST_PER_MINUTE

    def hosts(self) -> int:
        """About how many hosts are sending heartbeats."""
        return len(self._offline_at)

    def pause(self) -> float:
        """The seconds that a host should leave before its next heartbeat."""
        return min(max(HEARTBEAT_SECONDS, self.hosts() / _TARGET_TOTAL_PER_SECOND), _LONGEST_PAUSE)


def answer_heartbeat(
    db: Db,
    host_id: int,
    beat: Heartbeat,
    queue: QueueAddress,
    counter: HeartbeatCounter,
    now: float,
) -> HeartbeatReply:
    """Build the reply: cancelled attempts, and why the host may be getting no work."""
    host = hosts.find_host(db, host_id, now)
    assert host is not None
    notices = []
    for name, job in pinned_jobs(db).items():
        if why := matching.refusal(job, beat.abilities):
            notices.append(f"This host gets no '{name}' tasks, as {why}.")
        elif why := matching.gpu_refusal(job, beat.abilities):
            notices.append(f"This host runs '{name}' tasks without a GPU, as {why}.")
    if stored_values.PAUSED.get(db):
        notices.append("The owner has paused the campaign.")
    if host.resting_until > now:
        notices.append("This host rests for a while, after failed or late tasks.")
    if not host.trusted and host.quota_left <= 0:
        notices.append("This host has had today's quota of tasks, which grows as work is accepted.")
    return HeartbeatReply(
        cancelled=attempts.void_attempts_in(db, beat.held, host_id),
        missing_messages=any(
            lease.claimed_at is None and now - lease.offered_at > _UNCLAIMED_SECONDS
            for lease in leases.open_leases(db, host_id)
        ),
        queue=queue,
        notices=tuple(notices),
        credit=host.credit,
        pause=counter.pause(),
        gather=counter.hosts() > _LARGE_CROWD,
    )
