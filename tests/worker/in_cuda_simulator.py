"""Run each kernel once in Numba's CUDA simulator, and compare with the processor's loops."""

import numpy as np

from emuherd.jobs.simulations.pm import PmResolution
from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.devices.cpu import Cpu
from emuherd_worker.nbody.greens_function import greens_function
from emuherd_worker.nbody.initial_conditions.particles import Phases
from emuherd_worker.nbody.power import ShellSums
from emuherd_worker.nbody.simulation import Simulation
from emuherd_worker.nbody.steps import KickDrift
from emuherd_worker.treepm.solver import tree_solver
from tests.ewald import lumpy
from tests.gpus import imitated_gpu

COSMO = {"omega_m": 0.13, "omega_nu": 0, "h": 0.7, "w0": -1, "wa": 0}
K = np.geomspace(1e-3, 10, 50)


def outputs(device):
    resolution = PmResolution(particles=8, mesh=16, box=100, steps=1)
    run = Simulation(COSMO, resolution, np.zeros(1), device)
    state = run.begin(K, 100 / K, Phases(2**63 + 5, fixed=False))
    found = run.to_checkpoint(state)

    position, solver, mesh = (
        device.to_device(lumpy(70, 0.5) / 3),
        tree_solver(device),
        device.mesh(16),
    )
    trees = solver.build(position, 16)
    force = device.to_host(solver.force(trees, 0.2, 1))
    found["force"] = force[:, np.argsort(device.to_host(trees.order))]
    velocity = device.xp.zeros_like(position)
    for number, green in enumerate([greens_function(16, 8, 1), solver.long_range(16, 0.5)]):
        mesh.solve(position, green, shells := ShellSums(16, 4))
        mesh.advance(position, velocity, KickDrift(0.5, 0.1, 0.2))
        found[f"power {number}"] = shells.totals()
    device.drift(position, velocity, 0.1, 16)
    return found | {"moved": device.to_host(position), "kicked": device.to_host(velocity)}


if __name__ == "__main__":
    with imitated_gpu(simulator=True) as gpu:
        simulated = outputs(gpu)
    for name, expected in outputs(Cpu(Threads(1))).items():
        error = (0.01 if name == "force" else 1e-4) * np.abs(expected).max()
        np.testing.assert_allclose(simulated[name], expected, rtol=0, atol=error, err_msg=name)
