"""Computed results in an emulator's guise, for a likelihood to see as it sees predictions."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from emuherd.arrays import Array, Arrays, Values
from emuherd.errors import UnknownObservableError
from emuherd.observables import Observable
from emuherd.prediction.grid import Grid
from emuherd_coordinator.campaign.campaign import Campaign


@dataclass(frozen=True)
class _Reader:
    observable: Observable
    grid: Grid
    replay: "Replay"

    def __call__(self, point: Values, /, **axes: Any) -> Array:
        values = self.replay.arrays[self.observable.name]
        if self.observable.positive:
            return np.exp(self.grid.read(np.log(values), axes))
        return self.grid.read(values, axes)


class Replay(Mapping[str, _Reader]):
    """Answers from `arrays`, whatever the point. Set them before each evaluation."""

    def __init__(self, campaign: Campaign, trimmed: Iterable[Observable] = ()) -> None:
        """`trimmed` has any observables whose arrays cover only a stretch of their job's axes."""
        self.space = campaign.space
        self.provenance: dict[str, Any] = {}
        self.limits: list[str] = []
        self.arrays: Arrays = {}
        observables = [*(each.observable for each in campaign.targets.values()), *trimmed]
        self._readers = {each.name: _Reader(each, Grid(each.axes), self) for each in observables}

    def __getitem__(self, name: str) -> _Reader:
        if name not in self._readers:
            raise UnknownObservableError(
                f"A likelihood or a derived parameter needs '{name}'; add it under "
                "[observables] in campaign.toml."
            )
        return self._readers[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)
