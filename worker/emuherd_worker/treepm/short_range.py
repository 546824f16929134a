"""The short-range force, by a tree walk for each leaf (after Barnes and Hut 1986).

A leaf's particles fill one SIMD vector, which feels each nearby particle in turn. A node that looks
small from the leaf acts as a monopole, so a cluster costs little more than the field.
"""

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import Threads, formula, inlined, kernel
from emuherd_worker.nbody.trees import search
from emuherd_worker.nbody.trees.kdtree import KdTrees, Vector3, left_leaves
from emuherd_worker.nbody.trees.simd import LEAF_SIZE, add_pair_forces, append_rows, near_box
from emuherd_worker.treepm.force_split import R_CUT, ForceLaw, force_law, force_scale

_U = np.uint64
_F = np.float32
_OPENING_ANGLE2 = _F(0.6**2)
#: No node is a monopole if its half-diagonal exceeds this many cells, as
#: the force falls to 0 within a few.
_MAX_RADIUS2 = _F(1.0)


@formula
def must_open(radius2: _F, distance2: _F, angle2: _F) -> bool:
    """Whether a node's half-diagonal is over an angle times its distance. All are squared."""
    return bool(radius2 > min(angle2 * distance2, _MAX_RADIUS2))


def short_range_force(trees: KdTrees, softening: float, mass: float, threads: Threads) -> Array:
    """Return the force as (3, particles), in the trees' order.

    Inside the `softening` radius it is proportional to r. Lengths are in cells. `mass` is a
    particle's, in units of the mean mass of a cell.
    """
    force = np.empty((3, len(trees.order)), _F)
    law, scale = force_law(softening), force_scale(mass)
    threads.parallel_for(_leaf_forces, len(trees.ranges), trees, law, scale, force, grain=256)
    return force


@kernel
def _leaf_forces(
    trees: KdTrees, law: ForceLaw, scale: _F, force: Array, first: int, last: int
) -> None:
    points, flat, ranges = trees.points, trees.points.reshape(-1), trees.ranges
    queue, leaves = np.empty((2, 2, len(ranges) + 2), np.uint32)
    sources, shifts = np.empty(len(points), np.uint32), np.empty((search.MAX_IMAGES, 3), _F)
    targets, leaf_force = np.zeros((3, LEAF_SIZE), _F), np.empty((3, LEAF_SIZE), _F)
    for leaf in range(_U(first), _U(last)):
        start, count = _U(ranges[leaf, 0]), _U(ranges[leaf, 1] - ranges[leaf, 0])
        if count > LEAF_SIZE:
            continue
        leaf_force[:] = 0
        middle, half = search.node_box(trees.bounds, leaf)
        for image in range(search.list_images(trees.box_size, middle, half, _F(R_CUT), shifts)):
            for axis in range(3):
                for p in range(count):
                    targets[axis, p] = points[start + p, axis] + shifts[image, axis]
            centre = search.shifted(middle, shifts, image)
            far, near = _walk(trees, centre, half, queue, sources, leaves[0])
            total = _add_particles(ranges, flat, centre, half, leaves, near, sources, far)
            add_pair_forces(leaf_force, targets, flat, sources, total, law)
        for axis in range(3):
            for p in range(count):
                force[axis, start + p] = scale * leaf_force[axis, p]


@inlined
def _walk(
    trees: KdTrees, centre: Vector3, half: Vector3, queue: Array, sources: Array, leaves: Array
) -> tuple[_U, _U]:
    """List the monopoles in range in `sources` and the opened leaves in `leaves`, and count both.

    The walk is breadth-first, and decides on all the nodes of a level before it acts on any. An
    action's bits mean: 1 use the monopole, 2 open the leaf, 4 visit the children; the higher bits
    hold `left_leaves`. Each node is written to all three lists, and only the chosen list's length
    grows. So the processor has no branch to mispredict, and nothing waits for a decision.
    """
    ranges, bounds, count = trees.ranges, trees.bounds, _U(len(trees.order))
    nodes, actions = queue[0], queue[1]
    done, far, near = _U(0), _U(0), _U(0)
    queued = search.roots_near(trees, centre, half, _F(R_CUT), nodes)
    while done < queued:
        level = range(done, queued)
        for i in level:
            node = _U(nodes[i])
            middle, sides = search.node_box(bounds, node)
            distance2 = search.box_distance2(middle, sides, centre, half)
            too_large = _U(must_open(bounds[node, 6], distance2, _OPENING_ANGLE2))
            left = left_leaves(_U(ranges[node, 1] - ranges[node, 0]))
            flags = _U(distance2 < _F(R_CUT**2)) << (too_large << _U(left > 0))
            actions[i] = flags + (left << _U(3))
        done = queued
        for i in level:
            node, action = _U(nodes[i]), _U(actions[i])
            sources[far], leaves[near] = count + node, node
            nodes[queued], nodes[queued + _U(1)] = node + _U(1), node + (action >> _U(3) << _U(1))
            far += action & _U(1)
            near += action >> _U(1) & _U(1)
            queued += action >> _U(1) & _U(2)
    return far, near


@inlined
def _add_particles(
    ranges: Array,
    flat: Array,
    centre: Vector3,
    half: Vector3,
    leaves: Array,
    count: _U,
    sources: Array,
    total: _U,
) -> _U:
    """Append the opened leaves' particles that are in range to `sources`, and count them all."""
    starts, masks = leaves[0], leaves[1]
    for i in range(count):
        start, stop = _U(ranges[starts[i], 0]), _U(ranges[starts[i], 1])
        bits = near_box(flat, start, centre, half, _F(R_CUT**2))
        starts[i], masks[i] = start, bits & (_U(1) << (stop - start)) - _U(1)
    for i in range(count):
        total = append_rows(sources, total, starts[i], masks[i])
    return total
