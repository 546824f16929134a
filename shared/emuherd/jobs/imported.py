"""The job behind results that were computed elsewhere, and brought in by `emuherd import`."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from emuherd.jobs.kind import JobKind
from emuherd.jobs.outputs import Output
from emuherd.observables import Observable
from emuherd.schema import Name


class ImportedJob(JobKind):
    """The kind `imported`, which describes results from users' tables and computes nothing.

    Attributes
    ----------
    of, gives
        The names of the tables' parameters, and their observables.
    log10
        Whether the tables held logarithms, as later ones then must. Stored results never do.
    """

    revision = 1
    parameters = ()

    of: Annotated[tuple[Name, ...], Field(min_length=1, max_length=128)]
    gives: Annotated[tuple[Observable, ...], Field(min_length=1, max_length=256)]
    log10: bool = False
    # `emuherd import` writes the settings into the campaign file, which has no key 'also'.
    also: tuple[Name, ...] = Field((), exclude=True)

    @property
    def takes(self) -> tuple[str, ...]:
        return self.of

    def outputs(self, inputs: Mapping[str, Output]) -> list[Output]:
        return [Output(**observable.model_dump(), tolerance=0) for observable in self.gives]

    def cost(self) -> float:
        return 1e-3

    def memory(self) -> int:
        return 200
