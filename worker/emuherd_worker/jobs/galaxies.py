"""The mean clustering of an HOD, from a point's CAMB result and its boxes' hosts."""

from functools import lru_cache

import numpy as np

from emuherd.arrays import Arrays, Values
from emuherd.errors import InputError
from emuherd.jobs.simulations.galaxies import MONOPOLES, GalaxiesJob, boxes_of
from emuherd.physics.names import HOD_PARAMETERS, MATTER_PARAMETERS
from emuherd_worker.galaxies.correlation import SeparationBins, edges_around
from emuherd_worker.galaxies.expectation import Expectation
from emuherd_worker.galaxies.occupation import Hod
from emuherd_worker.galaxies.tabulation import Scales
from emuherd_worker.halos.host_catalogue import HostHalos
from emuherd_worker.jobs import Input, Inputs


def run(job: GalaxiesJob, point: Values, inputs: Inputs) -> Arrays:
    """Weight the pairs by one HOD. They are counted at the first call for these inputs."""
    cosmo = tuple(point[name] for name in MATTER_PARAMETERS)
    expectation, names = _tabulated(job, cosmo, *(inputs[name] for name in job.reads))
    estimates = expectation(Hod(**{name: point[name] for name in HOD_PARAMETERS}))
    arrays = {name: values for name, (values, _) in estimates.items()}
    for name in sorted(arrays.keys() - MONOPOLES.keys()):
        if (arrays[name] <= 0).any():
            raise InputError(
                f"{name} isn't positive on some scales, as where halos exclude each other; narrow "
                "r and k, or give the HOD more satellites"
            )
    arrays["pk0_size"] = np.hypot(arrays["pk0"], arrays["galaxy_pk"] / 10)
    for name, (_, errors) in estimates.items():
        arrays[f"{name}_noise"] = errors / np.expand_dims(arrays[MONOPOLES.get(name, name)], -1)
    return {name: arrays[name] for name in names}


@lru_cache(1)
def _tabulated(
    job: GalaxiesJob, cosmology: tuple[float, ...], *inputs: Input
) -> tuple[Expectation, list[str]]:
    """Count a point's pairs. Returns them, and the names of the job's outputs."""
    spectrum, rows, counts, complete = inputs
    described = {name: given.output for name, given in zip(job.reads, inputs, strict=True)}
    outputs, side = {each.name: each for each in job.outputs(described)}, boxes_of(described).box
    k, z = (axis.values for axis in spectrum.output.axes)
    linear, cosmo = (
        np.array([k, spectrum.values[:, 0]]),
        dict(zip(MATTER_PARAMETERS, cosmology, strict=True)),
    )
    tables = np.split(rows.values, np.cumsum(counts.values[:-1]).astype(int))
    boxes = [
        HostHalos.of_rows(table, cosmo, side, z[0], linear, mass)
        for table, mass in zip(tables, complete.values, strict=True)
    ]
    bins = SeparationBins(edges_around(outputs["xi"].axes[0].values), job.pimax)
    scales = Scales(bins, outputs["pk0"].axes[0].values, side, linear)
    phases = [boxes_of(described).draw(number)[0] for number in range(len(boxes))]
    return Expectation(boxes, scales, phases), [*outputs]
