"""A point's mass functions, from its CAMB result and its boxes' halo counts."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from scipy.interpolate import RectBivariateSpline

from emuherd.arrays import Array, Arrays
from emuherd.jobs.simulations.boxes import boxes_among
from emuherd.jobs.simulations.halos import HalosJob
from emuherd.jobs.simulations.treepm import HaloFinding, TreePmJob
from emuherd.physics import mass_functions
from emuherd.physics.background import cold_fraction, omega_cb
from emuherd_worker.halos.abundance import HaloCounts, binned, smooth
from emuherd_worker.jobs import Input

#: A halo of N particles is too heavy by this share over sqrt(N), as `benchmarks/treepm.py twins`
#: measures between our own runs: links overreach a group's edge, and softening swells a sphere.
_EXCESS = {"fof": 0.8, "so": -0.7}


def run(job: HalosJob, point: Mapping[str, float], inputs: Mapping[str, Input]) -> Arrays:
    described = {name: each.output for name, each in inputs.items()}
    mass, z = (axis.values for axis in job.outputs(described)[0].axes)
    boxes, found = boxes_among(described, "fof_counts"), {}
    for name in ("fof", "so"):
        counts = [_counts(name, box, inputs[f"{name}_counts{at}"], point) for at, box in boxes]
        counts = [each for each in counts if len(each.mass)]
        finding = boxes[0].job if name == "so" else None
        reference = partial(_published, point, inputs["wide_pk_cb"], finding)
        found[f"{name}_mass_function"], found[f"{name}_noise"] = smooth(counts, reference, mass, z)
        found[f"{name}_binned"], found[f"{name}_binned_error"] = binned(counts, job.edges)
    return found


def _counts(name: str, box: TreePmJob, given: Input, point: Mapping[str, float]) -> HaloCounts:
    sizes, z = (axis.values for axis in given.output.axes)
    kept = sizes >= box.resolved
    edges = sizes[kept] - 0.5
    mass = box.particle_mass(point) * edges / (1 + _EXCESS[name] / np.sqrt(edges))
    return HaloCounts(
        box.box, box.realisations * box.box**3, mass, z, given.values.sum(axis=0)[kept]
    )


def _published(
    point: Mapping[str, float],
    linear: Input,
    spheres: HaloFinding | None,
    mass: Array,
    z: Array,
    side: float,
) -> tuple[Array, Array]:
    known_k, known_z = (axis.values for axis in linear.output.axes)
    spline = RectBivariateSpline(np.log(known_k), np.log1p(known_z), np.log(linear.values))
    # A sphere with the volume of the mode that a box lacks, its mean.
    k = np.geomspace(max(known_k[0], (6 * np.pi**2) ** (1 / 3) / side), known_k[-1], 1000)
    power, cold = np.exp(spline(np.log(k), np.log1p(z))), cold_fraction(point, 1 / (1 + z))
    variance, log_scale = mass_functions.variances(mass, k, power, omega_cb(point))
    log_f = (
        mass_functions.despali(variance, cold, spheres.contrast(cold))
        if spheres
        else mass_functions.watson(variance)
    )
    return log_f + log_scale, mass_functions.COLLAPSE_THRESHOLD / np.sqrt(variance)
