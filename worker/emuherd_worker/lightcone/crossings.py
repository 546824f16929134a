"""Find where particles cross the light cone during one drift, and add them to a shell's pixels.

A pixel holds one integer: the number of its particles above `COUNT_SHIFT` bits, plus the sum of
their radial velocities. So a particle costs one addition, and the order of those changes no bit.
"""

import math
from typing import NamedTuple

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import Threads, floor, formula, kernel

COUNT_SHIFT = 40
#: Velocities are summed in units of this many km/s.
VELOCITY_UNIT = 1 / 16

_F = np.float32
#: So many neighbours on the initial lattice are tested together for whether a shell is near.
_CHUNK = 32
_Vector = tuple[_F, _F, _F]


class Drift(NamedTuple):
    """A drift, and the shell that is wanted of it. Lengths are in cells, and all is float32.

    Attributes
    ----------
    length
        The growth factor's rise. Times a velocity, it is how far a particle has just moved.
    cone, shrinking
        The cone's radius at the drift's end, and by how much it was larger at the start.
    near, far
        The shell's radii.
    speed
        A unit of the particles' velocities, in `VELOCITY_UNIT`.
    """

    length: _F
    cone: _F
    shrinking: _F
    near: _F
    far: _F
    speed: _F
    nside: _F


@formula
def crossing(x: _Vector, v: _Vector, drift: Drift) -> tuple[np.int32, np.int32]:
    """Return a particle's pixel and its radial velocity, or the pixel -1 if it misses the shell.

    `x` is its place at the drift's end, as seen from the observer.
    """
    radius = _root(x[0] * x[0] + x[1] * x[1] + x[2] * x[2]) + _F(1e-9)
    radial = (x[0] * v[0] + x[1] * v[1] + x[2] * v[2]) / radius
    earlier = (radius - drift.cone) / (drift.shrinking + drift.length * radial)
    distance, back = drift.cone + earlier * drift.shrinking, earlier * drift.length
    pixel = ring_pixel(x[0] - back * v[0], x[1] - back * v[1], x[2] - back * v[2], drift.nside)
    inside = (distance >= drift.near) & (distance < drift.far)
    return pixel if inside else np.int32(-1), np.int32(floor(radial * drift.speed + _F(0.5)))


@formula
def ring_pixel(x: _F, y: _F, z: _F, nside: _F) -> np.int32:
    """The HEALPix pixel of a direction (Gorski et al. 2005, section 4), without a branch."""
    planar = x * x + y * y
    radius = _root(planar + z * z) + _F(1e-9)
    height, quadrants = z / radius, _quadrants(x, y)
    polar = abs(height) > _F(2 / 3)
    # Pixels' edges are two families of lines. A pixel lies after so many of each.
    from_pole = nside * _root(_F(3) * planar / (radius * (radius + abs(z))))
    along, middle = quadrants - floor(quadrants), nside * (_F(0.5) + quadrants)
    rising = floor(along * from_pole if polar else middle - _F(0.75) * nside * height)
    falling = floor((_F(1) - along) * from_pole if polar else middle + _F(0.75) * nside * height)

    ring = rising + falling + _F(1) if polar else nside + _F(1) + rising - falling
    shifted = _F(1) - (ring - _F(2) * floor(ring * _F(0.5)))
    in_belt = floor((rising + falling - nside + shifted + _F(1)) * _F(0.5))
    length = _F(4) * (ring if polar else nside)
    place = floor(quadrants * ring) if polar else in_belt
    place = place - length if place >= length else place

    n, i = np.int32(nside), np.int32(ring)
    cap = 2 * i * (i - 1) if z > _F(0) else 12 * n * n - 2 * i * (i + 1)
    return np.int32((cap if polar else 2 * n * (n - 1) + 4 * n * (i - 1)) + np.int32(place))


@formula
def turned(rotation: Array, x: _F, y: _F, z: _F) -> _Vector:
    return (
        rotation[0, 0] * x + rotation[0, 1] * y + rotation[0, 2] * z,
        rotation[1, 0] * x + rotation[1, 1] * y + rotation[1, 2] * z,
        rotation[2, 0] * x + rotation[2, 1] * y + rotation[2, 2] * z,
    )


@formula
def _root(x: _F) -> _F:
    return _F(math.sqrt(x))


@formula
def _quadrants(x: _F, y: _F) -> _F:
    """The azimuth in right angles, from 0 to just below 4. A library's arctangent has no vectors.

    Taylor's series serves, once the angle is within 22.5 degrees of an axis or a diagonal.
    """
    small, large = min(abs(x), abs(y)), max(abs(x), abs(y)) + _F(1e-9)
    diagonal = small > _F(math.sqrt(2) - 1) * large
    t = (small - large if diagonal else small) / (small + large if diagonal else large)
    s = t * t
    tail = _F(1 / 9) - s * (_F(1 / 11) - s * (_F(1 / 13) - s * _F(1 / 15)))
    angle = t * (_F(1) - s * (_F(1 / 3) - s * (_F(1 / 5) - s * (_F(1 / 7) - s * tail))))
    angle = angle * _F(2 / math.pi) + (_F(0.5) if diagonal else _F(0))
    angle = _F(1) - angle if abs(y) > abs(x) else angle
    angle = _F(2) - angle if x < _F(0) else angle
    return min(_F(4) - angle if y < _F(0) else angle, _F(3.9999998))


def add_crossings(
    position: Array,
    velocity: Array,
    size: int,
    rotation: Array,
    corners: Array,
    drift: Drift,
    pixels: Array,
    threads: Threads,
) -> None:
    """Add all copies of a box of `size` cells to `pixels`. `corners` has their origins in cells.

    Each thread has its own range of pixels, which is a band of the sky.
    """
    arguments = position, velocity, _F(size), rotation, np.ascontiguousarray(corners.T), drift
    threads.parallel_for(_add_to_band, len(pixels), *arguments, pixels)


@kernel
def _add_to_band(
    position: Array,
    velocity: Array,
    size: _F,
    rotation: Array,
    corners: Array,
    drift: Drift,
    pixels: Array,
    start: int,
    stop: int,
) -> None:
    # Pixels have equal areas, so their index gives the sine of their latitude to within two rings.
    slack = 2 / drift.nside
    north, south = _F(1 - 2 * start / len(pixels) + slack), _F(1 - 2 * stop / len(pixels) - slack)
    chunk, found = np.empty((6, _CHUNK), _F), np.empty((2, _CHUNK), np.int32)
    is_near = np.empty(corners.shape[1], np.bool_)
    for first in range(0, position.shape[1], _CHUNK):
        count = min(_CHUNK, position.shape[1] - first)
        x, y, z, extent = _gather(position, velocity, first, count, size, rotation, drift, chunk)
        for copy in range(len(is_near)):
            cx, cy, cz = x + corners[0, copy], y + corners[1, copy], z + corners[2, copy]
            radius = _root(cx * cx + cy * cy + cz * cz)
            is_near[copy] = (
                (radius + extent >= drift.near)
                & (radius - extent <= drift.far)
                & (cz - _F(2) * extent <= north * radius)
                & (cz + _F(2) * extent >= south * radius)
            )
        for copy in range(len(is_near)):
            if is_near[copy]:
                _cross(chunk, (corners[0, copy], corners[1, copy], corners[2, copy]), drift, found)
                for p in range(count):
                    if start <= found[0, p] < stop:
                        pixels[np.uint64(found[0, p])] += (1 << COUNT_SHIFT) + found[1, p]


@formula
def _gather(
    position: Array,
    velocity: Array,
    first: int,
    count: int,
    size: _F,
    rotation: Array,
    drift: Drift,
    chunk: Array,
) -> tuple[_F, _F, _F, _F]:
    """Turn some particles to the sky's axes. Returns a sphere that held them all through the drift.

    Each is taken in its image nearest to the middle one, so they may reach out of the box.
    """
    middle, squared, speed = first + count // 2, _F(0), _F(0)
    mx, my, mz = position[0, middle], position[1, middle], position[2, middle]
    for p in range(count):
        i = np.uint64(first + p)
        dx = _nearest_image(position[0, i] - mx, size)
        dy = _nearest_image(position[1, i] - my, size)
        dz = _nearest_image(position[2, i] - mz, size)
        vx, vy, vz = velocity[0, i], velocity[1, i], velocity[2, i]
        chunk[0, p], chunk[1, p], chunk[2, p] = turned(rotation, mx + dx, my + dy, mz + dz)
        chunk[3, p], chunk[4, p], chunk[5, p] = turned(rotation, vx, vy, vz)
        squared = max(squared, dx * dx + dy * dy + dz * dz)
        speed = max(speed, vx * vx + vy * vy + vz * vz)
    x, y, z = turned(rotation, mx, my, mz)
    return x, y, z, _root(squared) + drift.length * _root(speed)


@formula
def _nearest_image(offset: _F, size: _F) -> _F:
    return offset - size * floor(offset / size + _F(0.5))


@formula
def _cross(chunk: Array, corner: _Vector, drift: Drift, found: Array) -> None:
    for p in range(_CHUNK):
        x = chunk[0, p] + corner[0], chunk[1, p] + corner[1], chunk[2, p] + corner[2]
        found[0, p], found[1, p] = crossing(x, (chunk[3, p], chunk[4, p], chunk[5, p]), drift)
