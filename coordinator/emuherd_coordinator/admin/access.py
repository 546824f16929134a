"""Who may take part: invitations, bans, and the owner's own login."""

from collections.abc import Sequence

from pydantic import ValidationError

from emuherd.errors import EmuherdError, InputError, counted, first_problem
from emuherd.protocol.join_link import Address, JoinLink
from emuherd.protocol.messages import Nickname
from emuherd.schema import Record
from emuherd.text import is_printable
from emuherd_coordinator.ledger import emulators, leases, results
from emuherd_coordinator.ledger.crowd import events, hosts, logins, suspicion, trust, volunteers
from emuherd_coordinator.ledger.crowd.hosts import LOCAL_HOST, Host
from emuherd_coordinator.ledger.crowd.logins import LoginKind
from emuherd_coordinator.ledger.crowd.volunteers import Volunteer
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.settlement import settle
from emuherd_coordinator.ledger.states import HostState
from emuherd_coordinator.ledger.views.workload import finished_tasks
from emuherd_coordinator.server.identity import read_identity
from emuherd_coordinator.storage.folder import Folder

#: SQLite's integers have 64 bits.
_MAX_DIGITS = 18


class _PublicNames(Record):
    name: Nickname | None
    team: Nickname | None


def invite(folder: Folder, note: str | None, now: float, *, trusted: bool) -> tuple[int, JoinLink]:
    """Make an invitation, and return its number and its join link."""
    identity = read_identity(folder.path)
    if identity.address is None:
        raise _never_served(folder)
    with folder.ledger.writing() as db:
        number, secret = volunteers.invite(db, (note or "")[:200] or None, now, trusted=trusted)
    return number, JoinLink(identity.address, secret, identity.fingerprint)


def rename(folder: Folder, number: int, name: str | None, team: str | None) -> str:
    """Correct a volunteer's name or team, and return a sentence on what they are now.

    None leaves either as it is, and an empty text removes it.
    """
    with folder.ledger.writing() as db:
        volunteer = _find_volunteer(db, number)
        try:
            names = _PublicNames(
                name=volunteer.chosen_name if name is None else name.strip() or None,
                team=volunteer.team if team is None else team.strip() or None,
            )
        except ValidationError as error:
            raise InputError(f"Nothing was changed: {first_problem(error)}") from None
        volunteers.rename(db, number, names.name, names.team)
        volunteer = _find_volunteer(db, number)
    membership = f"in the team '{volunteer.team}'" if volunteer.team else "in no team"
    return f"Invitation {number} is shown as '{volunteer.name}', {membership}."


def revoke(folder: Folder, number: int, now: float, *, ban_hosts: bool) -> str:
    """Revoke an invitation, perhaps ban its hosts, and return what was done."""
    with folder.ledger.writing() as db:
        joined = hosts.hosts_of(db, _find_volunteer(db, number).id, now)
        volunteers.revoke(db, number)
        ending = "."
        if ban_hosts and joined:
            ending = f"; {counted(len(joined), 'host')} banned. {_ban(db, joined, now)}"
        elif joined:
            active = sum(host.state == HostState.ACTIVE for host in joined)
            ending = f"; {counted(active, 'host')} still working."
        events.record(db, done := f"Invitation {number} admits no more hosts{ending}")
    return done + _unwritten_files(folder)


def ban(folder: Folder, which: str, now: float) -> str:
    """Ban a host by its number or name, and return what was done.

    Its word no longer counts: what rests on it alone is withdrawn, and run again.
    """
    with folder.ledger.writing() as db:
        host = _find_host(db, which, now)
        if host.state == HostState.BANNED:
            return f"Host {host.id} ({host.name}) is banned already."
        effects = _ban(db, [host], now)
        done = f"Banned host {host.id} ({host.name}) and revoked its invitation. {effects}"
        events.record(db, done)
    return done + _unwritten_files(folder)


def lift_ban(folder: Folder, which: str, now: float) -> str:
    """Lift a host's ban and clear its volunteer's strikes, and return what was done."""
    with folder.ledger.writing() as db:
        host = _find_host(db, which, now)
        banned, subject = host.state == HostState.BANNED, f"Host {host.id} ({host.name})"
        if not banned and not host.strikes:
            raise InputError(f"{subject} isn't banned, and has no strike.")
        before = finished_tasks(db)
        trust.pardon(db, host.id)
        settle(db, suspicion.end_doubt(db, host.id), now)
        done = f"{subject} and its volunteer have no strikes now."
        if banned:
            trust.clear_record(db, host.id)
            done = (
                f"{subject} may work again, as an untrusted newcomer, once its worker is started "
                "anew; its link stays revoked."
            )
        if finished := len(finished_tasks(db) - before):
            done += f" Its word counts again, which finishes {counted(finished, 'task')}."
        events.record(db, done)
    return done + _unwritten_files(folder)


def login_link(folder: Folder, now: float, address: Address | None = None) -> str:
    """Make a link that logs one browser in to the dashboard."""
    address = address or read_identity(folder.path).dashboard
    if address is None:
        raise _never_served(folder)
    with folder.ledger.writing() as db:
        return f"{address}/login/{logins.issue(db, LoginKind.LINK, now)}"


def _ban(db: Db, banned: Sequence[Host], now: float) -> str:
    """Ban these hosts, and return sentences on what that did to the campaign's work."""
    finished, withdrawn, marked = finished_tasks(db), results.withdrawn_count(db), _marked(db)
    for host in banned:
        trust.set_state(db, host.id, HostState.BANNED)
        leases.take_back(db, [lease.id for lease in leases.open_leases(db, host.id)], now)
        settle(db, suspicion.doubt_host(db, host.id), now)
    effects = []
    if withdrawn := results.withdrawn_count(db) - withdrawn:
        effects.append(
            f"Withdrew {counted(withdrawn, 'result')}: unconfirmed ones, and all built on them."
        )
    if reopened := len(finished - finished_tasks(db)):
        effects.append(
            f"Reopened {counted(reopened, 'finished task')}, to be computed or confirmed again."
        )
    if marked := _marked(db) - marked:
        effects.append(
            f"Marked {counted(marked, 'emulator version')} as trained on withdrawn results."
        )
    current = emulators.current_version(emulators.all_versions(db))
    if current and current.rests_on_withdrawn:
        effects.append("The current emulator rests on withdrawn results.")
    return " ".join(effects) or "No result was withdrawn, and no task reopened."


def _marked(db: Db) -> int:
    return sum(version.rests_on_withdrawn for version in emulators.all_versions(db))


def _unwritten_files(folder: Folder) -> str:
    """A sentence to add to a reply, as the dashboard's user doesn't see the log."""
    if not folder.emulator_files.failure:
        return ""
    return " The emulator files couldn't be updated, so don't use them until they are."


def _find_volunteer(db: Db, number: int) -> Volunteer:
    if not (volunteer := volunteers.find_volunteer(db, number)):
        raise InputError(f"There is no invitation {number}; 'emuherd hosts' lists them.")
    return volunteer


def _find_host(db: Db, which: str, now: float) -> Host:
    """Find a host. A number always means the id, whatever a host has named itself."""
    if which.isdecimal():
        host = hosts.find_host(db, int(which), now) if len(which) <= _MAX_DIGITS else None
        matches = [host] if host and host.id != LOCAL_HOST else []
    else:
        matches = hosts.hosts_named(db, which, now) if is_printable(which) else []
    if len(matches) != 1:
        problem = "Several hosts are named" if matches else "No volunteer's host is"
        raise InputError(f"{problem} '{which}'; give a number from 'emuherd hosts'.")
    return matches[0]


def _never_served(folder: Folder) -> EmuherdError:
    return EmuherdError(
        f"A link holds the server's address, so first start 'emuherd serve {folder.path}', with "
        "Redis and without 'run'."
    )
