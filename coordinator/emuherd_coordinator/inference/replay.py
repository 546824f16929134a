"""Computed results with an emulator's interface, so that a likelihood can be run on them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from emuherd.arrays import Array, Arrays, Values
from emuherd.errors import UnknownObservableError
from emuherd.observables import Observable
from emuherd.prediction.grid import Grid
from emuherd.prediction.parameter_reader import ParameterReader
from emuherd_coordinator.campaign.campaign import Campaign


@dataclass(frozen=True)
class _ReplayedPredictor:
    """Interpolates one computed array along its axes, as a predictor does its prediction."""

    observable: Observable
    grid: Grid
    replay: "Replay"

    def value_at(self, point: Values, axes: Values) -> Array:
        values = self.replay.arrays[self.observable.name]
        if self.observable.positive:
            return np.exp(self.grid.read(np.log(values), axes))
        return self.grid.read(values, axes)


class Replay(dict[str, _ReplayedPredictor]):
    """A stand-in for an emulator that answers from `arrays`, whatever the point.

    Set `arrays` to a point's results before each evaluation. `trimmed` has any observables whose
    arrays cover only a stretch of their job's axes.
    """

    def __init__(self, campaign: Campaign, trimmed: Iterable[Observable] = ()) -> None:
        self.space = campaign.space
        self.reader = ParameterReader(self.space, {})
        self.provenance: Mapping[str, Any] = {}
        self.limits: list[str] = []
        self.arrays: Arrays = {}
        for observable in [*(target.observable for target in campaign.targets.values()), *trimmed]:
            grid = Grid(observable.axes)
            self[observable.name] = _ReplayedPredictor(observable, grid, self)

    def __missing__(self, name: str) -> NoReturn:
        raise UnknownObservableError(
            f"A likelihood or a derived parameter needs '{name}'; add it under [observables] in "
            "campaign.toml."
        )
