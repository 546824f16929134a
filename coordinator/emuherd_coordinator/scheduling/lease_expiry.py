"""When a lease expires: at its deadline, or sooner if its host falls silent or never claims it."""

from emuherd_coordinator.ledger import leases
from emuherd_coordinator.ledger.crowd import hosts
from emuherd_coordinator.ledger.crowd.hosts import LOCAL_HOST, SILENCE, Host
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.states import HostState

#: A silent host keeps a lease of over so many seconds until its deadline: it may work offline.
_SHORT_LEASE = 600.0
#: The same for a simulation under way, which a host that was stopped goes on with.
_SHORT_SIMULATION = 120.0


def due_after(seconds: float) -> float:
    """Seconds after which the tasks of a lease this long are stragglers, for a second host to try.

    They all fall due together, as their results may come in one bundle.
    """
    return 10 + 3 * seconds


def deadline_after(seconds: float) -> float:
    """Seconds after which a lease this long expires, with room for a busy or part-time host."""
    return 300 + 10 * seconds


def expire_leases(db: Db, now: float) -> None:
    """Take back every expired lease, and count it against each host that gave no notice."""
    expired, at_fault = [], set()
    for lease in leases.leases_at_risk(db, now):
        host = hosts.find_host(db, lease.host_id, now)
        if host and (lease.deadline < now or _is_abandoned(lease, host, now)):
            expired.append(lease.id)
            if lease.claimed_at is None:  # It may have vanished, and mustn't get lease after lease.
                hosts.end_long_silence(db, host.id)
            if not (host.abilities and host.abilities.stopping):
                at_fault.add(host.id)
    for host_id in at_fault:
        hosts.note_failed_lease(db, host_id, now)
    leases.take_back(db, expired, now)


def _is_abandoned(lease: leases.OpenLease, host: Host, now: float) -> bool:
    if host.id == LOCAL_HOST:
        return False
    if host.online(now):
        return lease.claimed_at is None and now - lease.offered_at > SILENCE
    short = _SHORT_SIMULATION if lease.simulating else _SHORT_LEASE
    long_and_begun = lease.claimed_at is not None and lease.seconds > short
    return host.state != HostState.ACTIVE or not long_and_begun
