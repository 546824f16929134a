"""Join a campaign, and leave it."""

import platform
import ssl

from pydantic import ValidationError

from emuherd.errors import EmuherdError, InputError, first_problem
from emuherd.files import write_atomically
from emuherd.files.locks import check_lockable
from emuherd.protocol.join_link import JoinLink, fingerprint
from emuherd.protocol.messages import Heartbeat, JoinRequest, Welcome
from emuherd_worker.volunteer.allowance import AllowanceReader
from emuherd_worker.volunteer.client import Client, CutOffError, UnreachableError
from emuherd_worker.volunteer.home import Home, Membership
from emuherd_worker.volunteer.preferences import TEMPLATE
from emuherd_worker.volunteer.uploader import deliver_all


def join(
    home: Home, link: JoinLink, name: str | None, team: str | None, host_name: str | None
) -> Welcome:
    """Join the link's campaign, and save the membership in the home."""
    if home.is_member():
        raise EmuherdError(
            f"{home.path} has joined '{home.membership().title}' already; leave that first, or "
            "name another home with --home."
        )
    try:
        host_name = host_name or platform.node()[:64] or "host"
        request = JoinRequest(invitation=link.invitation, name=name, team=team, host_name=host_name)
    except ValidationError as error:
        raise InputError(f"Can't join: {first_problem(error)}") from None
    # A home that can't be used shows now, before a link that works once is spent.
    if home.path.is_file():
        raise InputError(f"{home.path} is a file; --home takes a folder.")
    home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    check_lockable(home.path)
    if not home.preferences.exists():
        write_atomically(home.preferences, TEMPLATE.read_bytes())
    if not link.invitation:
        request = request.model_copy(update={"key": home.key_for(link.address)})
    certificate = _pinned_certificate(link) if link.fingerprint and link.address.encrypted else None
    welcome = Client(link.address, certificate).join(request)
    home.save_membership(
        Membership(
            address=link.address,
            certificate=certificate,
            credentials=welcome.credentials,
            title=welcome.title,
        )
    )
    return welcome


def obstacles(home: Home) -> tuple[str, ...]:
    """Ask the coordinator why this machine would get no work, without taking any."""
    try:
        heartbeat = Heartbeat(
            abilities=AllowanceReader(home, None).read().stopped, held=frozenset()
        )
        return member_client(home.membership()).heartbeat(heartbeat).notices
    except EmuherdError as error:
        return (f"It isn't known yet whether this machine can be given work: {error}",)


def leave(home: Home, *, force: bool) -> str:
    """Deliver what is finished, forget the campaign, and return a sentence that says so.

    A running worker then stops. Results that can't be delivered are dropped only with `force`, or
    if the coordinator no longer accepts the host.
    """
    membership = home.membership()
    client, remark = member_client(membership), ""
    try:
        deliver_all(home.outbox, client)
        client.leave()
    except (CutOffError, UnreachableError) as error:
        waiting = len(home.outbox)
        if waiting and isinstance(error, UnreachableError) and not force:
            raise EmuherdError(
                f"{waiting} finished results can't be delivered ({str(error).rstrip('.')}); try "
                "later, or drop them with --force."
            ) from None
        dropped = f", and {waiting} finished results were dropped" if waiting else ""
        remark = f" The coordinator couldn't be told{dropped}."
    home.end_membership()
    return f"Left '{membership.title}'.{remark}"


def member_client(membership: Membership) -> Client:
    """Make a client that sends the member's token."""
    return Client(membership.address, membership.certificate, membership.credentials.token)


def _pinned_certificate(link: JoinLink) -> str:
    """Fetch the server's certificate, and check it against the link before anything is sent."""
    try:
        certificate = ssl.get_server_certificate((link.address.host, link.address.port), timeout=15)
    except (OSError, UnicodeError):
        raise UnreachableError(f"{link.address} doesn't answer; ask if it is serving.") from None
    if fingerprint(certificate) != link.fingerprint:
        raise EmuherdError(
            f"The certificate at {link.address} is not the one in the link, so nothing was sent; "
            "ask the owner for a new link."
        )
    return certificate
