"""What the machine may give at this moment, from its preferences and its present state."""

from dataclasses import dataclass
from datetime import datetime

from emuherd.errors import InputError
from emuherd.jobs.kind import builtin_kinds
from emuherd.protocol.work import Abilities
from emuherd_worker.execution import machine
from emuherd_worker.volunteer.home import Home
from emuherd_worker.volunteer.preferences import Preferences, read_preferences

#: However much is allowed, this much of the disk stays free.
_SPARE_DISK_MB = 100


@dataclass(frozen=True)
class Allowance:
    """What the volunteer allows at one moment.

    Attributes
    ----------
    idle_reason
        A clause that says why nothing may be computed just now, or None.
    """

    preferences: Preferences
    abilities: Abilities
    idle_reason: str | None

    @property
    def offered(self) -> Abilities:
        """The abilities to report to the coordinator, with no cores while the host must be idle."""
        return self.abilities.model_copy(update={"cores": 0} if self.idle_reason else {})

    @property
    def stopped(self) -> Abilities:
        """The abilities to report when no worker will be running."""
        return self.abilities.model_copy(update={"cores": 0, "stopping": True})


class AllowanceReader:
    """Works out the allowance of a home. `cores`, if given, overrides the preferences."""

    def __init__(self, home: Home, cores: int | None) -> None:
        self._home = home
        self._cores = cores
        self._preferences = read_preferences(home.preferences)
        self._other_load = machine.OtherLoad()

    def read(self) -> Allowance:
        """Return the present allowance. Nothing is allowed while the preferences can't be read."""
        idle_reason = "it is paused" if self._home.is_paused() else None
        try:
            self._preferences = read_preferences(self._home.preferences)
        except InputError as error:
            idle_reason = str(error).rstrip(".?")
        preferences = self._preferences
        idle_reason = idle_reason or preferences.idle_reason(
            datetime.now().time(),
            unplugged=machine.is_unplugged(),
            other_load=self._other_load.percent() if preferences.other_load_percent < 100 else 0,
        )
        free = machine.free_disk_megabytes(self._home.path) + int(
            self._home.saved_simulations.megabytes()
        )
        disk = min(preferences.disk_mb - int(self._home.outbox.megabytes()), free - _SPARE_DISK_MB)
        abilities = machine.abilities(
            self._cores or preferences.cores or machine.core_count(),
            machine.volunteered_megabytes(preferences.memory_mb),
            max(0, disk),
            builtin_kinds() if preferences.kinds is None else preferences.kinds,
        )
        time_limit = {"longest_job_hours": preferences.longest_job_hours}
        return Allowance(preferences, abilities.model_copy(update=time_limit), idle_reason)
