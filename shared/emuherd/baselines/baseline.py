"""What a baseline gives, and what it needs of an observable and a parameter space."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from emuherd.arrays import Array, Values

#: From a point: the model on the observable's grid, and extra inputs for the regression, which
#: are scaled to vary by about 1.
Guess = Callable[[Values], tuple[Array, Array]]


@dataclass(frozen=True)
class Stretch:
    """Moves the nodes of an observable's first axis, so that all points' features line up."""

    factor: Callable[[Values], Any]
    #: Nodes up to this one never move.
    start: float

    def moved(self, nodes: Array, factor: Any) -> Array:
        return nodes + (factor - 1) * (nodes - self.start).clip(min=0)


@dataclass(frozen=True)
class Baseline:
    #: Takes the nodes of each axis.
    on_grid: Callable[..., Guess]
    #: The parameters that it needs.
    parameters: tuple[str, ...]
    #: The axes and the sign of the observables that it suits. None suits any.
    axes: tuple[str, ...] | None
    positive: bool | None = True
    #: Its guess is a logarithm to divide by even where the observable changes sign.
    envelope: bool = False
    stretch: Stretch | None = None
    #: Parameters that the regression does without: the extra inputs stand in, or they do nothing.
    hides: tuple[str, ...] = ()
