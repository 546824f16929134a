"""The messages between a volunteer's worker and the coordinator, over HTTPS and the queue."""

from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints

from emuherd.protocol.work import Abilities, LeaseId
from emuherd.schema import Record
from emuherd.text import is_blank, is_printable

#: The version rises with any change to a message. A worker of another version is told to upgrade.
API = "/api/v4/worker"
#: The one Celery task. Its only argument is a lease's id.
LEASE_TASK = "emuherd.lease"
HEARTBEAT_SECONDS = 10
MAX_LEASES_HELD = 4096


def _printable(text: str) -> str:
    if not is_printable(text):
        raise ValueError("it holds characters that can't be printed")
    if is_blank(text):
        raise ValueError("it holds nothing that can be seen")
    return text


Nickname = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=64),
    AfterValidator(_printable),
]
Secret = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32,64}$")]
_Text = Annotated[str, Field(max_length=1000)]


class JoinRequest(Record):
    """A worker's request to join a campaign.

    Attributes
    ----------
    key
        Sent when there is no invitation, so that a home is the same volunteer whenever it joins.
    """

    invitation: Secret | None
    key: Secret | None = None
    name: Nickname | None
    team: Nickname | None
    host_name: Nickname


class Credentials(Record):
    """What a host needs to use the coordinator's API and its queue.

    Attributes
    ----------
    queue
        The name of the host's Redis user, and of the one queue that this user may pop.
    """

    host: int
    token: Secret
    queue: Annotated[str, StringConstraints(pattern=r"^[a-z0-9-]{1,80}$")]
    queue_password: Secret


class Welcome(Record):
    """The reply to a join request: credentials, the campaign's title and the volunteer's name."""

    credentials: Credentials
    title: _Text
    name: _Text
    trusted: bool


class QueueAddress(Record):
    """Where the campaign's Redis listens.

    Attributes
    ----------
    host
        None for the coordinator's own machine, under the name and certificate of the join link.
    authority
        The PEM certificate to trust, for a Redis whose certificate no public authority signed.
    """

    host: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9.:_-]{1,253}$")] | None
    port: Annotated[int, Field(ge=1, le=65535)]
    database: Annotated[int, Field(ge=0, le=1023)] = 0
    encrypted: bool
    authority: Annotated[str, Field(max_length=20_000)] | None = None


class Heartbeat(Record):
    """A worker's regular report of what it offers and what it holds.

    Attributes
    ----------
    held
        The leases that are being worked on, have a checkpoint, or have results in the outbox.
    progress
        The fraction done of each running simulation, by its attempt.
    """

    abilities: Abilities
    held: Annotated[frozenset[LeaseId], Field(max_length=MAX_LEASES_HELD)]
    progress: Annotated[
        dict[Annotated[int, Field(gt=0, lt=2**63)], Annotated[float, Field(ge=0, le=1)]],
        Field(max_length=1024),
    ] = {}


class HeartbeatReply(Record):
    """The coordinator's reply to a heartbeat.

    Attributes
    ----------
    cancelled
        The attempts, in the leases held, whose results are no longer wanted.
    missing_messages
        Whether a lease has stayed unclaimed, which means that the queue isn't reaching the worker.
    notices
        Sentences that say why the host gets no work, or less than it could.
    pause
        Seconds to wait before the next heartbeat.
    gather
        Whether to send a lease's results in one bundle once it is finished. A large crowd does.
    """

    cancelled: frozenset[int]
    missing_messages: bool
    queue: QueueAddress
    notices: Annotated[tuple[_Text, ...], Field(max_length=40)]
    credit: float
    pause: Annotated[float, Field(ge=1, le=3600)]
    gather: bool


class MapReply(Record):
    """How many bytes of a map's file the coordinator has, or needs no more."""

    received: Annotated[int, Field(ge=0)]


class BundleReply(Record):
    """The reply to a bundle, with a receipt for each upload that arrived."""

    receipts: tuple[_Text, ...]
