"""What a baseline gives, and what it needs of an observable and a parameter space."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from emuherd.arrays import Array
from emuherd.numerics.points import Points

#: From points: the model on the observable's grid, and extra inputs for the regression, which
#: are scaled to vary by about 1. It is a formula, in the sense of `emuherd.numerics.formulas`.
Guess = Callable[[Points], tuple[Any, Array]]


@dataclass(frozen=True)
class Stretch:
    """Moves the nodes of an observable's first axis, so that all points' features line up."""

    factor: Callable[[Points], Any]
    #: Nodes up to this one never move.
    start: float

    def moved(self, nodes: Array, factor: Any) -> Array:
        return nodes + (factor - 1) * np.maximum(nodes - self.start, 0)


@dataclass(frozen=True)
class Baseline:
    """A cheap physical model of an observable.

    Attributes
    ----------
    on_grid : callable
        From the nodes of each axis to a function of `Points`, which returns the guess on that grid
        and the extra inputs. For a positive observable the guess is a logarithm. Of several axes,
        the last may be given in part, which must not change the guess at any node.
    parameters : tuple of str
        The parameters that it needs.
    axes : tuple of str or None
        The axes of the observables that it suits. None suits any.
    positive : bool or None
        Whether those must be positive, or must be free to change sign. None suits either.
    envelope : bool
        Whether its guess is a logarithm to divide by even where the observable changes sign.
    stretch : Stretch or None
        How to line all points' features up along the first axis.
    hides : tuple of str
        Parameters that the regression does without: the extra inputs stand in, or they do nothing.
    cuts : tuple of float
        Values of its last extra input, at which a polynomial's cells are cut unless others are set.
    switches_off : bool
        Whether the truth may jump along the last axis, at a place that moves with the parameters.
    """

    on_grid: Callable[..., Guess]
    parameters: tuple[str, ...]
    axes: tuple[str, ...] | None
    positive: bool | None = True
    envelope: bool = False
    stretch: Stretch | None = None
    hides: tuple[str, ...] = ()
    cuts: tuple[float, ...] = ()
    switches_off: bool = False
