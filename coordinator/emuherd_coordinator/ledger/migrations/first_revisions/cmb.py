"""Revision 1 of `cmb`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from emuherd.observables import Axis
from emuherd_coordinator.campaign.description import JobDescription, StoredOutput
from emuherd_coordinator.ledger.migrations.first_revisions.matter import DISTANCES, optional_limits
from emuherd_coordinator.ledger.migrations.first_revisions.stored import (
    StoredJob,
    integer_axis,
    k_axis,
    output,
    z_axis,
)

_PARAMETERS = ("ombh2", "omch2", "theta_MC_100", "tau", "logA", "ns", "omk", "r", "w", "mnu")
_STAND_INS = {"H0": "theta_MC_100", "thetastar_100": "theta_MC_100", "zrei": "tau"}
#: Settings that CAMB takes by name, and that early ledgers leave out where they have the default.
_DEFAULTS = {
    "num_massive_neutrinos": 1,
    "halofit_version": "mead2020",
    "bbn_predictor": "PRIMAT_Yp_DH_ErrorMC_2024.dat",
    "pivot_scalar": 0.05,
}
#: Each derived parameter's name, unit and description.
_DERIVED = """\
H0|km/s/Mpc|Expansion rate today
omegam||Matter's share of the critical density, with the massive neutrino
omega_de||Dark energy's share of the critical density
sigma8||Rms linear contrast of all matter today, in spheres of radius 8/h Mpc
age|Gyr|Age of the universe
zrei||Redshift of half reionisation
YHe||Helium's share of the baryons' mass
Y_p||Helium's share of the nucleons
DH||Deuterium atoms for each of hydrogen
rdrag|Mpc|Sound horizon at the drag epoch
zdrag||Redshift of the drag epoch
rstar|Mpc|Sound horizon at last scattering
zstar||Redshift of last scattering
thetastar||100 times the angle of the sound horizon at last scattering
DAstar|Gpc|Comoving angular diameter distance to last scattering
zeq||Redshift of equal matter and radiation
keq|1/Mpc|Wavenumber that enters the horizon at equality"""


def cmb(job: StoredJob) -> JobDescription:
    """Describe a `cmb` job."""
    settings, also = job.settings, job.settings.get("also", ())
    lmax, usual_reach = settings["lmax"], round((1 + 1 / 15) * settings["lmax"])
    reach = round(1.16 / 0.92 * lmax) if "H0" in also else usual_reach
    takes = (*(n for n in _PARAMETERS if n not in map(_STAND_INS.get, also)), *also)
    dark_energy = settings.get("dark_energy_model") or ("ppf" if "wa" in also else "fluid")
    outputs = [*_spectra(lmax, reach, tensors=settings["tensors"]), *_other_outputs(settings)]
    boost, sampling = settings["accuracy_boost"] ** 2, settings["l_sample_boost"]
    size = reach / usual_reach * lmax / 3000 + settings["lens_potential_accuracy"] / 4
    boosts = boost * settings["l_accuracy_boost"] ** 0.6 * sampling**0.7
    if "zrei" in also:
        outputs = [stored.model_copy(update={"baseline": "none"}) for stored in outputs]
    return JobDescription(
        outputs=outputs,
        takes=takes,
        also=also,
        meanings={"logA": "ln 1e10 As", "mnu": "eV"},
        constraints=_constraints(settings, also, dark_energy),
        cost=(10 if settings["tensors"] else 5) * size / 2 * boosts,
        megabytes=round(300 + 400 * boost * sampling * lmax / 3000),
        provenance={"camb_settings": _camb_settings(job, takes, reach, dark_energy)},
    )


def _thinned_ell(highest: int) -> Axis:
    low = (*range(2, 40), *range(40, 100, 2), *range(100, 200, 4))
    return integer_axis("ell", (*low, *range(200, highest - 3, 8), highest))


def _spectra(lmax: int, reach: int, *, tensors: bool) -> Iterator[StoredOutput]:
    every, spaced = [integer_axis("ell", range(2, lmax + 1))], [_thinned_ell(reach)]
    potential = "Lensing potential, [L (L + 1)]^2 C / 2 pi"
    yield output("pp", potential, "", every, 3e-3, baseline="cmb_lensing/1")
    for name in ("tt", "ee", "bb", "te"):
        label = f"{name.upper()} spectrum, ell (ell + 1) C / 2 pi"
        tolerance, baseline = (3e-3, "cmb_b_modes/1") if name == "bb" else (1e-3, "cmb_peaks/1")
        shared: dict[str, Any] = {"positive": name != "te", "baseline": baseline}
        autos = ("tt", "ee") if name == "te" else ()
        parts = [(f"{name}_scalar", None), *([(f"{name}_tensor", "r")] if tensors else [])]
        whole = {"measure": "cosmic", "autos": autos, "parts": parts}
        yield output(name, f"Lensed {label}", "uK^2", every, tolerance, **shared, **whole)
        for end, how in (("_scalar", "Lensed"), ("_unlensed", "Unlensed"))[: 1 + (name != "bb")]:
            about, pair = f"{how} scalar {label}", [auto + end for auto in autos]
            yield output(name + end, about, "uK^2", spaced, tolerance, autos=pair, **shared)
        if tensors:
            about, short = f"Tensor {label}, at r = 1", [_thinned_ell(min(1500, reach))]
            shared = {"positive": False, "baseline": "cmb_tensors/1", "spiky_from": 50}
            yield output(f"{name}_tensor", about, "uK^2", short, tolerance, **shared)


def _other_outputs(settings: Mapping[str, Any]) -> Iterator[StoredOutput]:
    def modelled(name: str, *rest: Any, **more: Any) -> StoredOutput:
        more.setdefault("baseline", f"cmb_{name}/1")
        return output(name, *rest, **more)

    k, z = k_axis(*settings["k"]), z_axis(*settings["z"])
    transfer = "Contrast of all matter today over k^2, for unit primordial curvature"
    yield modelled("transfer", transfer, "Mpc^2", [k], 1e-3)
    yield modelled("fsigma8", "Growth rate times sigma8", "", [z], 1e-3)
    yield modelled("hubble", "Expansion rate", "km/s/Mpc", [z], 1e-5)
    kinds = ("Radial comoving", "Angular diameter", "Luminosity")
    for name, kind in zip(DISTANCES, kinds, strict=True):
        yield modelled(name, f"{kind} distance", "Mpc", [z], 1e-5, positive=False)
    special: dict[str, dict[str, Any]] = {
        **{name: {} for name in ("H0", "omegam", "sigma8")},
        "omega_de": {"positive": False, "measure": "absolute"},
        "zrei": {"positive": False},
    }
    for name, unit, about in (line.split("|") for line in _DERIVED.splitlines()):
        fields = special.get(name, {"baseline": "cmb_inputs/1"})
        yield modelled(name, about, unit, [], 1e-3, **fields)
    if settings.get("matter"):
        linear, nonlinear = "Linear power spectrum of", "from CAMB's nonlinear model"
        for name, about in (
            ("linear_pk", f"{linear} all matter"),
            ("linear_pk_cb", f"{linear} cold dark matter and baryons"),
            ("nonlinear_pk", f"Power spectrum of all matter, {nonlinear}"),
        ):
            yield modelled(name, about, "Mpc^3", [k, z], 3e-3)


def _constraints(
    settings: Mapping[str, Any], also: Sequence[str], dark_energy: str
) -> dict[str, str]:
    least_mass = {"normal": 0.059, "inverted": 0.1}.get(settings.get("neutrino_hierarchy", ""), 0)
    lowest, highest = "theta_MC_100 >= theta_at_H0_30", "theta_MC_100 <= theta_at_H0_100"
    crossing = "wa" in also and dark_energy == "fluid"
    rows = [
        ("r_needs_tensors_true", "r <= 0", not settings["tensors"]),
        ("baryons", "ombh2 >= 0.005", True),
        ("ombh2_is_Omega_b_h2", "ombh2 <= 0.04", True),
        ("cold_dark_matter", "omch2 > 0", True),
        ("neutrino_mass", f"mnu >= {least_mass}", True),
        ("tensor_power", "r >= 0", True),
        ("dark_energy", "w < 0", True),
        ("optical_depth", "tau >= 0", "zrei" not in also),
        ("not_too_closed", "horizon_angle_at_H0_100 < 3.14", True),
        ("H0_at_least_30", "H0 >= 30" if "H0" in also else lowest, True),
        ("H0_at_most_100", "H0 <= 100" if "H0" in also else highest, True),
        ("reionised_after_z_50", "tau <= 0.99 * tau_at_zrei_50", "zrei" not in also),
        ("fluid_today", "w >= -1", crossing),
        ("fluid_early", "w + wa >= -1", crossing),
        ("room_for_a_sterile_neutrino", "nnu > 3.044", "meffsterile" in also),
    ]
    return {label: text for label, text, applies in rows if applies} | optional_limits(also)


def _camb_settings(
    job: StoredJob, takes: Sequence[str], reach: int, dark_energy: str
) -> dict[str, Any]:
    settings = job.settings
    keywords = {key: settings.get(key, usual) for key, usual in _DEFAULTS.items()}
    keywords.update(
        lmax=reach,
        lens_potential_accuracy=settings["lens_potential_accuracy"],
        AccuracyBoost=settings["accuracy_boost"],
        lAccuracyBoost=settings["l_accuracy_boost"],
        lSampleBoost=settings["l_sample_boost"],
        kmax=1.25 * settings["k"][1],
        TCMB=2.7255,
        nnu=3.044,
        theta_H0_range=[30.0, 100.0],
        dark_energy_model=dark_energy,
        reionization_model="TanhReionization",
        deltazrei=0.5,
    )
    if settings["tensors"]:
        keywords.update(nt=0.0, pivot_tensor=settings.get("pivot_tensor", 0.05), WantTensors=True)
        keywords.update(max_l_tensor=min(1500, reach), max_eta_k_tensor=2.0 * min(1500, reach))
    if settings.get("neutrino_hierarchy", "degenerate") != "degenerate":
        keywords["neutrino_hierarchy"] = settings["neutrino_hierarchy"]
    keywords = {key: value for key, value in keywords.items() if key not in takes}
    keywords |= {name: job.fixed[name] for name in takes if name in job.fixed}
    if "logA" in keywords:
        keywords["As"] = 1e-10 * math.exp(keywords.pop("logA"))
    for name, camb_name in (("theta_MC_100", "cosmomc_theta"), ("thetastar_100", "thetastar")):
        if name in keywords:
            keywords[camb_name] = keywords.pop(name) / 100
    return keywords
