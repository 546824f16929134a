"""A job: a kind with its settings and the jobs that feed it. It fixes what a result means."""

from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from typing import Annotated

from pydantic import Field, JsonValue

from emuherd.arrays import Arrays, Values
from emuherd.constraints import Constraint
from emuherd.errors import InputError
from emuherd.jobs.kind import JobKind, SimulationKind, find_kind
from emuherd.jobs.maps import map_outputs
from emuherd.jobs.outputs import MapOutput, Output
from emuherd.jobs.own_parameters import OwnParameters, of_one_draw
from emuherd.jobs.results import check_possible, decode, only, size_limit
from emuherd.parameters import Point
from emuherd.schema import Name, Record

#: The limit on a task's inputs, which the worker's own process holds, outside any job's limits.
MAX_INPUT_MB = 64

_HOW_TO_GIVE = {"host_halos": ", such as a 'treepm' job with host_halos = true"}
_parse_constraint = cache(Constraint.parse)


class Job(Record):
    """A job as ledgers store it and workers receive it.

    Its JSON goes into the digest that names a task's checkpoint, so the settings of a stored job
    are never rewritten.

    Attributes
    ----------
    own
        Any parameters of its own. A task then calls the kind's function for each draw of them.
    """

    kind: Name
    revision: int
    settings: dict[Name, JsonValue]
    needs: Annotated[tuple["Job", ...], Field(max_length=32)] = ()
    own: OwnParameters | None = Field(None, exclude_if=lambda own: own is None)

    @cached_property
    def spec(self) -> JobKind:
        """The installed kind with these settings."""
        kind = find_kind(self.kind)
        if kind.revision != self.revision:
            raise InputError(
                f"The campaign uses revision {self.revision} of the job kind '{self.kind}', and "
                f"this emuherd has revision {kind.revision}; install the campaign's version."
            )
        return kind.model_validate(self.settings)

    @property
    def full_settings(self) -> dict[str, JsonValue]:
        """The settings, with the default of any that the kind gained after they were stored.

        Compare these, and never `settings`, to learn whether two jobs are the same.
        """
        return self.spec.model_dump(mode="json")

    @cached_property
    def kinds(self) -> frozenset[str]:
        """Names of its kind and of the kinds of all jobs that it depends on."""
        return frozenset([self.kind]).union(*(need.kinds for need in self.needs))

    @property
    def takes(self) -> tuple[str, ...]:
        """Names of the campaign's parameters that it takes."""
        return tuple(name for name in self.spec.takes if not (self.own and name in self.own.names))

    def calls(self, point: Values) -> list[Point]:
        """Return the parameters of each call that a task makes at one of the campaign's points."""
        points = self.own.at(point) if self.own else [point]
        return [{name: values[name] for name in self.spec.takes} for values in points]

    @property
    def own_draws(self) -> int:
        """The number of those calls."""
        return self.own.draws if self.own else 1

    @property
    def cost(self) -> float:
        """The estimated seconds of one task."""
        return self.spec.cost() + (self.own_draws - 1) * self.spec.draw_cost()

    @property
    def is_simulation(self) -> bool:
        return isinstance(self.spec, SimulationKind)

    @property
    def realisations(self) -> int:
        """The number of its tasks at each point."""
        return self.spec.realisations if isinstance(self.spec, SimulationKind) else 1

    @cached_property
    def sources(self) -> tuple["Job", ...]:
        """The job behind each result that one of its tasks reads."""
        return tuple(need for need in self.needs for _ in range(need.realisations))

    @cached_property
    def given_outputs(self) -> tuple[dict[str, Output], ...]:
        """For each of `sources`, the outputs that a task is given.

        An analysis gets only those that it reads. A simulation gets whole results, because a
        worker saves them beside its checkpoint, and knows them again by their digests.
        """
        read, whole = set(self.origins.values()), self.is_simulation
        return tuple(
            {name: output for name, output in need.outputs.items() if whole or (i, name) in read}
            for i, need in enumerate(self.needs)
            for _ in range(need.realisations)
        )

    def given(self, payloads: Iterable[bytes]) -> list[bytes]:
        """Cut the result of each of `sources` down to the `given_outputs`."""
        return [only(*pair) for pair in zip(payloads, self.given_outputs, strict=True)]

    @property
    def input_megabytes(self) -> float:
        """The largest size that one task's inputs can have."""
        return sum(map(size_limit, self.given_outputs)) / 1e6

    @cached_property
    def origins(self) -> dict[str, tuple[int, str]]:
        """For each input: the index in `needs` of the job that gives it, and the output's name."""
        origins: dict[str, tuple[int, str]] = {}
        for name in (*self.spec.reads, *self.spec.gathers):
            indices = [index for index, job in enumerate(self.needs) if name in job.outputs]
            if name in self.spec.gathers:
                origins |= {f"{name}/{index}": (index, name) for index in indices}
            elif len(indices) == 1:
                origins[name] = indices[0], name
            else:
                raise InputError(
                    f"The job kind '{self.kind}' reads {name}; list exactly one job that gives it "
                    f"in 'needs'{_HOW_TO_GIVE.get(name, '')}."
                )
        return origins

    @cached_property
    def inputs(self) -> dict[str, Output]:
        """The description of each input, with its `source` set."""
        return {
            key: self.needs[i].outputs[name].model_copy(update={"source": self.needs[i].spec})
            for key, (i, name) in self.origins.items()
        }

    @cached_property
    def outputs(self) -> dict[str, Output]:
        """The description of each output, by name."""
        described = self.spec.outputs(self.inputs)
        return {each.name: self.own.with_draws(each) if self.own else each for each in described}

    @cached_property
    def maps(self) -> dict[str, MapOutput]:
        """Those of its outputs that are files of their own."""
        return map_outputs(self.outputs)

    @property
    def map_bytes(self) -> int:
        """The size of one result's maps."""
        return sum(output.file_bytes for output in self.maps.values())

    @cached_property
    def outputs_of_a_call(self) -> dict[str, Output]:
        """The same, for one draw of any parameters of its own."""
        return {
            name: of_one_draw(each) if self.own else each for name, each in self.outputs.items()
        }

    @cached_property
    def constraints(self) -> dict[str, str]:
        """Those of its kind and of all jobs that it depends on, in the campaign's parameters.

        Those on its own parameters hold over their whole ranges.
        """
        inherited = {label: text for job in self.needs for label, text in job.constraints.items()}
        return inherited | {
            label: text
            for label, text in self.spec.requirements().items()
            if not (self.own and self.own.names & _parse_constraint(text).weights.keys())
        }

    def check(self, payload: bytes, point: Values, outputs: Mapping[str, Output] = {}) -> Arrays:
        """Decode a result at one of the campaign's points, or raise `BadResultError`."""
        outputs = outputs or self.outputs
        arrays = decode(payload, outputs)
        if not self.own:
            check_possible(arrays, self.spec, outputs, point)
        for draw, values in enumerate(self.calls(point) if self.own else ()):
            one = {name: array[..., draw] for name, array in arrays.items()}
            check_possible(one, self.spec, self.outputs_of_a_call, values)
        return arrays

    def forbids(self, point: Mapping[str, float]) -> str | None:
        """Return a clause on the first constraint that the point breaks, or None."""
        for label, text in self.constraints.items():
            if not _parse_constraint(text).holds(point):
                return f"physics forbids it ({label.replace('_', ' ')}: {text})"
        return None
