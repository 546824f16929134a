"""The short-range force, by a tree walk for each group of leaves (after Barnes and Hut 1986).

A leaf's particles fill one SIMD vector, which feels each nearby particle in turn. A node that looks
small from the leaf acts as a monopole, so a cluster costs little more than the field. A group is a
branch of a few leaves. They share one walk, and each then picks from the leaves that it reached.
"""

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import Threads, inlined, kernel
from emuherd_worker.nbody.trees import search
from emuherd_worker.nbody.trees.kdtree import KdTrees, Vector3, left_leaves
from emuherd_worker.nbody.trees.simd import append_rows, classify_nodes, near_box
from emuherd_worker.nbody.trees.vectors import LEAF_SIZE
from emuherd_worker.treepm.force_split import R_CUT, ForceLaw, force_law, force_scale
from emuherd_worker.treepm.pair_force import add_pair_forces

_U = np.uint64
_F = np.float32
_OPENING_ANGLE2 = _F(0.6**2)
#: No node is a monopole if its squared half-diagonal exceeds this, in cells, as the force falls
#: to 0 within a few.
MAX_RADIUS2 = _F(1.0)
_MAX_GROUP = 16 * LEAF_SIZE  # particles
_CRITERION = _F(R_CUT**2), _OPENING_ANGLE2, MAX_RADIUS2


def short_range_force(trees: KdTrees, softening: float, mass: float, threads: Threads) -> Array:
    """Return the force as (3, particles), in the trees' order.

    Inside the `softening` radius it is proportional to r. Lengths are in cells. `mass` is a
    particle's, in units of the mean mass of a cell.
    """
    force = np.empty((3, len(trees.order)), _F)
    law, scale = force_law(softening), force_scale(mass)
    groups = _groups(trees.ranges)
    threads.parallel_for(_group_forces, len(groups), trees, groups, law, scale, force, grain=4)
    return force


@kernel
def _groups(ranges: Array) -> Array:
    """Return the first node and one past the last of each largest branch that makes a group."""
    groups, count, node = np.empty((len(ranges), 2), np.uint32), 0, 0
    while node < len(ranges):
        particles, end = ranges[node, 1] - np.int64(ranges[node, 0]), node + 1
        if particles <= _MAX_GROUP:
            end += 2 * ((particles - 1) // LEAF_SIZE)
            groups[count, 0], groups[count, 1] = node, end
            count += 1
        node = end
    return groups[:count]


@kernel
def _group_forces(
    trees: KdTrees, groups: Array, law: ForceLaw, scale: _F, force: Array, first: int, last: int
) -> None:
    points, flat, ranges = trees.points, trees.points.reshape(-1), trees.ranges
    # `_pad` and `append_rows` write up to a vector past the end of a list.
    lists = np.empty((5, len(ranges) + LEAF_SIZE), np.uint32)
    queue, reached, work = lists[:2], lists[2], lists[3:]
    sources, shifts = np.empty(len(points), np.uint32), np.empty((search.MAX_IMAGES, 3), _F)
    targets, leaf_force = np.zeros((3, LEAF_SIZE), _F), np.empty((3, LEAF_SIZE), _F)
    for group in range(first, last):
        root, end = _U(groups[group, 0]), _U(groups[group, 1])
        middle, half = search.node_box(trees.bounds, root)
        for image in range(search.list_images(trees.box_size, middle, half, _F(R_CUT), shifts)):
            group_centre = search.shifted(middle, shifts, image)
            far, near = _walk(trees, group_centre, half, queue, sources, reached)
            for leaf in range(root, end):
                start, count = _U(ranges[leaf, 0]), _U(ranges[leaf, 1] - ranges[leaf, 0])
                if count > LEAF_SIZE:
                    continue
                centre, sides = search.node_box(trees.bounds, leaf)
                centre = search.shifted(centre, shifts, image)
                counts = _add_leaves(trees, flat, centre, sides, reached, near, work, sources, far)
                for axis in range(3):
                    for p in range(count):
                        targets[axis, p] = points[start + p, axis] + shifts[image, axis]
                leaf_force[:] = 0
                add_pair_forces(leaf_force, targets, flat, sources, counts, law)
                for axis in range(3):
                    for p in range(count):
                        so_far = force[axis, start + p] if image else _F(0)
                        force[axis, start + p] = so_far + scale * leaf_force[axis, p]


@inlined
def _walk(
    trees: KdTrees, centre: Vector3, half: Vector3, queue: Array, sources: Array, leaves: Array
) -> tuple[_U, _U]:
    """List the monopoles in range in `sources` and the other leaves in `leaves`, and count both.

    The walk is breadth-first, and decides on a vector of nodes at once, so the processor has no
    branch to mispredict. Until the end, the lists hold places in the queue of nodes.
    """
    ranges, count = trees.ranges, _U(len(trees.order))
    nodes, parents = queue[0], queue[1]
    done, far, near = _U(0), _U(0), _U(0)
    queued = search.roots_near(trees, centre, half, _F(R_CUT), nodes)
    while done < queued:
        _pad(nodes, queued)
        splits = _U(0)
        while done < queued:
            in_range, large, inner = classify_nodes(
                trees.bounds, nodes, done, centre, half, _CRITERION
            )
            in_range &= _lanes(queued - done)
            far = append_rows(sources, far, done, in_range & ~large)
            near = append_rows(leaves, near, done, in_range & large & ~inner)
            splits = append_rows(parents, splits, done, in_range & large & inner)
            done = min(done + _U(LEAF_SIZE), queued)
        for i in range(splits):
            node = _U(nodes[parents[i]])
            left = left_leaves(_U(ranges[node, 1] - ranges[node, 0]))
            nodes[queued], nodes[queued + _U(1)] = node + _U(1), node + left + left
            queued += _U(2)
    for i in range(far):
        sources[i] = count + nodes[sources[i]]
    for i in range(near):
        leaves[i] = nodes[leaves[i]]
    _pad(leaves, near)
    return far, near


@inlined
def _add_leaves(
    trees: KdTrees,
    flat: Array,
    centre: Vector3,
    half: Vector3,
    leaves: Array,
    count: _U,
    work: Array,
    sources: Array,
    far: _U,
) -> tuple[_U, _U]:
    """After the first `far` sources, append each leaf's monopole or its particles in range.

    Returns the number of monopoles, and of all sources. `work` is room for two lists.
    """
    ranges, starts, masks = trees.ranges, work[0], work[1]
    total, near = far, _U(0)
    for first in range(_U(0), count, _U(LEAF_SIZE)):
        in_range, large, _ = classify_nodes(trees.bounds, leaves, first, centre, half, _CRITERION)
        in_range &= _lanes(count - first)
        total = append_rows(sources, total, first, in_range & ~large)
        near = append_rows(starts, near, first, in_range & large)
    monopoles = total
    for i in range(far, monopoles):
        sources[i] = _U(len(trees.order)) + leaves[sources[i]]
    for i in range(near):
        leaf = _U(leaves[starts[i]])
        start, stop = _U(ranges[leaf, 0]), _U(ranges[leaf, 1])
        bits = near_box(flat, start, centre, half, _F(R_CUT**2))
        starts[i], masks[i] = start, bits & _lanes(stop - start)
    for i in range(near):
        total = append_rows(sources, total, starts[i], masks[i])
    return monopoles, total


@inlined
def _lanes(count: _U) -> _U:
    """A bit for each of a vector's lanes, while so many are left."""
    return (_U(1) << min(count, _U(LEAF_SIZE))) - _U(1)


@inlined
def _pad(nodes: Array, count: _U) -> None:
    """Let a vector that passes the end of a list read a real node."""
    for spare in range(_U(LEAF_SIZE)):
        nodes[count + spare] = 0
