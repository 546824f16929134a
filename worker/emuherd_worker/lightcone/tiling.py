"""Fill a layer with copies of its box, in a way that hides the repeats.

A layer is cut into concentric *slabs*, about as thick as the box. Within a slab the box repeats
periodically, without seams. Each slab sees it from another place, and turned by any angle.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation

from emuherd.arrays import Array
from emuherd.jobs.sky.layers import ConeLayer

#: In boxes. Every cut between slabs loses some power, and in a slab of this thickness only the
#: lines of sight along the box's axes meet anything twice.
_THICKEST = math.sqrt(2)


@dataclass(frozen=True)
class Slab:
    """The space between two distances in Mpc, filled with copies of a box.

    Attributes
    ----------
    observer
        The observer's place in the box, as fractions of its side.
    rotation
        The matrix that turns the box's axes into the sky's.
    """

    near: float
    far: float
    box: float
    observer: Array
    rotation: Array

    def corners(self, near: float, far: float, margin: float = 0.0) -> Array:
        """Return the copies that reach between two distances, as (copies, 3) in Mpc.

        Each is the place of its origin, along the sky's axes. `margin` widens every copy.
        """
        reach = math.ceil((far + margin) / self.box) + 1
        lows = self.box * (
            np.indices((2 * reach,) * 3).reshape(3, -1).T + 1 - reach - self.observer
        )
        offsets, half = np.abs(lows + self.box / 2), self.box / 2 + margin
        nearest = np.linalg.norm((offsets - half).clip(0), axis=1)
        farthest = np.linalg.norm(offsets + half, axis=1)
        return lows[(nearest <= far) & (farthest >= near)] @ self.rotation.T

    def in_box(self, position: Array) -> Array:
        """Return where places on the sky, as (places, 3) in Mpc, lie in fractions of the box."""
        return (position @ self.rotation / self.box + self.observer) % 1


def slabs_of(layer: ConeLayer, generator: np.random.Generator) -> list[Slab]:
    """Return a layer's slabs, from the farthest."""
    box = layer.run.box
    count = math.ceil((layer.far - layer.near) / (_THICKEST * box))
    edges = np.linspace(layer.far, layer.near, 1 + count)
    return [
        Slab(near, far, box, generator.random(3), Rotation.random(rng=generator).as_matrix())
        for far, near in pairwise(edges.tolist())
    ]
