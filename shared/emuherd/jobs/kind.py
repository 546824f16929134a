"""The interface of a job kind, and how installed kinds are found."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from importlib.metadata import distribution, entry_points
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, JsonValue, model_validator

from emuherd.arrays import Arrays, Values
from emuherd.errors import InputError, suggest
from emuherd.jobs.outputs import Output
from emuherd.schema import Name, Record

MOST_REALISATIONS = 64
_KINDS = "emuherd.job_kinds"


class JobKind(Record):
    """A subclass is a kind of job, and its fields are that kind's settings.

    Settings come from a coordinator that the volunteer need not trust, so each must be a bounded
    number or a closed choice: never a path, a command or a name to import.
    """

    #: Rises whenever the numbers that the job gives change.
    revision: ClassVar[int]
    #: The point's parameters that it takes.
    parameters: ClassVar[tuple[str, ...]]
    #: Those that it takes too if the campaign has them, each with any that it stands in for.
    optional: ClassVar[Mapping[str, str | None]] = {}
    #: What a parameter stands for, where its name could mislead.
    meanings: ClassVar[Mapping[str, str]] = {}
    #: Outputs of other jobs at the same point that it takes.
    reads: ClassVar[tuple[str, ...]] = ()
    #: Outputs that it takes from every such job, each as 'name/n' for the job's place among those.
    gathers: ClassVar[tuple[str, ...]] = ()
    #: Distributions whose version can move its numbers. A campaign pins them.
    packages: ClassVar[tuple[str, ...]] = ()
    #: Physics forbids a point that breaks one of these.
    constraints: ClassVar[Mapping[str, str]] = {}

    #: The optional parameters that the campaign has. Nobody types it. As a setting, it makes a
    #: worker that doesn't know one of them refuse the job, where it would else ignore the value.
    also: tuple[Name, ...] = ()

    @model_validator(mode="after")
    def _optional_known(self) -> Self:
        for name in set(self.also) - self.optional.keys():
            raise ValueError(f"this version can't vary {name}; upgrade emuherd")
        for replaced in filter(None, self.optional.values()):
            if len(rivals := [n for n in self.also if self.optional[n] == replaced]) > 1:
                raise ValueError(f"{' and '.join(rivals)} set the same thing; keep one")
        return self

    @property
    def takes(self) -> tuple[str, ...]:
        """The parameters that its function is given."""
        replaced = {self.optional[name] for name in self.also}
        return (*(name for name in self.parameters if name not in replaced), *self.also)

    @abstractmethod
    def outputs(self, inputs: Mapping[str, Output]) -> list[Output]: ...

    @abstractmethod
    def cost(self) -> float:
        """Seconds on one core of a recent desktop. Credit is counted in these."""

    @abstractmethod
    def memory(self) -> int:
        """The most that the job's process needs, in MB."""

    def disk(self) -> int:
        """The most that it keeps on disk while it runs, in MB."""
        return 0

    def output_at(self, output: Output, point: Values) -> Output:
        """One of its outputs, with any wider tolerance that machines need at this point."""
        return output

    def impossibilities(
        self, arrays: Arrays, outputs: Mapping[str, Output], point: Values
    ) -> Iterator[str]:
        """What no honest run gives, each as a clause: 'its ...'. A result with any is refused.

        The arrays have their outputs' shapes and are finite, and positive where those say so.
        """
        return iter(())

    def remark(self, inputs: Mapping[str, Output]) -> str | None:
        """What follows from its settings that the owner should hear before they are fixed."""
        return None

    def requirements(self) -> Mapping[str, str]:
        """Its constraints, with any that follow from its settings."""
        return self.constraints

    def provenance(self, fixed: Mapping[str, float]) -> dict[str, JsonValue]:
        """Entries for an emulator's provenance, given the campaign's fixed parameters."""
        return {}


class SimulationKind(JobKind):
    """A long job with a task for each realisation, which uses threads and checkpoints.

    Its function takes a fourth argument, a `Bench`. A job that reads one of its outputs gets those
    of all realisations, along an extra first axis.
    """

    realisations: Annotated[int, Field(strict=True, ge=1, le=MOST_REALISATIONS)] = 8


def installed_kinds() -> list[str]:
    return sorted(entry_points(group=_KINDS).names)


@cache
def own_kinds() -> list[str]:
    """Those that come with emuherd. A volunteer's machine runs others only by choice."""
    return sorted(distribution("emuherd").entry_points.select(group=_KINDS).names)


@cache
def find_kind(name: str) -> type[JobKind]:
    return _load(_KINDS, name)


@cache
def find_function(kind: str) -> Callable[..., Arrays]:
    """It takes the kind's settings, the point, the outputs that it reads, and any `Bench`."""
    return _load("emuherd.job_functions", kind)


def _load(group: str, name: str) -> Any:
    """No other package can take the place of one of emuherd's own kinds."""
    entries = distribution("emuherd").entry_points if name in own_kinds() else entry_points()
    found = {entry.value: entry for entry in entries.select(group=group, name=name)}
    if not found:
        raise InputError(f"No job kind '{name}' is installed; {suggest(name, installed_kinds())}")
    if len(found) > 1:
        raise InputError(f"Two packages give the job kind '{name}'; uninstall one.")
    return found.popitem()[1].load()
