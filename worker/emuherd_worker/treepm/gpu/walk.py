"""The short-range force on a GPU, with a thread for each particle.

The 32 threads of a warp run in step. So their particles walk the tree together, and decide by the
box around them all. Every thread then takes the same branches and reads the same addresses.
"""

import math
from types import ModuleType

import numpy as np
from numba import cuda

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import formula
from emuherd_worker.nbody.devices.gpu.launching import fast_kernel
from emuherd_worker.nbody.trees.kdtree import Vector3
from emuherd_worker.treepm.force_split import ForceLaw, force_law, force_scale
from emuherd_worker.treepm.gpu.tree import CENTRE, CHILDREN, HIGH, LOW, MASS, HilbertTree
from emuherd_worker.treepm.short_range import MAX_RADIUS2

_F = np.float32
_U = np.uint64  # Unsigned indices spare Numba's test for negative ones.
_WARP = 32
#: These nodes are more lopsided than a k-d tree's, and need a smaller angle for the same error.
_OPENING_ANGLE2 = _F(0.4**2)


def short_range_force(xp: ModuleType, tree: HilbertTree, softening: float, mass: float) -> Array:
    """Return the force as (3, particles) in the tree's order, as the processor's function does."""
    force = xp.empty_like(tree.points)
    arrays = tree.points, tree.nodes, tree.starts, force
    _walk(force.shape[1], *arrays, _F(tree.box_size), force_law(softening), force_scale(mass))
    return force


@formula
def _nearest(separation: _F, size: _F) -> _F:
    """The separation from the nearest periodic image. No other is in range."""
    half = _F(0.5) * size
    return separation - (size if separation > half else -size if separation < -half else _F(0))


@formula
def _add_pull(
    force: Vector3, at: Vector3, source: Vector3, mass: _F, size: _F, law: ForceLaw
) -> Vector3:
    x, y = _nearest(source[0] - at[0], size), _nearest(source[1] - at[1], size)
    z = _nearest(source[2] - at[2], size)
    lowest, highest, a, b = law
    r2 = max(x * x + y * y + z * z, lowest)
    pull = mass * (_F(1) / (r2 * _F(math.sqrt(r2))) - a - b * r2) if r2 < highest else _F(0)
    return force[0] + pull * x, force[1] + pull * y, force[2] + pull * z


@formula
def _warps_span(nodes: Array, leaves: int, particle: int, axis: int) -> tuple[_F, _F]:
    """The lowest and highest coordinate among the particles of this one's warp."""
    first = particle // _WARP * (_WARP // CHILDREN)
    low, high = nodes[first, LOW + axis], nodes[first, HIGH + axis]
    for leaf in range(first, min(first + _WARP // CHILDREN, leaves)):
        low, high = min(low, nodes[leaf, LOW + axis]), max(high, nodes[leaf, HIGH + axis])
    return low, high


@formula
def _gap_and_side(
    nodes: Array, node: _U, axis: int, span: tuple[_F, _F], size: _F
) -> tuple[_F, _F]:
    """Along one axis: how far a node's box is from a span, either way round, and its half-side."""
    low, high = nodes[node, LOW + axis], nodes[node, HIGH + axis]
    direct = max(low - span[1], span[0] - high)
    around = min(low - span[1], span[0] - high) + size
    return max(min(direct, around), _F(0)), _F(0.5) * (high - low)


@fast_kernel
def _walk(
    points: Array, nodes: Array, starts: Array, out: Array, size: _F, law: ForceLaw, scale: _F
) -> None:
    """The walk is depth-first. It needs no stack, as a node's level and place say what is next."""
    count, top = points.shape[1], len(starts) - 2
    for p in range(cuda.grid(1), count, cuda.gridsize(1)):
        at, force = (points[0, p], points[1, p], points[2, p]), (_F(0), _F(0), _F(0))
        xs, ys = _warps_span(nodes, starts[1], p, 0), _warps_span(nodes, starts[1], p, 1)
        zs = _warps_span(nodes, starts[1], p, 2)
        level, place = top, 0
        while starts[_U(level)] + place < starts[_U(level + 1)]:
            node = _U(starts[_U(level)] + place)
            x, a = _gap_and_side(nodes, node, 0, xs, size)
            y, b = _gap_and_side(nodes, node, 1, ys, size)
            z, c = _gap_and_side(nodes, node, 2, zs, size)
            distance2 = x * x + y * y + z * z
            if distance2 < law[1]:
                # The criterion of `simd.classify_nodes`.
                if a * a + b * b + c * c <= min(_OPENING_ANGLE2 * distance2, MAX_RADIUS2):
                    centre = nodes[node, CENTRE], nodes[node, CENTRE + 1], nodes[node, CENTRE + 2]
                    force = _add_pull(force, at, centre, nodes[node, MASS], size, law)
                elif level:
                    level, place = level - 1, place * CHILDREN
                    continue
                else:
                    for q in range(_U(place * CHILDREN), _U(min((place + 1) * CHILDREN, count))):
                        source = points[0, q], points[1, q], points[2, q]
                        force = _add_pull(force, at, source, _F(1), size, law)
            place += 1
            while level < top and not place % CHILDREN:
                level, place = level + 1, place // CHILDREN
        out[0, p], out[1, p], out[2, p] = scale * force[0], scale * force[1], scale * force[2]
