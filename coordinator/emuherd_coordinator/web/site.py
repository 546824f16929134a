"""What the routes work with."""

import time
from dataclasses import dataclass

from flask import current_app

from emuherd.protocol.join_link import JoinLink
from emuherd.protocol.messages import QueueAddress
from emuherd_coordinator.insight.status import Status, campaign_status
from emuherd_coordinator.ledger.database import Ledger
from emuherd_coordinator.results.intake import Intake
from emuherd_coordinator.scheduling.scheduler import Scheduler
from emuherd_coordinator.server.dispatcher import Dispatcher
from emuherd_coordinator.server.heartbeats import HeartbeatCounter
from emuherd_coordinator.server.identity import Identity
from emuherd_coordinator.server.trainer import Trainer
from emuherd_coordinator.storage.folder import Folder

#: The URL converter for a row's number, which SQLite holds in 64 bits.
ID = f"int(max={2**63 - 1})"


@dataclass(frozen=True)
class Crowd:
    """The parts that exist only while this server schedules volunteers' work."""

    ledger: Ledger
    scheduler: Scheduler
    intake: Intake
    dispatcher: Dispatcher
    queue: QueueAddress
    open_link: JoinLink | None
    heartbeats: HeartbeatCounter


@dataclass(frozen=True, eq=False)
class Site:
    """The campaign and the server's parts, for the routes. Without volunteers, `crowd` is None."""

    folder: Folder
    trainer: Trainer
    identity: Identity
    crowd: Crowd | None

    def is_scheduled(self) -> bool:
        """Whether this server, or another process, hands out the folder's work."""
        return self.crowd is not None or self.folder.is_scheduled()

    def status(self) -> Status:
        """Read the campaign's status now."""
        return campaign_status(self.folder, time.time(), scheduling=self.crowd is not None)


def site() -> Site:
    """The site of the request that is being answered."""
    return current_app.extensions["emuherd"]
