"""What the machine may give at this moment, from its preferences and its present state."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from emuherd.errors import InputError
from emuherd.jobs.kind import builtin_kinds
from emuherd.protocol.work import Abilities
from emuherd_worker.execution import machine
from emuherd_worker.execution.gpu_pool import GpuPool, why_no_gpu_can_be_used
from emuherd_worker.execution.machine import Card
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
    cards
        The GPUs behind `abilities.gpus`.
    testing_gpus
        Whether GPUs are allowed, and their first tests are still to end.
    """

    preferences: Preferences
    abilities: Abilities
    idle_reason: str | None
    cards: tuple[Card, ...] = ()
    testing_gpus: bool = False

    @property
    def may_use_gpus(self) -> bool:
        """Whether anything may run on a GPU just now, even its test."""
        return self.preferences.gpu and not self.idle_reason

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

    def __init__(self, home: Home, cores: int | None, gpus: GpuPool | None = None) -> None:
        self._gpus = gpus or GpuPool()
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
        testing = preferences.gpu and not idle_reason and not self._gpus.surveyed
        cards = tuple(self._lent_cards(preferences)) if preferences.gpu else ()
        abilities = machine.abilities(
            self._cores or preferences.cores or machine.core_count(),
            machine.volunteered_megabytes(preferences.memory_mb),
            max(0, disk),
            builtin_kinds() if preferences.kinds is None else preferences.kinds,
            cards,
        )
        time_limit = {"longest_job_hours": preferences.longest_job_hours}
        return Allowance(
            preferences, abilities.model_copy(update=time_limit), idle_reason, cards, testing
        )

    def _lent_cards(self, preferences: Preferences) -> Iterator[Card]:
        for id_, offer in self._gpus.cards():
            megabytes = min(offer.megabytes, preferences.gpu_memory_mb or offer.megabytes)
            yield Card(id_, offer.model_copy(update={"megabytes": megabytes}))


def gpu_advice(preferences: Preferences, findings: Sequence[str]) -> Sequence[str]:
    """Return sentences on the machine's GPUs. A running worker's tests make the `findings`."""
    if not preferences.gpu:
        return ["No GPU is lent. To lend NVIDIA GPUs, set 'gpu = true' in the preferences."]
    if findings:
        return findings
    return [
        why_no_gpu_can_be_used() or "Each GPU is tested once the worker computes, and then offered."
    ]
