"""Parameters of one analysis alone, which are drawn many times at each of a campaign's points."""

import hashlib
from typing import Annotated, Self, TypeVar

import numpy as np
from pydantic import Field, model_validator

from emuherd.arrays import Arrays, Values
from emuherd.jobs.outputs import Output
from emuherd.observables import Axis
from emuherd.parameters import ParameterSpace, Point, Range
from emuherd.schema import Interval, Name, Number, Record

DEFAULT_DRAWS, MAX_DRAWS = 64, 2000
#: The last axis of every output of such a job.
DRAW_AXIS = "own_draw"

_O = TypeVar("_O", bound=Output)


class OwnParameters(Record):
    """A job's own parameters, and how many times they are drawn at each point."""

    varied: Annotated[dict[Name, Interval], Field(min_length=1, max_length=32)]
    fixed: Annotated[dict[Name, Number], Field(max_length=32)] = {}
    draws: Annotated[int, Field(strict=True, ge=2, le=MAX_DRAWS)] = DEFAULT_DRAWS

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if both := self.varied.keys() & self.fixed.keys():
            raise ValueError(f"{min(both)} is both varied and fixed")
        return self

    @property
    def names(self) -> set[str]:
        return {*self.varied, *self.fixed}

    @property
    def space(self) -> ParameterSpace:
        ranges = {name: Range(range=ends) for name, ends in self.varied.items()}
        return ParameterSpace(varied=ranges, fixed=self.fixed)

    def at(self, point: Values) -> list[Point]:
        """Return the point with each draw's values added.

        The draws are an additive recurrence on the generalised golden ratio, shifted by a digest of
        the point. So they spread evenly, differ between points, and are alike on every machine.
        Stored results rest on this, so it never changes.
        """
        words = " ".join(f"{name} {float(point[name]).hex()}" for name in sorted(point))
        ratio, drawn = 2.0, {}
        for _ in range(60):
            ratio = (1 + ratio) ** (1 / (len(self.varied) + 1))
        for power, name in enumerate(sorted(self.varied), 1):
            shift = int.from_bytes(hashlib.sha256(f"{words} {name}".encode()).digest()[:4])
            step = round(2**32 / ratio**power)
            low, high = self.varied[name]
            places = ((shift + step * n) % 2**32 / 2**32 for n in range(self.draws))
            drawn[name] = [low + (high - low) * place for place in places]
        return [
            {**point, **self.fixed, **{name: drawn[name][n] for name in self.varied}}
            for n in range(self.draws)
        ]

    def with_draws(self, output: _O) -> _O:
        """Describe an output at all draws."""
        draw = Axis(name=DRAW_AXIS, unit="", scale="linear", nodes=tuple(range(self.draws)))
        return _on_axes(output, (*output.axes, draw))


def of_one_draw(output: _O) -> _O:
    """Undo `OwnParameters.with_draws`."""
    return _on_axes(output, output.axes[:-1])


def stacked(results: list[Arrays]) -> Arrays:
    """Join the draws' results into one."""
    return {name: np.stack([result[name] for result in results], axis=-1) for name in results[0]}


def _on_axes(output: _O, axes: tuple[Axis, ...]) -> _O:
    fields = {name: getattr(output, name) for name in type(output).model_fields}
    return type(output).model_validate(fields | {"axes": axes})
