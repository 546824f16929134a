"""Friends-of-friends (Davis et al. 1985): join every two particles within a linking length.

Groups are kept by union-find. Leaves are taken from the last to the first, and each looks only at
later ones. A later node whose particles have become one group is marked, and is skipped by the
leaves that belong to it. So a dense core costs no more than its outskirts.
"""

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import inlined, kernel
from emuherd_worker.nbody.trees import search
from emuherd_worker.nbody.trees.kdtree import KdTrees, Vector3, left_leaves
from emuherd_worker.nbody.trees.simd import lowest_bit, near_box
from emuherd_worker.nbody.trees.vectors import LEAF_SIZE

_U = np.uint64
_F = np.float32
_ZERO_SIZE = (_F(0), _F(0), _F(0))


def fof_labels(trees: KdTrees, linking_length: float) -> Array:
    """Label each particle with its group's last member, both in the trees' order.

    The linking length is in mean spacings.
    """
    groups = np.empty(len(trees.order), np.uint32)
    _link(trees, _F(linking_length * trees.spacing), groups)
    return groups


def fof_groups(trees: KdTrees, linking_length: float, fewest: int) -> tuple[Array, Array]:
    """List the groups of at least `fewest` particles, largest first.

    Returns each group's particles in turn, in the trees' order, and where each group begins.
    """
    labels = fof_labels(trees, linking_length)
    sizes = np.bincount(labels)
    kept = np.flatnonzero(sizes >= fewest)
    kept = kept[np.argsort(-sizes[kept], kind="stable")]
    members = np.flatnonzero((sizes >= fewest)[labels])
    ranks = np.empty(len(sizes), np.uint32)
    ranks[kept] = np.arange(len(kept))
    members = members[np.argsort(ranks[labels[members]], kind="stable")]
    return members, np.append(0, np.cumsum(sizes[kept]))


@kernel
def _link(trees: KdTrees, b: _F, parents: Array) -> None:
    """Fill `parents` with each particle's root, for the linking length `b`, whose square is `b2`.

    `mates` holds, for each particle, a bit for each one in its leaf that it is linked to within
    that leaf. `joined` marks the nodes whose particles are all one group.
    """
    ranges, bounds, flat = trees.ranges, trees.bounds, trees.points.reshape(-1)
    mates, joined = np.empty(len(parents), np.uint16), np.zeros(len(ranges), np.bool_)
    stack, shifts = np.empty(len(ranges) + 2, np.uint32), np.empty((search.MAX_IMAGES, 3), _F)
    b2 = b * b
    for i in range(len(ranges)):
        leaf = _U(len(ranges) - 1 - i)
        start, stop = _U(ranges[leaf, 0]), _U(ranges[leaf, 1])
        if stop - start > LEAF_SIZE:
            right = leaf + (left_leaves(stop - start) << _U(1))
            both = joined[leaf + _U(1)] and joined[right]
            joined[leaf] = both and _root(parents, start) == _root(parents, stop - _U(1))
            continue
        _link_within(flat, start, stop, b2, mates, parents)
        single = mates[start] == _low_bits(stop - start)
        middle, half = search.node_box(bounds, leaf)
        for image in range(search.list_images(trees.box_size, middle, half, b, shifts)):
            centre = search.shifted(middle, shifts, image)
            unshift = -shifts[image, 0], -shifts[image, 1], -shifts[image, 2]
            top = search.roots_near(trees, centre, half, b, stack)
            while top:
                top -= _U(1)
                node = _U(stack[top])
                first, last = _U(ranges[node, 0]), _U(ranges[node, 1])
                other, sides = search.node_box(bounds, node)
                if last <= start or search.box_distance2(other, sides, centre, half) > b2:
                    continue
                if single and joined[node] and _root(parents, first) == _root(parents, start):
                    continue
                if last - first > LEAF_SIZE:
                    stack[top] = node + (left_leaves(last - first) << _U(1))
                    stack[top + _U(1)] = node + _U(1)
                    top += _U(2)
                elif node != leaf or centre != middle:
                    near = near_box(flat, first, centre, half, b2) & _low_bits(last - first)
                    _link_across(flat, start, stop, first, near, unshift, b2, mates, parents)
        joined[leaf] = single or _one_group(parents, start, stop)
    for i in range(len(parents)):
        p = len(parents) - 1 - i
        parents[p] = parents[parents[p]]


@inlined
def _link_within(flat: Array, start: _U, stop: _U, b2: _F, mates: Array, parents: Array) -> None:
    """Find the groups within one leaf, by a flood fill over its bits."""
    all_bits = ungrouped = _low_bits(stop - start)
    while ungrouped:
        group = frontier = _U(1) << lowest_bit(ungrouped)
        while frontier and group != all_bits:
            at = (start + lowest_bit(frontier)) << _U(2)
            point = flat[at], flat[at + _U(1)], flat[at + _U(2)]
            more = near_box(flat, start, point, _ZERO_SIZE, b2) & all_bits & ~group
            group, frontier = group | more, (frontier & (frontier - _U(1))) | more
        ungrouped &= ~group
        members, last = group, start
        while members:
            p = start + lowest_bit(members)
            mates[p], members = group, members & (members - _U(1))
            parents[p] = p
            if members != group & (group - _U(1)):
                parents[last] = p
            last = p


@inlined
def _link_across(
    flat: Array,
    start: _U,
    stop: _U,
    first: _U,
    near: _U,
    shift: Vector3,
    b2: _F,
    mates: Array,
    parents: Array,
) -> None:
    """Link a leaf to the particles `near` it, as bits of another leaf that begins at `first`."""
    all_bits = _low_bits(stop - start)
    while near:
        other = first + lowest_bit(near)
        near &= near - _U(1)
        at = other << _U(2)
        point = flat[at] + shift[0], flat[at + _U(1)] + shift[1], flat[at + _U(2)] + shift[2]
        friends = near_box(flat, start, point, _ZERO_SIZE, b2) & all_bits
        while friends:
            particle = start + lowest_bit(friends)
            root, other_root = _root(parents, particle), _root(parents, other)
            parents[min(root, other_root)] = max(root, other_root)
            friends &= ~_U(mates[particle])
            if mates[particle] == all_bits:
                near &= ~_U(mates[other])


@inlined
def _one_group(parents: Array, start: _U, stop: _U) -> bool:
    root, p = _root(parents, start), start + _U(1)
    while p < stop and _root(parents, p) == root:
        p += _U(1)
    return bool(p == stop)


@inlined
def _root(parents: Array, p: _U) -> _U:
    while parents[p] != p:
        parents[p] = parents[parents[p]]
        p = _U(parents[p])
    return p


@inlined
def _low_bits(count: _U) -> _U:
    return (_U(1) << count) - _U(1)
