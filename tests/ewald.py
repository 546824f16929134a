"""Periodic gravity by direct summation with Ewald's method, and ours beside it."""

from itertools import product

import numpy as np
from scipy.special import erfc

from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.devices.cpu import Cpu
from emuherd_worker.nbody.steps import KickDrift
from emuherd_worker.treepm.solver import tree_solver

SIZE = 48
_WAVES = np.array(
    [n for n in product(range(-7, 8), repeat=3) if 0 < np.dot(n, n) <= 49 and n > (0,) * 3]
)


def lumpy(count, share, seed=0):
    """That share lies in cusped lumps, one of them across the corner of a box of SIZE."""
    rng = np.random.default_rng(seed)
    position, inside = rng.random((3, count)) * SIZE, int(share * count)
    centres = np.append(np.zeros((3, 1)), rng.random((3, 4)) * SIZE, axis=1)
    offsets = rng.standard_normal((3, inside)) * rng.random(inside) ** 2
    position[:, :inside] = centres[:, rng.integers(5, size=inside)] + offsets
    return np.float32(position % SIZE) % SIZE


def ewald_force(position, chosen, size, softening):
    """At the chosen particles, with div force = -contrast. Sources are uniform balls."""
    position, alpha = position.T.astype(float), 7 / size
    k = 2 * np.pi / size * _WAVES
    structure = sum(
        np.exp(1j * k @ part.T).sum(axis=1)
        for part in np.array_split(position, 1 + len(position) // 4000)
    )
    weights = (
        8 * np.pi / size**3 * np.exp(-(k**2).sum(axis=1) / (4 * alpha**2)) / (k**2).sum(axis=1)
    )
    force = ((np.exp(-1j * position[chosen] @ k.T) * structure).imag * weights) @ k
    for row, place in enumerate(position[chosen]):
        apart = (position - place + size / 2) % size - size / 2
        r = np.linalg.norm(apart, axis=1)
        apart, r = apart[r > 0], r[r > 0]
        screened = erfc(alpha * r) + 2 / np.sqrt(np.pi) * alpha * r * np.exp(-((alpha * r) ** 2))
        force[row] += ((screened - 1) / r**3 + np.maximum(r, softening) ** -3) @ apart
    return force.T * size**3 / len(position) / (4 * np.pi)


def force_errors(position, size, softening, samples, device=None):
    """Each over its particle's own force. Positions are (3, particles), in cells of the mesh."""
    device = device or Cpu(Threads(1))
    solver, mesh, position = (
        tree_solver(device),
        device.mesh(size),
        device.to_device(position.copy()),
    )
    trees = solver.build(position, size)
    solver.reorder(trees, position)
    force = solver.force(trees, softening, size**3 / position.shape[1])
    mesh.solve(position, solver.long_range(size, 1))
    mesh.advance(position, force, KickDrift(1, 1, 0))
    position, force = device.to_host(position), device.to_host(force)
    chosen = np.random.default_rng(0).choice(position.shape[1], samples, replace=False)
    truth = ewald_force(position, chosen, size, softening)
    return np.linalg.norm(force[:, chosen] - truth, axis=0) / np.linalg.norm(truth, axis=0)
