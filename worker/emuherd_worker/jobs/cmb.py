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
from emuherd.jobs.boltzmann.cmb_outputs import DERIVED, SPECTRA
from emuherd_worker.jobs import Inputs


def run(job: CmbJob, point: Values, inputs: Inputs) -> Arrays:
    """Compute the CMB's spectra, the background, the derived parameters and any matter spectra."""
    nodes = {output.name: output.axes[0].values for output in job.outputs({}) if output.axes}
    z = nodes["hubble"]
    z_camb = np.union1d(z, 0)  # sigma8 is today's, whatever the range.
    arguments = job.camb_arguments({**point, "r": float(job.tensors)})
    angles = {name: arguments.pop(name) for name in _ANGLES.keys() & arguments}
    arguments.setdefault("H0", 100 * float(expansion(point).h))
    settings = camb.set_params(**arguments, redshifts=list(z_camb[::-1]))
    for name, theta in angles.items():
        _match_angle(settings, _ANGLES[name], theta)
    if job.matter:
        settings.NonLinear = camb.model.NonLinear_both
    tensor = _tensor_spectra(settings) if job.tensors else None
    settings.WantTensors, settings.InitPower.r = False, 0
    results = camb.get_results(settings)

    transfers = results.get_matter_transfer_data()
    transfer = CubicSpline(
        np.log(transfers.q),
        np.log(transfers.transfer_z("delta_tot", -1).astype(float)),
        extrapolate=False,
    )
    distance = np.where(z > 0, results.angular_diameter_distance(z), 0)
    settings.bbn_predictor = bbn.get_predictor(job.bbn_predictor)  # CAMB has none if given YHe.
    derived = results.get_derived_params() | {
        "H0": settings.H0,
        "omegam": settings.omegam,
        "omega_de": results.omega_de,
        "sigma8": results.get_sigma8_0(),
        "zrei": results.Params.get_zrei(),
        "YHe": settings.YHe,
        "Y_p": bbn.yhe_to_ypBBN(settings.YHe) if "YHe" in point else settings.get_Y_p(),
        "DH": settings.get_DH(),
    }
    spectra = _spectra(job, results, tensor, point["r"])
    return {
        **(_matter_spectra(results, nodes["transfer"], len(z)) if job.matter else {}),
        **{name: spectra[name][nodes[name].astype(int)] for name in spectra.keys() & nodes},
        "transfer": np.exp(transfer(np.log(nodes["transfer"]))),
        "fsigma8": results.get_fsigma8()[::-1][-len(z) :],
        "hubble": results.hubble_parameter(z),
        "comoving_distance": np.where(z > 0, results.comoving_radial_distance(z), 0),
        "angular_diameter_distance": distance,
        "luminosity_distance": distance * (1 + z) ** 2,
        **{name: np.asarray(derived[name]) for name in DERIVED},
    }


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


def _matter_spectra(results: camb.CAMBdata, k: Array, z_count: int) -> dict[str, Array]:
    def power(field: str, *, nonlinear: bool) -> Array:
        k_camb, _, pk = results.get_linear_matter_power_spectrum(
            field, field, hubble_units=False, k_hunit=False, nonlinear=nonlinear
        )
        spline = CubicSpline(np.log(k_camb), np.log(pk[-z_count:].T), extrapolate=False)
        return np.exp(spline(np.log(k)))

    return {
        "linear_pk": power("delta_tot", nonlinear=False),
        "linear_pk_cb": power("delta_nonu", nonlinear=False),
        "nonlinear_pk": power("delta_tot", nonlinear=True),
    }


def _tensor_spectra(settings: camb.CAMBparams) -> Array:
    """Compute the tensor spectra in a run of their own, without extra steps at reionisation.

    CAMB 2.0 adds those only where zrei is above about 25, and in a curved model its Bessel
    functions then blow up, to the point of negative power. The usual steps are fine enough.
    """
    tensor_only = settings.copy()
    tensor_only.WantScalars = tensor_only.WantTransfer = tensor_only.DoLensing = False
    tensor_only.NonLinear = camb.model.NonLinear_none
    tensor_only.Reion.timestep_boost = 0.1
    return camb.get_results(tensor_only).get_tensor_cls(tensor_only.max_l_tensor, "muK")


def _spectra(
    job: CmbJob, results: camb.CAMBdata, tensor: Array | None, r: float
) -> dict[str, Array]:
    """Return each angular spectrum by its output's name, indexed by ell from 0."""
    variants = {
        "_scalar": results.get_lensed_scalar_cls(job.camb_lmax, "muK"),
        "_unlensed": results.get_unlensed_scalar_cls(job.camb_lmax, "muK"),
    }
    variants[""] = variants["_scalar"].copy()
    if tensor is not None:
        variants["_tensor"] = tensor
        variants[""][: len(tensor)] += r * tensor
    return {"pp": results.get_lens_potential_cls(job.lmax)[:, 0]} | {
        name + suffix: columns[:, column]
        for suffix, columns in variants.items()
        for column, name in enumerate(SPECTRA)
    }
