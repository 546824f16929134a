"""What a host is told in answer to its heartbeat."""

import json

from emuherd.messages import Heartbeat, HeartbeatReply, QueueAddress
from emuherd_coordinator import matching
from emuherd_coordinator.ledger import facts, hosts, leases
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import pinned_jobs

#: Several times the wait after which a message is sent again.
_UNCLAIMED_SECONDS = 12.0


def answer_heartbeat(
    db: Db, host_id: int, beat: Heartbeat, queue: QueueAddress, now: float
) -> HeartbeatReply:
    host = hosts.find_host(db, host_id, now)
    assert host is not None
    notices = [
        f"This host gets no '{name}' tasks, as {why}."
        for name, job in pinned_jobs(db).items()
        if (why := matching.refusal(job, beat.abilities))
    ]
    if facts.PAUSED.get(db):
        notices.append("The owner has paused the campaign.")
    if host.resting_until > now:
        notices.append("This host rests for a while, after failed or late tasks.")
    if not host.trusted and host.quota_left <= 0:
        notices.append("This host has had today's quota of tasks, which grows as work is accepted.")
    cancelled = db.execute(
        "SELECT id FROM attempts WHERE lease_id IN (SELECT value FROM json_each(?)) "
        "AND +host_id = ? AND +state = 'void'",
        [json.dumps(sorted(beat.held)), host_id],
    )
    return HeartbeatReply(
        cancelled=frozenset(row[0] for row in cancelled),
        missing_messages=any(
            lease.claimed_at is None and now - lease.offered_at > _UNCLAIMED_SECONDS
            for lease in leases.open_leases(db, host_id)
        ),
        queue=queue,
        notices=tuple(notices),
        credit=host.credit,
    )
