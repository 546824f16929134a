"""Who may take part: invitations, bans, and the owner's own login."""

from emuherd.errors import EmuherdError, InputError, counted
from emuherd.protocol.join_link import Address, JoinLink
from emuherd_coordinator.ledger import emulators, leases, results
from emuherd_coordinator.ledger.crowd import hosts, logins, suspicion, trust, volunteers
from emuherd_coordinator.ledger.crowd.hosts import LOCAL_HOST, Host
from emuherd_coordinator.ledger.crowd.logins import LoginKind
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.settlement import settle
from emuherd_coordinator.ledger.states import HostState
from emuherd_coordinator.server.identity import read_identity
from emuherd_coordinator.storage.folder import Folder


def invite(folder: Folder, note: str | None, now: float, *, trusted: bool) -> tuple[int, JoinLink]:
    """Make an invitation, and return its number and its join link."""
    identity = read_identity(folder.path)
    if identity.address is None:
        raise _never_served(folder)
    with folder.ledger.writing() as db:
        number, secret = volunteers.invite(db, (note or "")[:200] or None, now, trusted=trusted)
    return number, JoinLink(identity.address, secret, identity.fingerprint)


def revoke(folder: Folder, number: int, now: float, *, ban_hosts: bool) -> str:
    """Revoke an invitation, perhaps ban its hosts, and return a sentence on what was done."""
    with folder.ledger.writing() as db:
        if number == volunteers.OWNER or not volunteers.all_volunteers(db, number):
            raise InputError(f"There is no invitation {number}; 'emuherd hosts' lists them.")
        volunteers.revoke(db, number)
        joined = [host for host in hosts.all_hosts(db, now) if host.volunteer_id == number]
        for host in joined if ban_hosts else ():
            _ban(db, host, now)
    active = sum(host.state == HostState.ACTIVE for host in joined)
    fate, many = ("banned", len(joined)) if ban_hosts else ("still working", active)
    rest = f"{counted(many, 'host')} {fate}"
    ending = f"; {rest}." if joined else "."
    return f"Invitation {number} admits no more hosts{ending}{_unwritten_files(folder)}"


def ban(folder: Folder, which: str, now: float) -> str:
    """Ban a host by its number or name, and return a sentence on what was done.

    Its word no longer counts: what rests on it alone is withdrawn, and run again.
    """
    with folder.ledger.writing() as db:
        host = _find(db, which, now)
        before = results.withdrawn_count(db)
        _ban(db, host, now)
        withdrawn = results.withdrawn_count(db) - before
        current = emulators.current_version(emulators.all_versions(db))
    marked = (
        " The current emulator rests on some." if current and current.rests_on_withdrawn else ""
    )
    return (
        f"Banned host {host.id} ({host.name}) and revoked its invitation. Withdrew "
        f"{counted(withdrawn, 'result')}: its unconfirmed ones, and all built on them.{marked}"
        f"{_unwritten_files(folder)}"
    )


def lift_ban(folder: Folder, which: str, now: float) -> str:
    """Lift a host's ban and clear its strikes, and return a sentence on what was done."""
    with folder.ledger.writing() as db:
        host = _find(db, which, now)
        if host.state != HostState.BANNED and not host.strikes:
            raise InputError(f"Host {host.id} ({host.name}) isn't banned, and has no strike.")
        trust.pardon(db, host.id)
    if host.state != HostState.BANNED:
        return f"Host {host.id} and its volunteer have no strikes now."
    return (
        f"Host {host.id} may work again, as an untrusted newcomer, once its worker is started "
        "anew; its link stays revoked."
    )


def login_link(folder: Folder, now: float, address: Address | None = None) -> str:
    """Make a link that logs one browser in to the dashboard."""
    address = address or read_identity(folder.path).dashboard
    if address is None:
        raise _never_served(folder)
    with folder.ledger.writing() as db:
        return f"{address}/login/{logins.issue(db, LoginKind.LINK, now)}"


def _ban(db: Db, host: Host, now: float) -> None:
    trust.set_state(db, host.id, HostState.BANNED)
    leases.take_back(db, [lease.id for lease in leases.open_leases(db, host.id)], now)
    settle(db, suspicion.doubt_host(db, host.id), now)


def _unwritten_files(folder: Folder) -> str:
    """A sentence to add to a reply, as the dashboard's user doesn't see the log."""
    if not folder.emulator_files.failure:
        return ""
    return " The emulator files couldn't be updated, so don't use them until they are."


def _find(db: Db, which: str, now: float) -> Host:
    """Find a host. A number always means the id, whatever a host has named itself."""
    everyone = [host for host in hosts.all_hosts(db, now) if host.id != LOCAL_HOST]
    matches = [
        host for host in everyone if which == (str(host.id) if which.isdecimal() else host.name)
    ]
    if len(matches) != 1:
        problem = "Several hosts are named" if matches else "No volunteer's host is"
        raise InputError(f"{problem} '{which}'; give a number from 'emuherd hosts'.")
    return matches[0]


def _never_served(folder: Folder) -> EmuherdError:
    return EmuherdError(
        f"A link holds the server's address, so first start 'emuherd serve {folder.path}', with "
        "Redis and without 'run'."
    )
