"""What the CMB job gives: each output's axes, unit, tolerance and baseline."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import numpy as np

from emuherd.arrays import Arrays
from emuherd.jobs import axes
from emuherd.jobs.boltzmann.camb_options import BACKGROUND_RTOL, LINEAR_RTOL, NONLINEAR_RTOL
from emuherd.jobs.outputs import Output, TrainingHints
from emuherd.jobs.replica_rules import Glitches
from emuherd.observables import Axis

SPECTRA = ("tt", "ee", "bb", "te")  # In the order of CAMB's columns.
TENSOR_LMAX = 1500
_SCALAR_TE = ("te", "te_scalar", "te_unlensed")

#: Up to this curvature, CAMB integrates as in a flat model.
_FLAT_OMK = 5e-7
_STRONGLY_CLOSED_OMK = -0.2
#: No correlation exceeds 1, but CAMB interpolates each spectrum in ell by itself.
_MAX_CORRELATION = 1.1

#: The description and unit of each derived parameter, under CAMB's and Cobaya's name.
DERIVED = {
    "H0": ("Expansion rate today", "km/s/Mpc"),
    "omegam": ("Matter's share of the critical density, with the massive neutrino", ""),
    "omega_de": ("Dark energy's share of the critical density", ""),
    "sigma8": ("Rms linear contrast of all matter today, in spheres of radius 8/h Mpc", ""),
    "age": ("Age of the universe", "Gyr"),
    "zrei": ("Redshift of half reionisation", ""),
    "YHe": ("Helium's share of the baryons' mass", ""),
    "Y_p": ("Helium's share of the nucleons", ""),
    "DH": ("Deuterium atoms for each of hydrogen", ""),
    "rdrag": ("Sound horizon at the drag epoch", "Mpc"),
    "zdrag": ("Redshift of the drag epoch", ""),
    "rstar": ("Sound horizon at last scattering", "Mpc"),
    "zstar": ("Redshift of last scattering", ""),
    "thetastar": ("100 times the angle of the sound horizon at last scattering", ""),
    "DAstar": ("Comoving angular diameter distance to last scattering", "Gpc"),
    "zeq": ("Redshift of equal matter and radiation", ""),
    "keq": ("Wavenumber that enters the horizon at equality", "1/Mpc"),
}

MATTER = {
    "linear_pk": "Linear power spectrum of all matter",
    "linear_pk_cb": "Linear power spectrum of cold dark matter and baryons",
    "nonlinear_pk": "Power spectrum of all matter, from CAMB's nonlinear model",
}

#: What the job gives only on request. CAMB's Weyl potential is k^2 (Phi + Psi) / 2.
ExtraOutput = Literal[
    "kd", "thetad", "thetaeq", "thetarseq", "omnuh2", "nonlinear_pk_cb",
    "tau0", "taurst", "taurend", "tau_maxvis",
    "linear_pk_weyl", "nonlinear_pk_weyl", "linear_pk_matter_weyl", "nonlinear_pk_matter_weyl",
    "linear_pk_cb_weyl", "nonlinear_pk_cb_weyl", "linear_pk_velocity", "nonlinear_pk_velocity",
    "linear_pk_matter_velocity", "nonlinear_pk_matter_velocity",
    "linear_pk_cb_velocity", "nonlinear_pk_cb_velocity",
]  # fmt: skip
CONFORMAL_TIMES = {
    "tau0": ("Conformal time today", "Mpc"),
    "taurst": ("Conformal time at which CAMB's steps through recombination begin", "Mpc"),
    "taurend": ("Conformal time at which CAMB's steps through recombination end", "Mpc"),
    "tau_maxvis": ("Conformal time of the visibility function's peak", "Mpc"),
}
EXTRA_DERIVED = {
    **CONFORMAL_TIMES,
    "kd": ("Wavenumber of diffusion damping at last scattering", "1/Mpc"),
    "thetad": ("100 times the angle of diffusion damping", ""),
    "thetaeq": ("100 times the angle of the horizon at equality", ""),
    "thetarseq": ("100 times the angle of the sound horizon at equality", ""),
    "omnuh2": ("Density of massive neutrinos, Omega_nu h^2", ""),
    "As": ("Primordial amplitude at the pivot scale", ""),
}
_VELOCITY = "v_newtonian_cdm"  # It is -v k / aH, and so f times the contrast on linear scales.
#: For the end of each spectrum's name: CAMB's two variables, words for them, and the unit.
FIELDS = {
    "pk": ("delta_tot", "delta_tot", "all matter", "Mpc^3"),
    "pk_cb": ("delta_nonu", "delta_nonu", "cold dark matter and baryons", "Mpc^3"),
    "pk_weyl": ("Weyl", "Weyl", "the Weyl potential", "1/Mpc"),
    "pk_matter_weyl": ("delta_tot", "Weyl", "all matter with minus the Weyl potential", "Mpc"),
    "pk_cb_weyl": ("delta_nonu", "Weyl", "cold matter with minus the Weyl potential", "Mpc"),
    "pk_velocity": (_VELOCITY, _VELOCITY, "cold dark matter's velocity", "Mpc^3"),
    "pk_matter_velocity": ("delta_tot", _VELOCITY, "all matter with CDM's velocity", "Mpc^3"),
    "pk_cb_velocity": ("delta_nonu", _VELOCITY, "cold matter with CDM's velocity", "Mpc^3"),
}

#: These have a baseline of their own name. That of the rest only adds inputs to the model.
_WITH_BASELINE = (
    *("transfer", "hubble", "comoving_distance", "angular_diameter_distance"),
    *("luminosity_distance", "H0", "omegam", "omega_de", "sigma8", "fsigma8", "zrei"),
    *MATTER,
)


def angular_spectra(
    lmax: int, camb_lmax: int, tensor_lmax: int, *, lensed: bool, stretched: bool
) -> list[Output]:
    """Describe the spectra up to `lmax`, and their parts on thinned axes up to `camb_lmax`.

    A `tensor_lmax` of 0 means no tensors. Without lensing there are no scalar B modes.
    """
    every_ell, thinned = axes.every_multipole(lmax), axes.multipoles(camb_lmax)

    def output(name: str, description: str, ell: Axis, hints: TrainingHints, **rest: Any) -> Output:
        defaults = {
            "unit": "uK^2",
            "positive": name[:2] != "te",
            "tolerance": NONLINEAR_RTOL if name[:2] in ("bb", "pp") else LINEAR_RTOL,
            "autos": (f"tt{name[2:]}", f"ee{name[2:]}") if name in _SCALAR_TE else (),
        }
        return Output(
            name=name, description=description, axes=(ell,), training=hints, **defaults | rest
        )

    potential, hints = "Lensing potential, [L (L + 1)]^2 C / 2 pi", TrainingHints
    outputs = [
        output("pp", potential, every_ell, hints(baseline="cmb_lensing/1"), unit="")
    ] * lensed
    state = "Lensed" if lensed else "Unlensed"
    for name in SPECTRA:
        label = f"{name.upper()} spectrum, ell (ell + 1) C / 2 pi"
        scalar, tensor = f"{name}_scalar", f"{name}_tensor"
        baseline, tensors = _baselines(name, stretched=stretched)
        parts = [(scalar, None), (tensor, "r")] if tensor_lmax else [(scalar, None)]
        if lensed or name != "bb":
            summed = hints(baseline=baseline, parts=parts)
            outputs += [
                output(name, f"{state} {label}", every_ell, summed, measure="cosmic"),
                output(scalar, f"{state} scalar {label}", thinned, hints(baseline=baseline)),
            ]
        if name != "bb":
            unlensed = f"Unlensed scalar {label}"
            outputs += [output(f"{name}_unlensed", unlensed, thinned, hints(baseline=baseline))]
        if tensor_lmax:
            ell, spiky = axes.multipoles(tensor_lmax), hints(baseline=tensors, spiky_from=50)
            outputs += [output(tensor, f"Tensor {label}, at r = 1", ell, spiky, positive=False)]
    return outputs


def _baselines(spectrum: str, *, stretched: bool) -> tuple[str, str]:
    """Return those of its scalars and tensors, which line the peaks up if the axis can stretch."""
    if stretched:
        return f"cmb_scalar_{spectrum}/1", f"cmb_tensor_{spectrum}/1"
    return "cmb_b_envelope/1" if spectrum == "bb" else "cmb_envelope/1", "cmb_tensor_envelope/1"


def curvature_glitches(omk: float) -> Glitches | None:
    """Return how far builds of CAMB differ in the angular spectra of a curved model.

    Any curvature makes the tensors' first multipoles differ by up to 0.2%. With more, the integral
    at one sampled multipole may be off, and CAMB's spline spreads that to its neighbours.
    """
    if abs(omk) <= _FLAT_OMK:
        return None
    return Glitches(within=(2, 130), size=min(max(abs(omk) / 2, 0.003), 0.02), nodes=20)


def closed_model_spikes(name: str, omk: float) -> Glitches | None:
    """Return the spikes near ell = 38 that some builds give in strongly closed models.

    At omk = -0.25 and -0.29 they reach 2.4 times another build's value, and ring
    through up to 26 multipoles as far as 87.
    """
    if omk > _STRONGLY_CLOSED_OMK or name[:2] not in ("tt", "ee", "te") or name.endswith("tensor"):
        return None
    return Glitches(within=(30, 100), size=0.75, nodes=30)


def impossible_spectra(arrays: Arrays, outputs: Mapping[str, Output], r: float) -> Iterator[str]:
    """Yield a clause for any TE that is too large, or spectrum that its parts contradict."""
    for name in _SCALAR_TE:
        tt, ee = (arrays[auto] for auto in outputs[name].autos)
        if (np.abs(arrays[name]) > _MAX_CORRELATION * np.sqrt(tt * ee)).any():
            yield f"its {name} is larger than temperature and polarisation allow"
    for name in (name for name in SPECTRA if name in outputs):
        ell = outputs[name].axes[0].values
        residual = arrays[name].copy()
        for part, weight in outputs[name].training.parts:
            nodes, factor = outputs[part].axes[0].values, r if weight else 1
            # Past its last node a part is zero, and between its nodes it is unknown.
            addend = np.where(ell > nodes[-1], 0.0, np.nan)
            addend[np.isin(ell, nodes)] = arrays[part][np.isin(nodes, ell)]
            residual -= factor * addend
        if (np.abs(residual) > 1e-9 * np.abs(arrays[name]).max()).any():
            yield f"its {name} is not the sum of its parts"


def growth_outputs(k: Axis, z: Axis) -> list[Output]:
    """Describe the transfer function and the growth rate."""
    transfer = "Contrast of all matter today over k^2, for unit primordial curvature"
    return [
        _output("transfer", transfer, "Mpc^2", (k,)),
        _output("fsigma8", "Growth rate times sigma8", "", (z,)),
    ]


def background(z: Axis, *, sigma8: bool) -> list[Output]:
    """Describe the expansion rate, the distances and the derived values."""
    of_z = (
        ("hubble", "Expansion rate", "km/s/Mpc"),
        ("comoving_distance", "Radial comoving distance", "Mpc"),
        ("angular_diameter_distance", "Angular diameter distance", "Mpc"),
        ("luminosity_distance", "Luminosity distance", "Mpc"),
    )
    return [
        *(_output(*row, (z,), BACKGROUND_RTOL) for row in of_z),
        *(_output(name, *about) for name, about in DERIVED.items() if sigma8 or name != "sigma8"),
    ]


def matter_spectra(k: Axis, z: Axis) -> list[Output]:
    """Describe the usual matter spectra."""
    return [_output(name, about, "Mpc^3", (k, z), NONLINEAR_RTOL) for name, about in MATTER.items()]


def extra_outputs(names: Iterable[str], k: Axis, z: Axis) -> list[Output]:
    """Describe outputs that the job gives only on request."""

    def spectrum(name: str) -> Output:
        kind, _, field = name.partition("_")
        *_, words, unit = FIELDS[field]
        about = f"{kind.capitalize()} power spectrum of {words}"
        return _output(name, about, unit, (k, z), NONLINEAR_RTOL, like=f"{kind}_pk")

    return [_output(n, *EXTRA_DERIVED[n]) if n in EXTRA_DERIVED else spectrum(n) for n in names]


def _output(
    name: str,
    description: str,
    unit: str,
    grid: tuple[Axis, ...] = (),
    tolerance: float = LINEAR_RTOL,
    like: str = "",
) -> Output:
    """Describe an output, with its own baseline or that of the one that it is `like`."""
    baseline = like or (name if name in _WITH_BASELINE else "inputs")
    return Output(
        name=name,
        description=description,
        unit=unit,
        axes=grid,
        positive=not name.endswith(("distance", "omega_de", "zrei", "omnuh2")),
        measure="absolute" if name in ("omega_de", "omnuh2") else "relative",
        tolerance=tolerance,
        training=TrainingHints(baseline=f"cmb_{baseline}/1"),
    )
