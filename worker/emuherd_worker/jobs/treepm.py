"""Run one realisation of a point's high-resolution simulation, after any twin."""

from collections.abc import Mapping

import numpy as np

from emuherd.arrays import Array, Arrays, within
from emuherd.jobs.simulations.catalogue import COLUMNS, count_halos
from emuherd.jobs.simulations.treepm import TreePmJob
from emuherd_worker.halos.catalogue import as_table
from emuherd_worker.jobs import Input, SimulationContext
from emuherd_worker.jobs.phases import phases_for
from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.treepm.simulation import TreePm, TreeState


def run(
    job: TreePmJob,
    point: Mapping[str, float],
    inputs: Mapping[str, Input],
    bench: SimulationContext,
) -> Arrays:
    linear = inputs["wide_pk_cb"]
    outputs = {each.name: each for each in job.outputs({"wide_pk_cb": linear.output})}
    sizes, z = (axis.values for axis in outputs["fof_counts"].axes)
    phases = phases_for(job, point, bench.realisation)
    runs = ({"twin_": job.coarser} if job.coarser else {}) | {"": job}
    shares = np.array([each.effort for each in runs.values()])
    shares /= shares.sum()

    kept = bench.checkpoint.load() or {}
    done, resumed = within(kept, "done/"), within(kept, "run/")
    with Threads(bench.threads) as threads:
        for place, (prefix, resolution) in enumerate(runs.items()):
            if f"{prefix}sums" in done:
                continue
            simulation = TreePm(point, resolution, z, threads, job, measured_as=job)
            if resumed:
                state, resumed = TreeState(**resumed), {}
            else:
                state = simulation.begin(linear.output.axes[0].values, linear.values[:, 0], phases)
            for fraction in simulation.evolve(state):
                if fraction < 1:
                    whole = {"done": done, "run": vars(state)}
                    bench.checkpoint.offer(
                        {f"{a}/{b}": whole[a][b] for a in whole for b in whole[a]}
                    )
                bench.report(min(shares[:place].sum() + shares[place] * fraction, 1))
            halos = dict(zip(COLUMNS, state.halos.T, strict=True))
            counts = count_halos(halos, resolution.particle_mass(point), sizes, z)
            done |= {
                prefix + name: each for name, each in {"sums": state.measured, **counts}.items()
            }

    spectra = simulation.spectra(done.pop("sums"), state)
    if job.coarser:
        done["twin_pk_cb"] = simulation.spectra(done.pop("twin_sums"), state).power
    return done | {
        "treepm_pk_cb": spectra.power,
        "treepm_linear_pk": spectra.linear,
        "treepm_k": spectra.k,
        "treepm_modes": spectra.modes,
        "halos": _heaviest(state.halos, outputs["halos"].shape[0]),
    }


def _heaviest(halos: Array, most: int) -> Array:
    order = np.argsort(-as_table(halos)["particles"], kind="stable")
    return halos[np.sort(order[:most])]
