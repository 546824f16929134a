"""What a volunteer's worker and the coordinator say to each other, over HTTPS and the queue."""

from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints

from emuherd.protocol.work import Abilities, LeaseId
from emuherd.schema import Message

#: The number rises when a message changes in a way that the other side can't ignore.
API = "/api/v2/worker"
#: The one Celery task. Its only argument is a lease's id.
LEASE_TASK = "emuherd.lease"
HEARTBEAT_SECONDS = 10
MOST_LEASES_HELD = 4096


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it holds characters that can't be printed")
    return text


#: A name that a volunteer chose.
Nickname = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=64),
    AfterValidator(_printable),
]
Secret = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32,64}$")]
_Text = Annotated[str, Field(max_length=1000)]


class JoinRequest(Message):
    invitation: Secret | None
    #: Without an invitation: what makes a worker's home the same volunteer each time that it joins.
    key: Secret | None = None
    name: Nickname | None
    team: Nickname | None
    host_name: Nickname


class Credentials(Message):
    host: int
    token: Secret
    #: The host's Redis user, and the one queue that this user may pop.
    queue: Annotated[str, StringConstraints(pattern=r"^[a-z0-9-]{1,80}$")]
    queue_password: Secret


class Welcome(Message):
    credentials: Credentials
    title: _Text
    name: _Text
    trusted: bool


class QueueAddress(Message):
    #: None for the coordinator's own machine, under the name and certificate of the join link.
    host: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9.:_-]{1,253}$")] | None
    port: Annotated[int, Field(ge=1, le=65535)]
    database: Annotated[int, Field(ge=0, le=1023)] = 0
    encrypted: bool
    #: PEM, for a Redis whose certificate no public authority signed.
    authority: Annotated[str, Field(max_length=20_000)] | None = None


class Heartbeat(Message):
    abilities: Abilities
    #: Leases being worked on, with a checkpoint, or with results still in the outbox.
    held: Annotated[frozenset[LeaseId], Field(max_length=MOST_LEASES_HELD)]
    #: The fraction done of each simulation that is running, by its attempt.
    progress: Annotated[
        dict[Annotated[int, Field(gt=0, lt=2**63)], Annotated[float, Field(ge=0, le=1)]],
        Field(max_length=1024),
    ] = {}


class HeartbeatReply(Message):
    #: Attempts in the leases held whose results are no longer wanted.
    cancelled: frozenset[int]
    #: A lease has lain unclaimed, so messages aren't getting through.
    missing_messages: bool
    queue: QueueAddress
    #: Why the host gets no work, or less than it could.
    notices: Annotated[tuple[_Text, ...], Field(max_length=40)]
    credit: float
    #: Seconds to leave before the next heartbeat.
    pause: Annotated[float, Field(ge=1, le=3600)] = HEARTBEAT_SECONDS
    #: Send a lease's results together, once it is finished, as the crowd is large.
    gather: bool = False


class BundleReply(Message):
    #: One for each parcel that arrived.
    receipts: tuple[_Text, ...]
