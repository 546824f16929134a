"""Each group's centre, and the sphere around it that has a given mean density."""

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import Threads, kernel
from emuherd_worker.nbody.trees.forest import Forest
from emuherd_worker.nbody.trees.search import MOST_IMAGES, images, moved, roots_near

_F = np.float32
#: The deepest potential is sought at so many of a group's particles, from so many.
_TRIED, _PULLING = 96, 768
#: From there a sphere shrinks onto its centre of mass, until it holds fewer than this.
_CORE = 24
_SHRINKING = 0.8


def spheres(
    forest: Forest, members: Array, starts: Array, density: float, threads: Threads
) -> Array:
    """Rows of the centre, the sphere's particles, and the share of its radius that holds half.

    Group g has `members[starts[g]:starts[g + 1]]`. `density` is in particles a unit of volume.
    """
    found = np.zeros((len(starts) - 1, 5))
    threads.share(lambda a, b: _each(forest, members, starts, density, found, a, b), len(found), 8)
    return found


@kernel
def _each(
    forest: Forest,
    members: Array,
    starts: Array,
    density: float,
    found: Array,
    first: int,
    last: int,
) -> None:
    for group in range(first, last):
        own = members[starts[group] : starts[group + 1]]
        reach = (len(own) / (4 / 3 * np.pi * density)) ** (1 / 3)
        found[group, :3] = centre = _centre(forest.points, own, forest.size, reach)
        while True:
            reach = min(1.25 * reach, forest.size / 2)
            squares = np.sort(_squared_distances(forest, centre, reach))
            if len(squares) < 4 / 3 * np.pi * density * reach**3 or reach == forest.size / 2:
                break
        inside = len(squares)
        while inside and inside < 4 / 3 * np.pi * density * squares[inside - 1] ** 1.5:
            inside -= 1
        if inside:
            radius = (inside / (4 / 3 * np.pi * density)) ** (1 / 3)
            found[group, 3], found[group, 4] = inside, np.sqrt(squares[inside // 2]) / radius


@kernel
def _centre(points: Array, own: Array, size: float, radius: float) -> Array:
    """The potential finds the main one of bridged lumps, and the shrinking sphere its peak."""
    origin = points[own[0], :3].astype(np.float64)
    places = np.empty((3, len(own)))
    for axis in range(3):
        for p in range(len(own)):
            apart = points[own[p], axis] - origin[axis]
            places[axis, p] = apart - size * np.rint(apart / size)
    pulling = places[:, :: -(-len(own) // _PULLING)].astype(_F)
    centre, deepest, blur = places[:, 0].copy(), 0.0, _F((radius / 8) ** 2)
    for p in range(0, len(own), -(-len(own) // _TRIED)):
        x, y, z = _F(places[0, p]), _F(places[1, p]), _F(places[2, p])
        squares = (pulling[0] - x) ** 2 + (pulling[1] - y) ** 2 + (pulling[2] - z) ** 2 + blur
        depth = (_F(1) / np.sqrt(squares)).sum()
        if depth > deepest:
            deepest, centre = depth, places[:, p].copy()
    left, radius = len(own), radius / 2
    for _ in range(40):
        kept = 0
        for p in range(left):
            x, y, z = places[0, p], places[1, p], places[2, p]
            places[0, kept], places[1, kept], places[2, kept] = x, y, z
            kept += (x - centre[0]) ** 2 + (y - centre[1]) ** 2 + (z - centre[2]) ** 2 < radius**2
        if kept < _CORE:
            break
        for axis in range(3):
            centre[axis] = places[axis, :kept].mean()
        left, radius = kept, _SHRINKING * radius
    return (origin + centre) % size


@kernel
def _squared_distances(forest: Forest, centre: Array, reach: float) -> Array:
    """Of all the particles within reach, whichever group they are in."""
    points, spans, found = forest.points, forest.spans, [0.0][:0]
    shifts = np.empty((MOST_IMAGES, 3), _F)
    roots = np.empty((int(2 * reach * forest.side / forest.size) + 3) ** 3, np.uint32)
    middle, nothing = (_F(centre[0]), _F(centre[1]), _F(centre[2])), (_F(0), _F(0), _F(0))
    for image in range(images(forest.size, middle, nothing, _F(reach), shifts)):
        x, y, z = place = moved(middle, shifts, image)
        for root in roots[: roots_near(forest, place, nothing, _F(reach), roots)]:
            for p in range(spans[root, 0], spans[root, 1]):
                square = (points[p, 0] - x) ** 2 + (points[p, 1] - y) ** 2 + (points[p, 2] - z) ** 2
                if square < reach * reach:
                    found.append(float(square))
    return np.array(found)
