"""A tree that a GPU builds in one sort and a few passes.

Particles are sorted along a Hilbert curve, on which any run of neighbours is compact in space. A
leaf is eight particles in a row, and each higher node is eight nodes of the level below. So the
tree's shape follows from the number of particles, and a node needs no links.
"""

from types import ModuleType
from typing import NamedTuple

import numpy as np
from numba import cuda

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import formula
from emuherd_worker.nbody.devices.gpu.launching import Kernel

_F = np.float32
_I = np.int32
CHILDREN = 8
#: A node's columns: the lowest and highest corners of its box, its centre of mass, and its mass.
LOW, HIGH, CENTRE, MASS, _COLUMNS = 0, 3, 6, 9, 10
#: Bits of a key for each axis. The curve then resolves a softening length on the largest mesh.
_BITS = 16


class HilbertTree(NamedTuple):
    """The tree of all the particles in a periodic box, in a GPU's arrays.

    Attributes
    ----------
    order
        For each particle in the tree's order, its index in the original positions.
    points
        The positions in that order, as (3, particles).
    nodes
        A row for each node, level by level from the leaves to the root.
    starts
        The first row of each level, and then the number of rows.
    """

    box_size: float
    order: Array
    points: Array
    nodes: Array
    starts: Array


def build_tree(xp: ModuleType, position: Array, box_size: float) -> HilbertTree:
    """Build the tree of float32 positions of shape (3, particles), from 0 up to `box_size`."""
    count = position.shape[1]
    keys = xp.empty(count, np.int64)
    _find_keys(count, position, _F(2**_BITS / box_size), keys)
    order = xp.argsort(keys)
    del keys
    points = position.take(order, axis=1)
    sizes = [-(-count // CHILDREN)]
    while sizes[-1] > 1:
        sizes.append(-(-sizes[-1] // CHILDREN))
    starts = np.cumsum([0, *sizes]).tolist()
    nodes = xp.empty((starts[-1], _COLUMNS), _F)
    _enclose_particles(sizes[0], points, nodes, sizes[0])
    for below, first, stop in zip(starts, starts[1:], starts[2:], strict=False):
        _enclose_nodes(stop - first, nodes, below, first, stop)
    return HilbertTree(box_size, order, points, nodes, xp.asarray(np.array(starts, _I)))


@formula
def hilbert_key(x: int, y: int, z: int, bits: int) -> int:
    """A cell's place along the Hilbert curve through a cube of 2^bits a side (Skilling 2004)."""
    for level in range(bits - 1, 0, -1):
        bit = 1 << level
        lower = bit - 1
        x ^= lower if x & bit else 0
        swapped = 0 if y & bit else (x ^ y) & lower
        x, y = x ^ (lower if y & bit else swapped), y ^ swapped
        swapped = 0 if z & bit else (x ^ z) & lower
        x, z = x ^ (lower if z & bit else swapped), z ^ swapped
    key = 0
    for level in range(bits - 1, -1, -1):
        key = key << 3 | (x >> level & 1) << 2 | (y >> level & 1) << 1 | z >> level & 1
    for shift in (1, 2, 4, 8, 16, 32):  # Those bits are the key's Gray code.
        key ^= key >> shift
    return key


@Kernel
def _find_keys(position: Array, scale: _F, keys: Array) -> None:
    last = 2**_BITS - 1
    for p in range(cuda.grid(1), len(keys), cuda.gridsize(1)):
        x, y = min(int(position[0, p] * scale), last), min(int(position[1, p] * scale), last)
        keys[p] = hilbert_key(x, y, min(int(position[2, p] * scale), last), _BITS)


@Kernel
def _enclose_particles(points: Array, nodes: Array, leaves: int) -> None:
    for leaf in range(cuda.grid(1), leaves, cuda.gridsize(1)):
        first, stop = leaf * CHILDREN, min((leaf + 1) * CHILDREN, points.shape[1])
        nodes[leaf, MASS] = mass = _F(stop - first)
        for axis in range(3):
            low = high = origin = points[axis, first]
            moment = _F(0)  # About a particle, as single precision needs.
            for p in range(first, stop):
                x = points[axis, p]
                low, high, moment = min(low, x), max(high, x), moment + (x - origin)
            nodes[leaf, LOW + axis], nodes[leaf, HIGH + axis] = low, high
            nodes[leaf, CENTRE + axis] = origin + moment / mass


@Kernel
def _enclose_nodes(nodes: Array, below: int, start: int, stop: int) -> None:
    """Fill the level from `start` up to `stop`. The level under it begins at `below`."""
    for i in range(cuda.grid(1), stop - start, cuda.gridsize(1)):
        node, first = start + i, below + i * CHILDREN
        for axis in range(3):
            low, high = nodes[first, LOW + axis], nodes[first, HIGH + axis]
            origin, moment, mass = nodes[first, CENTRE + axis], _F(0), _F(0)
            for child in range(first, min(first + CHILDREN, start)):
                low, high = min(low, nodes[child, LOW + axis]), max(high, nodes[child, HIGH + axis])
                moment += nodes[child, MASS] * (nodes[child, CENTRE + axis] - origin)
                mass += nodes[child, MASS]
            nodes[node, LOW + axis], nodes[node, HIGH + axis] = low, high
            nodes[node, CENTRE + axis], nodes[node, MASS] = origin + moment / mass, mass
