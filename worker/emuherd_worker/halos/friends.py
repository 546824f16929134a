"""Friends-of-friends: join every two particles that are within a linking length.

Leaves are taken from the last to the first, and each looks only at later ones. A branch behind it
that has become one group is marked, and is passed over whole. So a dense core costs no more than
its outskirts.
"""

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import inlined, kernel
from emuherd_worker.nbody.trees.forest import Forest, first_leaves
from emuherd_worker.nbody.trees.search import (
    MOST_IMAGES,
    Triple,
    box_of,
    gap,
    images,
    moved,
    roots_near,
)
from emuherd_worker.nbody.trees.simd import LANES, lowest_bit, near_box

_U = np.uint64
_F = np.float32
_POINT = (_F(0), _F(0), _F(0))


def link(forest: Forest, linking_length: float) -> Array:
    """Each particle's group, as its last member in the forest. The length is in mean spacings."""
    groups = np.empty(len(forest.order), np.uint32)
    _link(forest, _F(linking_length * forest.spacing), groups)
    return groups


@kernel
def _link(forest: Forest, length: _F, parents: Array) -> None:
    spans, boxes, flat = forest.spans, forest.boxes, forest.points.reshape(-1)
    #: For each particle, the bits of those that it is joined to within its own leaf.
    kin, whole = np.empty(len(parents), np.uint16), np.zeros(len(spans), np.bool_)
    stack, shifts = np.empty(len(spans) + 2, np.uint32), np.empty((MOST_IMAGES, 3), _F)
    squared = length * length
    for back in range(len(spans)):
        leaf = _U(len(spans) - 1 - back)
        start, stop = _U(spans[leaf, 0]), _U(spans[leaf, 1])
        if stop - start > LANES:
            second = leaf + (first_leaves(stop - start) << _U(1))
            both = whole[leaf + _U(1)] and whole[second]
            whole[leaf] = both and _root(parents, start) == _root(parents, stop - _U(1))
            continue
        _link_within(flat, start, stop, squared, kin, parents)
        one = kin[start] == _all(stop - start)
        middle, half = box_of(boxes, leaf)
        for image in range(images(forest.size, middle, half, length, shifts)):
            centre = moved(middle, shifts, image)
            back_again = -shifts[image, 0], -shifts[image, 1], -shifts[image, 2]
            left = roots_near(forest, centre, half, length, stack)
            while left:
                left -= _U(1)
                node = _U(stack[left])
                first, last = _U(spans[node, 0]), _U(spans[node, 1])
                other, sides = box_of(boxes, node)
                if last <= start or gap(other, sides, centre, half) > squared:
                    continue
                if one and whole[node] and _root(parents, first) == _root(parents, start):
                    continue
                if last - first > LANES:
                    stack[left] = node + (first_leaves(last - first) << _U(1))
                    stack[left + _U(1)] = node + _U(1)
                    left += _U(2)
                elif node != leaf or centre != middle:
                    near = near_box(flat, first, centre, half, squared) & _all(last - first)
                    _link_across(flat, start, stop, first, near, back_again, squared, kin, parents)
        whole[leaf] = one or _one_group(parents, start, stop)
    for back in range(len(parents)):
        p = len(parents) - 1 - back
        parents[p] = parents[parents[p]]


@inlined
def _link_within(flat: Array, start: _U, stop: _U, squared: _F, kin: Array, parents: Array) -> None:
    everyone = left = _all(stop - start)
    while left:
        found = fresh = _U(1) << lowest_bit(left)
        while fresh and found != everyone:
            at = (start + lowest_bit(fresh)) << _U(2)
            place = flat[at], flat[at + _U(1)], flat[at + _U(2)]
            more = near_box(flat, start, place, _POINT, squared) & everyone & ~found
            found, fresh = found | more, (fresh & (fresh - _U(1))) | more
        left &= ~found
        members, last = found, start
        while members:
            p = start + lowest_bit(members)
            kin[p], members = found, members & (members - _U(1))
            parents[p] = p
            if members != found & (found - _U(1)):
                parents[last] = p
            last = p


@inlined
def _link_across(
    flat: Array,
    start: _U,
    stop: _U,
    first: _U,
    near: _U,
    shift: Triple,
    squared: _F,
    kin: Array,
    parents: Array,
) -> None:
    """Between a leaf and the particles `near` it of the leaf that begins at `first`."""
    everyone = _all(stop - start)
    while near:
        other = first + lowest_bit(near)
        near &= near - _U(1)
        at = other << _U(2)
        place = flat[at] + shift[0], flat[at + _U(1)] + shift[1], flat[at + _U(2)] + shift[2]
        friends = near_box(flat, start, place, _POINT, squared) & everyone
        while friends:
            own = start + lowest_bit(friends)
            one, two = _root(parents, own), _root(parents, other)
            parents[min(one, two)] = max(one, two)
            friends &= ~_U(kin[own])
            if kin[own] == everyone:
                near &= ~_U(kin[other])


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
def _all(count: _U) -> _U:
    return (_U(1) << count) - _U(1)
