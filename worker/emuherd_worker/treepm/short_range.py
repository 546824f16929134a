"""The short-range force, a leaf of the forest at a time.

A leaf's particles fill one vector, and are pulled by each particle near them. A branch that looks
small from there pulls from its centre of mass, so a cluster costs little more than the field.
"""

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import Threads, inlined, kernel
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
from emuherd_worker.nbody.trees.simd import LANES, add_pulls, append_rows, near_box
from emuherd_worker.treepm.split import BALL, REACH

_U = np.uint64
_F = np.float32
#: A branch looks small if its half-diagonal is under this share of its distance, squared.
_OPENING = _F(0.6**2)
#: And under this many cells, squared, as the force fades over a few of them.
_WIDEST = _F(1.0)


def short_range(forest: Forest, softening: float, mass: float, threads: Threads) -> Array:
    """As (3, particles) in the forest's order. It falls as r inside the `softening`.

    Lengths are in cells. `mass` is a particle's, in cells' worth of the mean density.
    """
    force = np.empty((3, len(forest.order)), _F)
    law, scale = tuple(map(_F, (softening**2, REACH**2, *BALL))), _F(mass / (4 * np.pi))
    threads.share(lambda a, b: _leaves(forest, law, scale, force, a, b), len(forest.spans), 256)
    return force


@kernel
def _leaves(
    forest: Forest, law: tuple[_F, ...], scale: _F, force: Array, first: int, last: int
) -> None:
    points, spans = forest.points, forest.spans
    queue, leaves = np.empty((2, 2, len(spans) + 2), np.uint32)
    sources, shifts = np.empty(len(points), np.uint32), np.empty((MOST_IMAGES, 3), _F)
    flat, own, pulls = points.reshape(-1), np.zeros((3, LANES), _F), np.empty((3, LANES), _F)
    for leaf in range(_U(first), _U(last)):
        start, count = _U(spans[leaf, 0]), _U(spans[leaf, 1] - spans[leaf, 0])
        if count > LANES:
            continue
        pulls[:] = 0
        middle, half = box_of(forest.boxes, leaf)
        for image in range(images(forest.size, middle, half, _F(REACH), shifts)):
            for axis in range(3):
                for p in range(count):
                    own[axis, p] = points[start + p, axis] + shifts[image, axis]
            centre = moved(middle, shifts, image)
            far, near = _walk(forest, centre, half, queue, sources, leaves[0])
            found = _add_particles(spans, flat, centre, half, leaves, near, sources, far)
            add_pulls(pulls, own, flat, sources, found, law)
        for axis in range(3):
            for p in range(count):
                force[axis, start + p] = scale * pulls[axis, p]


@inlined
def _walk(
    forest: Forest, centre: Triple, half: Triple, queue: Array, sources: Array, leaves: Array
) -> tuple[_U, _U]:
    """Sort what is in reach into branches that look small, as rows, and the other leaves.

    It goes a level at a time, and first judges every node. Each is then written to all lists and
    kept in one. So the processor has no branch to guess, and nothing waits for a judgement.
    """
    spans, boxes, count = forest.spans, forest.boxes, _U(len(forest.order))
    nodes, verdicts = queue[0], queue[1]
    done, far, near = _U(0), _U(0), _U(0)
    queued = roots_near(forest, centre, half, _F(REACH), nodes)
    while done < queued:
        level = range(done, queued)
        for place in level:
            node = _U(nodes[place])
            middle, sides = box_of(boxes, node)
            distance = gap(middle, sides, centre, half)
            large = _U(boxes[node, 6] > min(_OPENING * distance, _WIDEST))
            first = first_leaves(_U(spans[node, 1] - spans[node, 0]))
            kind = _U(distance < _F(REACH**2)) << (large << _U(first > 0))
            verdicts[place] = kind + (first << _U(3))
        done = queued
        for place in level:
            node, verdict = _U(nodes[place]), _U(verdicts[place])
            sources[far], leaves[near] = count + node, node
            nodes[queued], nodes[queued + _U(1)] = node + _U(1), node + (verdict >> _U(3) << _U(1))
            far += verdict & _U(1)
            near += verdict >> _U(1) & _U(1)
            queued += verdict >> _U(1) & _U(2)
    return far, near


@inlined
def _add_particles(
    spans: Array,
    flat: Array,
    centre: Triple,
    half: Triple,
    leaves: Array,
    count: _U,
    sources: Array,
    found: _U,
) -> _U:
    """Of those leaves, the particles in reach."""
    starts, sets = leaves[0], leaves[1]
    for place in range(count):
        start, stop = _U(spans[starts[place], 0]), _U(spans[starts[place], 1])
        bits = near_box(flat, start, centre, half, _F(REACH**2))
        starts[place], sets[place] = start, bits & (_U(1) << (stop - start)) - _U(1)
    for place in range(count):
        found = append_rows(sources, found, starts[place], sets[place])
    return found
