"""Baselines in Planck's parameters, for the job kind `cmb`."""

from dataclasses import replace
from functools import partial

from emuherd.baselines.baseline import Baseline, Stretch
from emuherd.baselines.cmb import guesses
from emuherd.baselines.cmb.beyond_lcdm import with_further_inputs
from emuherd.baselines.cmb.expansion import PARAMETERS
from emuherd.baselines.cmb.matter_spectra import in_cmb_parameters, sigma8
from emuherd.baselines.cmb.reionisation import SCALAR_E, TENSOR_B, TENSOR_E, with_bump
from emuherd.baselines.matter import halo_model, nonlinear, structure

#: The baselines here give extra inputs in place of these.
_REPLACED = ("ombh2", "omch2", "omk")
#: Each multipole up to 40 is a node, and no acoustic peak lies among them.
_PEAKS = Stretch(guesses.acoustic_stretch, start=40.0)

_baseline = partial(Baseline, parameters=PARAMETERS, axes=(), hides=_REPLACED)
_scalar_modes = partial(_baseline, hides=(*_REPLACED, "r"))
_spectrum = partial(_scalar_modes, axes=("ell",), positive=None, envelope=True, stretch=_PEAKS)
_envelope = partial(_spectrum, stretch=None)
_no_early_dark_energy = partial(guesses.with_inputs, change=guesses.without_early_dark_energy)
_matter_power = _scalar_modes(guesses.matter_power, axes=("k", "z"))
_flat = partial(_baseline, axes=("k", "z"), hides=("ombh2", "omch2", "logA", "r"))
_distance = partial(_baseline, axes=("z",), positive=False)

BASELINES = {
    "cmb_peaks/1": _spectrum(guesses.scalars),
    "cmb_b_modes/1": _spectrum(guesses.lensed_b_modes),
    "cmb_tensors/1": _spectrum(guesses.tensors, hides=(*_REPLACED, "r", "logA", "ns")),
    "cmb_envelope/1": _no_early_dark_energy(_envelope(guesses.scalars)),
    "cmb_b_envelope/1": _no_early_dark_energy(_envelope(guesses.lensed_b_modes)),
    "cmb_tensor_envelope/1": _no_early_dark_energy(
        _envelope(guesses.tensors, hides=(*_REPLACED, "logA"))
    ),
    "cmb_likelihood/1": _baseline(guesses.likelihood, positive=False, hides=(*_REPLACED, "logA")),
    "cmb_lensing/1": _baseline(guesses.lensing, axes=("ell",)),
    "cmb_transfer/1": _baseline(guesses.transfer, axes=("k",)),
    "cmb_linear_pk/1": _matter_power,
    "cmb_linear_pk_cb/1": _matter_power,
    "cmb_nonlinear_pk/1": replace(_matter_power, switches_off=True),
    "cmb_linear_pk/2": _flat(in_cmb_parameters(partial(structure.linear_power, total=True))),
    "cmb_linear_pk_cb/2": _flat(in_cmb_parameters(partial(structure.linear_power, total=False))),
    "cmb_nonlinear_pk/2": _flat(in_cmb_parameters(halo_model.feedback_power)),
    "cmb_nonlinear_pk/4": _flat(
        in_cmb_parameters(partial(nonlinear.nonlinear_power, total=True)), switches_off=True
    ),
    "cmb_sigma8/2": _flat(in_cmb_parameters(sigma8), axes=()),
    "cmb_fsigma8/2": _flat(in_cmb_parameters(structure.integrated_fsigma8), axes=("z",)),
    "cmb_rdrag/2": _flat(in_cmb_parameters(structure.sound_horizon), axes=()),
    "cmb_sigma8/1": _baseline(guesses.sigma8),
    "cmb_fsigma8/1": _baseline(guesses.fsigma8, axes=("z",)),
    "cmb_zrei/1": _baseline(guesses.reionisation, positive=False),
    "cmb_inputs/1": _baseline(guesses.inputs_alone, axes=None, positive=None),
    "cmb_hubble/1": _baseline(guesses.hubble, axes=("z",)),
    "cmb_H0/1": _baseline(partial(guesses.today, "H0")),
    "cmb_omegam/1": _baseline(partial(guesses.today, "omegam")),
    "cmb_omega_de/1": _baseline(partial(guesses.today, "omega_de"), positive=False),
    "cmb_angular_diameter_distance/1": _distance(partial(guesses.distance, power=-1)),
    "cmb_comoving_distance/1": _distance(partial(guesses.distance, power=0)),
    "cmb_luminosity_distance/1": _distance(partial(guesses.distance, power=1)),
}

_scalars, _b_modes, _tensors = (
    guesses.with_inputs(BASELINES[f"cmb_{name}/1"], guesses.with_short_tails)
    for name in ("peaks", "b_modes", "tensors")
)
BASELINES |= {
    "cmb_scalar_tt/1": _scalars,
    "cmb_scalar_te/1": with_bump(_scalars, SCALAR_E, 0.5),
    "cmb_scalar_ee/1": with_bump(_scalars, SCALAR_E, 1),
    "cmb_scalar_bb/1": _b_modes,
    "cmb_tensor_tt/1": _tensors,
    "cmb_tensor_te/1": with_bump(_tensors, TENSOR_E, 0.5),
    "cmb_tensor_ee/1": with_bump(_tensors, TENSOR_E, 1),
    "cmb_tensor_bb/1": with_bump(_tensors, TENSOR_B, 1),
}

#: These also come as /3, for models far beyond LCDM.
_ENVELOPES = ("envelope", "b_envelope")
_OTHERS = (
    *("lensing", "transfer", "linear_pk", "linear_pk_cb", "nonlinear_pk", "sigma8", "fsigma8"),
    *("zrei", "inputs", "hubble", "H0", "omegam", "omega_de"),
    *("angular_diameter_distance", "comoving_distance", "luminosity_distance"),
)


def _beyond_lcdm(name: str) -> Baseline:
    first = BASELINES[f"cmb_{name}/1"]
    return with_further_inputs(first if name in _ENVELOPES else _no_early_dark_energy(first))


BASELINES |= {f"cmb_{name}/3": _beyond_lcdm(name) for name in _ENVELOPES + _OTHERS}
