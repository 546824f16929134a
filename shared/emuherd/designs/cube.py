"""What all designs share: tier sizes, the allowed part of the cube, and spacing."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import scipy

from emuherd.arrays import Array, Mask
from emuherd.errors import InputError

#: Says which rows of an (n, dimensions) array satisfy the constraints.
Allowed = Callable[[Array], Mask]


class DesignError(InputError):
    """A design that cannot be made as asked."""


def anywhere(points: Array) -> Mask:
    """Allow every point."""
    return np.ones(len(points), dtype=bool)


def check_sizes(sizes: Sequence[int], limit: int) -> None:
    """Refuse tier sizes that don't rise or that pass `limit`. Each counts all points so far."""
    if not sizes or any(low >= high for low, high in pairwise([0, *sizes])):
        raise DesignError(
            f"Tier sizes count all points so far, so they must be positive and rise, "
            f"as in 26,55,101; got {list(sizes)}."
        )
    if sizes[-1] > limit:
        raise DesignError(f"This design holds at most {limit} points, not {sizes[-1]}.")


def allowed_fraction(dimensions: int, allowed: Allowed) -> float:
    """Estimate the share of the unit cube that is allowed, and refuse one of under 1%."""
    fraction = float(allowed(np.random.default_rng(0).random((20_000, dimensions))).mean())
    if fraction < 0.01:
        raise DesignError("The constraints leave under 1% of the box; narrow the ranges instead.")
    return fraction


def smallest_distance(points: Array) -> float:
    """Return the smallest distance between two rows of an (n, dimensions) array."""
    return float(scipy.spatial.KDTree(points).query(points, k=2)[0][:, 1].min())
