"""What the machine may give at this moment: its preferences, held against its present state."""

from dataclasses import dataclass
from datetime import datetime

from emuherd.errors import InputError
from emuherd.jobs.kind import own_kinds
from emuherd.protocol.work import Abilities
from emuherd_worker.execution import machine
from emuherd_worker.volunteer.home import Home
from emuherd_worker.volunteer.preferences import Preferences, read_preferences

#: However much is allowed, this much of the disk stays free.
_SPARE_DISK_MB = 100


@dataclass(frozen=True)
class Allowance:
    preferences: Preferences
    abilities: Abilities
    #: Why nothing may be computed just now.
    hindrance: str | None

    @property
    def offered(self) -> Abilities:
        return self.abilities.model_copy(update={"cores": 0}) if self.hindrance else self.abilities


class AllowanceReader:
    def __init__(self, home: Home, cores: int | None) -> None:
        self._home = home
        self._cores = cores
        self._preferences = read_preferences(home.preferences)
        self._load = machine.OtherLoad()

    def read(self) -> Allowance:
        """While the preferences can't be read, nobody knows what is allowed, so nothing is."""
        hindrance = "it is paused" if self._home.is_paused() else None
        try:
            self._preferences = read_preferences(self._home.preferences)
        except InputError as error:
            hindrance = str(error).rstrip(".?")
        wishes = self._preferences
        hindrance = hindrance or wishes.hindrance(
            datetime.now().time(),
            unplugged=machine.is_unplugged(),
            other_load=self._load.percent() if wishes.other_load_percent < 100 else 0,
        )
        free = machine.free_disk_megabytes(self._home.path) + int(self._home.shelf.megabytes())
        disk = min(
            wishes.disk_mb - int(self._home.outbox.megabytes()),
            free - _SPARE_DISK_MB,
        )
        abilities = machine.abilities(
            self._cores or wishes.cores or machine.core_count(),
            wishes.memory_mb or machine.memory_megabytes() // 2,
            max(0, disk),
            own_kinds() if wishes.kinds is None else wishes.kinds,
        )
        return Allowance(
            wishes,
            abilities.model_copy(update={"longest_job_hours": wishes.longest_job_hours}),
            hindrance,
        )
