"""The random linear density field. Each mode is a hash of the seed and its own wave vector.

So a finer lattice adds modes and changes none, and the order of drawing doesn't matter.
"""

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import Threads, kernel

_U = np.uint64


def linear_field(
    size: int, amplitudes: Array, seed: int, shift: float, threads: Threads, *, fixed: bool
) -> Array:
    """Draw the density contrast's Fourier coefficients, laid out as a real FFT's of a cube.

    `amplitudes` has the rms of a coefficient at each squared length of the integer wave vector. The
    cube's first point lies `shift`, a fraction of the box, from the corner along each axis.
    """
    field = np.zeros((size, size, size // 2 + 1), np.complex64)
    threads.parallel_for(_draw, size, field, amplitudes, _U(seed), shift, fixed)
    return field


@kernel
def _splitmix64(state: np.uint64) -> np.uint64:
    """Hash 64 bits with SplitMix64 (Steele, Lea and Flood 2014)."""
    state = state + _U(0x9E3779B97F4A7C15)
    state = (state ^ (state >> _U(30))) * _U(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> _U(27))) * _U(0x94D049BB133111EB)
    return state ^ (state >> _U(31))


@kernel
def _draw(
    field: Array,
    amplitudes: Array,
    seed: np.uint64,
    shift: float,
    fixed: bool,
    start: int,
    stop: int,
) -> None:
    """Fill some planes. Nyquist modes stay 0, as their phases would depend on the lattice."""
    size, key = len(field), _splitmix64(seed)
    k_max = (size - 1) // 2
    for row in range(start, stop):
        x = row if row <= k_max else row - size
        if x < -k_max:
            continue
        for y in range(-k_max, k_max + 1):
            for z in range(k_max + 1):
                # Opposite modes of a real field are conjugates, and share one draw.
                code = (z << 40) + (y << 20) + x
                bits = _splitmix64(key ^ _splitmix64(_U(abs(code))))
                turns = np.sign(code) * float(bits >> _U(32)) / 2**32 + shift * (x + y + z)
                amplitude = amplitudes[x * x + y * y + z * z]
                if not fixed:
                    amplitude *= np.sqrt(-np.log((float(bits & _U(2**32 - 1)) + 0.5) / 2**32))
                angle = np.float32(2 * np.pi * (turns - np.floor(turns)))
                field[row, y, z] = complex(amplitude * np.cos(angle), amplitude * np.sin(angle))
