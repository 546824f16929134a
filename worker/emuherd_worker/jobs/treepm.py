"""Run one realisation of a point's TreePM simulation, after its coarser twin if it has one."""

from functools import partial

import numpy as np

from emuherd.arrays import Array, Arrays, Values, within
from emuherd.jobs.simulations.catalogue import binned_statistics, count_halos
from emuherd.jobs.simulations.hosts import listed_hosts
from emuherd.jobs.simulations.treepm import TreePmJob
from emuherd_worker.jobs import Inputs, SimulationContext
from emuherd_worker.nbody.devices.opening import open_device
from emuherd_worker.nbody.initial_conditions.task_phases import phases_for
from emuherd_worker.treepm.simulation import TreePm, TreePmState


def run(job: TreePmJob, point: Values, inputs: Inputs, context: SimulationContext) -> Arrays:
    """Simulate one realisation, and return its spectra, its halo counts and its catalogue.

    A checkpoint holds the state of the run under way as "run/...", and what a finished twin gave as
    "done/...". Stored checkpoints have those keys, so they must not change.
    """
    linear = inputs["wide_pk_cb"]
    outputs = {output.name: output for output in job.outputs({"wide_pk_cb": linear.output})}
    sizes, z = (axis.values for axis in outputs["fof_counts"].axes)
    phases = phases_for(job, point, context.realisation)
    runs = ({"twin_": job.twin_resolution} if job.twin_resolution else {}) | {"": job}
    shares = np.array([resolution.cpu_seconds for resolution in runs.values()])
    shares /= shares.sum()

    saved = context.checkpoint.load() or {}
    done, resumed = within(saved, "done/"), within(saved, "run/")
    with open_device(context.device, context.threads) as device:
        for i, (prefix, resolution) in enumerate(runs.items()):
            if f"{prefix}sums" in done:
                continue
            with_hosts = job.host_halos and not prefix
            simulation = TreePm(point, resolution, z, device, job, job, with_hosts=with_hosts)
            if resumed:
                state, resumed = TreePmState(**simulation.from_checkpoint(resumed)), {}
            else:
                state = simulation.begin(linear.output.axes[0].values, linear.values[:, 0], phases)
            for fraction in simulation.evolve(state):
                if fraction < 1:
                    context.checkpoint.offer(partial(_checkpoint, simulation, state, done))
                context.report(min(shares[:i].sum() + shares[i] * fraction, 1))
            halos = dict(zip(job.columns, state.halos.T, strict=True))
            counts = count_halos(halos, resolution.particle_mass(point), sizes, z)
            done |= _prefixed(prefix, {"sums": state.measured, **counts})

    spectra = simulation.spectra(done.pop("sums"), state)
    if job.twin_resolution:
        done["twin_pk_cb"] = simulation.spectra(done.pop("twin_sums"), state).power
    largest = np.argsort(-state.halos[:, list(job.columns).index("particles")], kind="stable")
    rows = state.halos[np.sort(largest[: outputs["halos"].shape[0]])]
    if job.halo_statistics:
        listed = dict(zip(job.columns, rows.T, strict=True))
        done |= binned_statistics(listed, job.particle_mass(point), sizes, z)
    if job.host_halos:
        done |= listed_hosts(
            simulation.host_halos, outputs["host_halos"].shape[0], job.particle_mass(point)
        )
    return done | {
        "treepm_pk_cb": spectra.power,
        "treepm_linear_pk": spectra.linear,
        "treepm_k": spectra.k,
        "treepm_modes": spectra.modes,
        "halos": rows,
    }


def _checkpoint(simulation: TreePm, state: TreePmState, done: Arrays) -> Arrays:
    return _prefixed("done/", done) | _prefixed("run/", simulation.to_checkpoint(state))


def _prefixed(prefix: str, arrays: Arrays) -> dict[str, Array]:
    return {prefix + name: array for name, array in arrays.items()}
