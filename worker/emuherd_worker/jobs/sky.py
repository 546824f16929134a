"""Run one realisation of a point's light cone, and average the statistics of all of them."""

from emuherd.arrays import Arrays, Values
from emuherd.jobs.sky.kinds import SkyJob, SkyStatisticsJob
from emuherd.sky.healpix import Sphere
from emuherd.sky.statistics import one_point
from emuherd_worker.jobs import Inputs, SimulationContext
from emuherd_worker.lightcone.linear_spectra import LinearSpectra
from emuherd_worker.lightcone.run import ConePlan, LightCone
from emuherd_worker.nbody.devices.opening import open_device
from emuherd_worker.nbody.initial_conditions.task_phases import phases_for


def run(job: SkyJob, point: Values, inputs: Inputs, context: SimulationContext) -> Arrays:
    """Simulate one sky, from its checkpoint if it has one, and return its maps and statistics."""
    plan = ConePlan(point, job, phases_for(job, point, context.realisation))
    with open_device(context.device, context.threads) as device:
        cone = LightCone(plan, linear_spectra(inputs), device, context.checkpoint.load())
        for fraction in cone.evolve():
            context.checkpoint.offer(cone.to_checkpoint)
            context.report(fraction)
        kappa, _ = cone.lensing(with_shear=False)
    sphere, maps, found = Sphere(job.nside, threads=context.threads), {"ksz_map": cone.ksz}, {}
    for index, own in enumerate(kappa):
        maps[f"kappa_map{job.suffix(index)}"] = own
        for name, values in one_point(sphere, sphere.analyse(own), job.fwhm)._asdict().items():
            found[f"sky_kappa_{name}{job.suffix(index)}"] = values
    return found | job.spectra_of(maps, context.threads) | (maps if job.keep_maps else {})


def average(job: SkyStatisticsJob, point: Values, inputs: Inputs) -> Arrays:
    """Return the mean of each statistic over the realisations."""
    return {
        given.output.name.removeprefix("sky_"): given.values.mean(axis=0)
        for given in inputs.values()
    }


def linear_spectra(inputs: Inputs) -> LinearSpectra:
    """Take the spectra from the outputs of a `camb` job."""
    cold, total = inputs["wide_pk_cb"], inputs["linear_pk"]
    k, z = (axis.values for axis in cold.output.axes)
    return LinearSpectra(z, k, cold.values, total.output.axes[0].values, total.values)
