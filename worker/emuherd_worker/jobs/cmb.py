"""Run CAMB for the CMB at one point."""

from collections.abc import Callable

import camb
import numpy as np
from camb import bbn
from scipy.interpolate import CubicSpline
from scipy.optimize import newton

from emuherd.arrays import Array, Arrays, Values
from emuherd.baselines.cmb.expansion import expansion
from emuherd.jobs.boltzmann.cmb import CmbJob
from emuherd.jobs.boltzmann.cmb_outputs import (
    CONFORMAL_TIMES,
    DERIVED,
    EXTRA_DERIVED,
    FIELDS,
    SPECTRA,
)
from emuherd.jobs.boltzmann.extra_args import NEUTRINO_KEYWORDS
from emuherd_worker.jobs import Inputs


def run(job: CmbJob, point: Values, inputs: Inputs) -> Arrays:
    """Compute the CMB's spectra, the background, the derived parameters and any matter spectra."""
    outputs = {output.name: output for output in job.outputs({})}
    nodes = {name: output.axes[0].values for name, output in outputs.items() if output.axes}
    settings = _settings(job, point, nodes.get("fsigma8"))
    tensor_settings = settings.copy()
    settings.WantTensors, settings.InitPower.r = False, 0
    results = _results(job, settings, point.get("sigma8"))
    arrays = _background(results, nodes["hubble"]) | _derived(job, point, settings, results)
    if job.spectra:
        tensor_settings.InitPower.As, tensor_settings.InitPower.r = arrays["As"], 1
        tensor = _tensor_spectra(tensor_settings) if job.tensors else None
        spectra = _spectra(job, results, tensor, point["r"])
        arrays |= {name: spectra[name][nodes[name].astype(int)] for name in spectra.keys() & nodes}
    if job.growth:
        k, z_count = nodes["transfer"], len(nodes["fsigma8"])
        transfers = results.get_matter_transfer_data()
        transfer = transfers.transfer_z("delta_tot", -1).astype(float)
        arrays["transfer"] = _at_wavenumbers(k, transfers.q, transfer)
        arrays["fsigma8"] = results.get_fsigma8()[::-1][-z_count:]
        arrays["sigma8"] = np.asarray(results.get_sigma8_0())
        arrays |= {name: _power(results, name, k, z_count) for name in outputs if "_pk" in name}
    return {name: arrays[name] for name in outputs}


def _settings(job: CmbJob, point: Values, z: Array | None) -> camb.CAMBparams:
    """Return CAMB's settings at the point, with the transfer function at any redshifts `z`."""
    arguments = job.camb_arguments(point)
    angles = {name: arguments.pop(name) for name in _ANGLES.keys() & arguments}
    # `camb.set_params` too sets these only once it has found H0.
    late = {
        name: arguments.pop(name) for name in ("omnuh2", *NEUTRINO_KEYWORDS) if name in arguments
    }
    arguments.setdefault("H0", 100 * float(expansion(point).h))
    if z is not None:
        arguments["redshifts"] = list(np.union1d(z, 0)[::-1])  # sigma8 is today's.
    settings = camb.set_params(**arguments)
    for name, theta in angles.items():
        _match_angle(settings, _ANGLES[name], theta)
    for name, value in late.items():
        setattr(settings, name, value)
    return settings


def _results(job: CmbJob, settings: camb.CAMBparams, sigma8: float | None) -> camb.CAMBdata:
    """Run CAMB, with the amplitude that gives `sigma8` if there is one."""
    if not (job.spectra or job.growth):
        return camb.get_background(settings)
    if sigma8 is None:
        return camb.get_results(settings)
    nonlinear = job.spectra and job.lensing == "nonlinear"
    results = camb.get_transfer_functions(settings, only_time_sources=nonlinear)
    results.power_spectra_from_transfer()
    results.Params.InitPower.As *= (sigma8 / results.get_sigma8_0()) ** 2
    results.power_spectra_from_transfer()
    return results


def _background(results: camb.CAMBdata, z: Array) -> dict[str, Array]:
    distance = np.where(z > 0, results.angular_diameter_distance(z), 0)
    return {
        "hubble": results.hubble_parameter(z),
        "comoving_distance": np.where(z > 0, results.comoving_radial_distance(z), 0),
        "angular_diameter_distance": distance,
        "luminosity_distance": distance * (1 + z) ** 2,
    }


def _derived(
    job: CmbJob, point: Values, settings: camb.CAMBparams, results: camb.CAMBdata
) -> dict[str, Array]:
    settings.bbn_predictor = bbn.get_predictor(job.bbn_predictor)  # CAMB has none if given YHe.
    derived = results.get_derived_params() | {
        **{name: getattr(results, name) for name in CONFORMAL_TIMES},
        "H0": settings.H0,
        "omegam": settings.omegam,
        "omega_de": results.omega_de,
        "omnuh2": settings.omnuh2,
        "As": results.Params.InitPower.As,
        "zrei": results.Params.get_zrei(),
        "YHe": settings.YHe,
        "Y_p": bbn.yhe_to_ypBBN(settings.YHe) if "YHe" in point else settings.get_Y_p(),
        "DH": settings.get_DH(),
    }
    return {name: np.asarray(derived[name]) for name in derived.keys() & (DERIVED | EXTRA_DERIVED)}


def _cosmomc_theta(settings: camb.CAMBparams) -> float:
    return camb.get_background(settings, no_thermo=True).cosmomc_theta()


def _thetastar(settings: camb.CAMBparams) -> float:
    return camb.get_background(settings).get_derived_params()["thetastar"] / 100


_ANGLES = {"cosmomc_theta": _cosmomc_theta, "thetastar": _thetastar}


def _match_angle(
    settings: camb.CAMBparams, angle: Callable[[camb.CAMBparams], float], theta: float
) -> None:
    """Set H0 so that the acoustic angle is `theta`.

    CAMB's own search stops within 1e-5 of H0, which would be the largest noise in a fit.
    """

    def residual(hubble: float) -> float:
        settings.H0 = hubble
        return angle(settings) - theta

    settings.H0 = newton(residual, settings.H0, tol=1e-6 if angle is _cosmomc_theta else 1e-4)


def _power(results: camb.CAMBdata, name: str, k: Array, z_count: int) -> Array:
    kind, _, field = name.partition("_")
    k_camb, _, power = results.get_linear_matter_power_spectrum(
        *FIELDS[field][:2], hubble_units=False, k_hunit=False, nonlinear=kind == "nonlinear"
    )
    return _at_wavenumbers(k, k_camb, np.abs(power[-z_count:].T))


def _at_wavenumbers(k: Array, k_camb: Array, values: Array) -> Array:
    """Interpolate positive values along their first axis.

    A closed universe has no mode longer than itself, so below that they go on as a power law.
    """
    spline = CubicSpline(np.log(k_camb), np.log(values), extrapolate=False)
    clipped = np.maximum(np.log(k), spline.x[0])
    return np.exp(spline(clipped) + np.multiply.outer(np.log(k) - clipped, spline(spline.x[0], 1)))


def _tensor_spectra(tensor_only: camb.CAMBparams) -> Array:
    """Compute the tensor spectra in a run of their own, without extra steps at reionisation.

    CAMB 2.0 adds those only where zrei is above about 25, and in a curved model its Bessel
    functions then blow up, to the point of negative power. The usual steps are fine enough.
    """
    tensor_only.WantScalars = tensor_only.WantTransfer = tensor_only.DoLensing = False
    tensor_only.NonLinear = camb.model.NonLinear_none
    tensor_only.Reion.timestep_boost = 0.1
    return camb.get_results(tensor_only).get_tensor_cls(tensor_only.max_l_tensor, "muK")


def _spectra(
    job: CmbJob, results: camb.CAMBdata, tensor: Array | None, r: float
) -> dict[str, Array]:
    """Return each angular spectrum by its output's name, indexed by ell from 0."""
    variants = {"_unlensed": results.get_unlensed_scalar_cls(job.camb_lmax, "muK")}
    lensed = job.lensing != "none"
    variants["_scalar"] = (
        results.get_lensed_scalar_cls(job.camb_lmax, "muK") if lensed else variants["_unlensed"]
    )
    variants[""] = variants["_scalar"].copy()
    if tensor is not None:
        variants["_tensor"] = tensor
        variants[""][: len(tensor)] += r * tensor[: job.camb_lmax + 1]
    return {"pp": results.get_lens_potential_cls(job.lmax)[:, 0]} | {
        name + suffix: columns[:, column]
        for suffix, columns in variants.items()
        for column, name in enumerate(SPECTRA)
    }
