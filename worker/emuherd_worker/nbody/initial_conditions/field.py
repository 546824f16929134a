"""The random linear density field. Each mode is a hash of the seed and its own wave vector.

So a finer lattice adds modes and changes none, and the order of drawing doesn't matter.
"""

import math

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import formula, kernel

_U = np.uint64
#: In place of a second axis, it asks `derivative` for a gradient.
NO_AXIS = -1


@formula
def wavenumber(index: int, size: int) -> int:
    """The wavenumber at an index of an FFT's axis, in fundamentals."""
    return index - size * (2 * index > size)


@formula
def splitmix64(state: np.uint64) -> np.uint64:
    """Hash 64 bits with SplitMix64 (Steele, Lea and Flood 2014)."""
    state = state + _U(0x9E3779B97F4A7C15)
    state = (state ^ (state >> _U(30))) * _U(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> _U(27))) * _U(0x94D049BB133111EB)
    return state ^ (state >> _U(31))


@formula
def random_mode(
    x: int, y: int, z: int, key: np.uint64, amplitude: float, shift: float, fixed: bool
) -> complex:
    """The Fourier coefficient at an integer wave vector, whose rms is `amplitude`.

    `key` is the seed's hash. The cube's first point lies `shift`, a fraction of the box, from the
    corner along each axis.
    """
    # Opposite modes of a real field are conjugates, and share one draw.
    code = (z << 40) + (y << 20) + x
    bits = splitmix64(key ^ splitmix64(_U(abs(code))))
    sign = 1 if code > 0 else -1 if code < 0 else 0
    turns = sign * float(bits >> _U(32)) / 2**32 + shift * (x + y + z)
    if not fixed:
        amplitude *= math.sqrt(-math.log((float(bits & _U(2**32 - 1)) + 0.5) / 2**32))
    angle = np.float32(2 * np.pi * (turns - math.floor(turns)))
    return complex(amplitude * math.cos(angle), amplitude * math.sin(angle))


@formula
def derivative(x: int, y: int, z: int, size: int, i: int, j: int) -> float:
    """Return k_i k_j / k^2 at these indices, or k_i / k^2 in lattice spacings for `NO_AXIS`.

    It is 0 for the mean and on the Nyquist planes.
    """
    k = float(wavenumber(x, size)), float(wavenumber(y, size)), float(z)
    squared = k[0] ** 2 + k[1] ** 2 + k[2] ** 2
    if squared == 0 or size == 2 * x or size == 2 * y or size == 2 * z:
        return 0.0
    return k[i] * (size / (2 * np.pi) if j == NO_AXIS else k[j]) / squared


@kernel
def draw(
    field: Array,
    amplitudes: Array,
    seed: np.uint64,
    shift: float,
    fixed: bool,
    start: int,
    stop: int,
) -> None:
    """Fill some planes. `amplitudes` has the rms at each squared length of the wave vector.

    Nyquist modes stay 0, as their phases would depend on the lattice.
    """
    size, key = len(field), splitmix64(seed)
    k_max = (size - 1) // 2
    for row in range(start, stop):
        x = wavenumber(row, size)
        if x > k_max:
            continue
        for y in range(-k_max, k_max + 1):
            for z in range(k_max + 1):
                amplitude = amplitudes[x * x + y * y + z * z]
                field[row, y, z] = random_mode(x, y, z, key, amplitude, shift, fixed)


@kernel
def differentiate(
    field: Array, factor: complex, i: int, j: int, out: Array, start: int, stop: int
) -> None:
    """Multiply some planes of the field by `factor` and by their `derivative`."""
    for x in range(start, stop):
        for y in range(len(field)):
            for z in range(field.shape[2]):
                out[x, y, z] = field[x, y, z] * factor * derivative(x, y, z, len(field), i, j)
