"""What the CMB job gives: each output's axes, unit, tolerance and baseline."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from emuherd.arrays import Arrays
from emuherd.jobs import axes
from emuherd.jobs.outputs import Output, TrainingHints
from emuherd.jobs.replica_rules import Glitches
from emuherd.observables import Axis

SPECTRA = ("tt", "ee", "bb", "te")  # In the order of CAMB's columns.
TENSOR_LMAX = 1500
_SCALAR_TE = ("te", "te_scalar", "te_unlensed")

#: CAMB's step control lets rounding differences between machines grow this far.
_PERTURBATIONS = 1e-3
_LENSING = 3e-3
_BACKGROUND = 1e-5
#: Up to this curvature, CAMB integrates as in a flat model.
_FLAT = 5e-7
_STRONGLY_CLOSED = -0.2
#: No correlation exceeds 1, but CAMB interpolates each spectrum in ell by itself.
_MOST_CORRELATION = 1.1

#: Under CAMB's and Cobaya's names: a description and a unit.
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

#: These have a baseline of their own name. The rest only gain extra inputs.
_MODELLED = (
    *("transfer", "hubble", "comoving_distance", "angular_diameter_distance"),
    *("luminosity_distance", "H0", "omegam", "omega_de", "sigma8", "fsigma8", "zrei"),
    *MATTER,
)


def angular_spectra(lmax: int, reach: int, *, tensors: bool) -> list[Output]:
    every, spaced = axes.every_multipole(lmax), axes.multipoles(reach)
    short = axes.multipoles(min(TENSOR_LMAX, reach))

    def output(name: str, description: str, ell: Axis, hints: TrainingHints, **rest: Any) -> Output:
        usual = {
            "unit": "uK^2",
            "positive": name[:2] != "te",
            "tolerance": _LENSING if name[:2] in ("bb", "pp") else _PERTURBATIONS,
            "autos": (f"tt{name[2:]}", f"ee{name[2:]}") if name in _SCALAR_TE else (),
        }
        return Output(
            name=name, description=description, axes=(ell,), training=hints, **usual | rest
        )

    potential = "Lensing potential, [L (L + 1)]^2 C / 2 pi"
    outputs = [output("pp", potential, every, TrainingHints(baseline="cmb_lensing/1"), unit="")]
    for name in SPECTRA:
        what = f"{name.upper()} spectrum, ell (ell + 1) C / 2 pi"
        scalar, tensor = f"{name}_scalar", f"{name}_tensor"
        lensed = "cmb_b_modes/1" if name == "bb" else "cmb_peaks/1"
        summed = TrainingHints(
            baseline=lensed, parts=((scalar, None), (tensor, "r"))[: 1 + tensors]
        )
        outputs += [
            output(name, f"Lensed {what}", every, summed, measure="cosmic"),
            output(scalar, f"Lensed scalar {what}", spaced, TrainingHints(baseline=lensed)),
        ]
        if name != "bb":
            unlensed = f"Unlensed scalar {what}"
            outputs += [
                output(f"{name}_unlensed", unlensed, spaced, TrainingHints(baseline="cmb_peaks/1"))
            ]
        if tensors:
            spiky = TrainingHints(baseline="cmb_tensors/1", spiky_from=50)
            outputs += [output(tensor, f"Tensor {what}, at r = 1", short, spiky, positive=False)]
    return outputs


def curvature_glitches(omk: float) -> Glitches | None:
    """How far builds of CAMB differ in the angular spectra. In a flat model it is by rounding.

    Any curvature parts the tensors' first multipoles by up to 0.2%. With more, the integral at one
    sampled multipole may go astray, and CAMB's spline spreads that to its neighbours.
    """
    if abs(omk) <= _FLAT:
        return None
    return Glitches(within=(2, 130), size=min(max(abs(omk) / 2, 0.003), 0.02), nodes=20)


def closed_model_spikes(name: str, omk: float) -> Glitches | None:
    """In some strongly closed models, one build's scalar TT, EE and TE spike near ell = 38.

    Those seen were at omk = -0.25 and -0.29: up to 2.4 times the other build's value, and ringing
    through up to 26 multipoles as far as 87.
    """
    if omk > _STRONGLY_CLOSED or name[:2] not in ("tt", "ee", "te") or name.endswith("tensor"):
        return None
    return Glitches(within=(30, 100), size=0.75, nodes=30)


def impossible_spectra(arrays: Arrays, outputs: Mapping[str, Output], r: float) -> Iterator[str]:
    for name in _SCALAR_TE:
        tt, ee = (arrays[each] for each in outputs[name].autos)
        if (np.abs(arrays[name]) > _MOST_CORRELATION * np.sqrt(tt * ee)).any():
            yield f"its {name} is larger than temperature and polarisation allow"
    for name in SPECTRA:
        ell = outputs[name].axes[0].values
        rest = arrays[name].copy()
        for part, weight in outputs[name].training.parts:
            nodes, factor = outputs[part].axes[0].values, r if weight else 1
            # Past its last node a part is zero, and between its nodes it is unknown.
            addend = np.where(ell > nodes[-1], 0.0, np.nan)
            addend[np.isin(ell, nodes)] = arrays[part][np.isin(nodes, ell)]
            rest -= factor * addend
        if (np.abs(rest) > 1e-9 * np.abs(arrays[name]).max()).any():
            yield f"its {name} is not the sum of its parts"


def matter_and_background(k: Axis, z: Axis, *, spectra: bool) -> list[Output]:
    """The transfer function, the background, derived values and, if asked, matter spectra."""
    transfer = "Contrast of all matter today over k^2, for unit primordial curvature"
    rows: list[tuple[str, str, str, tuple[Any, ...], float]] = [
        ("transfer", transfer, "Mpc^2", (k,), _PERTURBATIONS),
        ("fsigma8", "Growth rate times sigma8", "", (z,), _PERTURBATIONS),
        ("hubble", "Expansion rate", "km/s/Mpc", (z,), _BACKGROUND),
        ("comoving_distance", "Radial comoving distance", "Mpc", (z,), _BACKGROUND),
        ("angular_diameter_distance", "Angular diameter distance", "Mpc", (z,), _BACKGROUND),
        ("luminosity_distance", "Luminosity distance", "Mpc", (z,), _BACKGROUND),
        *((name, *about, (), _PERTURBATIONS) for name, about in DERIVED.items()),
    ]
    if spectra:
        rows += [(name, about, "Mpc^3", (k, z), _LENSING) for name, about in MATTER.items()]
    return [
        Output(
            name=name,
            description=description,
            unit=unit,
            axes=grid,
            positive=not name.endswith(("distance", "omega_de", "zrei")),
            measure="absolute" if name == "omega_de" else "relative",
            tolerance=tolerance,
            training=TrainingHints(baseline=f"cmb_{name if name in _MODELLED else 'inputs'}/1"),
        )
        for name, description, unit, grid, tolerance in rows
    ]
