"""Revision 1 of `camb` and `mass_function`."""

from collections.abc import Iterable
from typing import Any

from emuherd_coordinator.campaign.description import JobDescription
from emuherd_coordinator.ledger.migrations.first_revisions.stored import (
    StoredJob,
    k_axis,
    mass_axis,
    output,
    z_axis,
)

PARAMETERS = ("omega_m", "omega_b", "sigma8", "h", "ns", "w0", "wa", "omega_nu")
DISTANCES = ("comoving_distance", "angular_diameter_distance", "luminosity_distance")

_OPTIONAL_LIMITS = {
    "lowest_nnu": "nnu > 0",
    "lowest_YHe": "YHe > 0",
    "highest_YHe": "YHe < 1",
    "lowest_TCMB": "TCMB > 0",
    "lowest_meffsterile": "meffsterile >= 0",
    "highest_wa": "w + wa <= 0",
    "lowest_cs2": "cs2 >= 0",
    "lowest_Alens": "Alens > 0",
    "lowest_deltazrei": "deltazrei > 0",
    "lowest_zrei": "zrei >= 0",
    "highest_zrei": "zrei < 50",
    "lowest_HMCode_A_baryon": "HMCode_A_baryon > 0",
}


def optional_limits(also: Iterable[str]) -> dict[str, str]:
    """Return the constraints on these optional parameters."""
    return {key: text for key, text in _OPTIONAL_LIMITS.items() if key.split("_", 1)[1] in also}


def camb(job: StoredJob) -> JobDescription:
    """Describe a `camb` job."""
    given, also = job.settings, job.settings.get("also", ())
    k, z, wide = k_axis(*given["k"]), z_axis(*given["z"]), k_axis(2e-4, given["kmax"])
    cold = "Linear power spectrum of cold dark matter and baryons"
    distances = ("Comoving distance", "Angular diameter distance", "Luminosity distance")
    outputs = [
        output("linear_pk", "Linear power spectrum of all matter", "Mpc^3", [k, z], 1e-3),
        output("linear_pk_cb", cold, "Mpc^3", [k, z], 1e-3),
        output("wide_pk_cb", f"{cold}, over all of CAMB's k", "Mpc^3", [wide, z], 1e-3),
        output("fsigma8", "Growth rate times sigma8", "", [z], 1e-3),
        output("As", "Primordial amplitude at k = 0.05/Mpc", "", [], 1e-3),
        output("rdrag", "Sound horizon at the drag epoch", "Mpc", [], 1e-4),
        output("hubble", "Expansion rate", "km/s/Mpc", [z], 1e-5),
        *(
            output(name, about, "Mpc", [z], 1e-5, positive=False)
            for name, about in zip(DISTANCES, distances, strict=True)
        ),
    ]
    constraints = {
        "cold_dark_matter": "omega_m - omega_b - omega_nu > 0",
        "no_early_dark_energy_era": "w0 + wa <= 0",
        "baryons": "omega_b > 0",
        "neutrino_density": "omega_nu >= 0",
        "amplitude": "sigma8 > 0",
        "expansion": "h > 0",
        "h_is_H0_over_100": "h < 5",
    }
    if "cs2" in also:
        constraints |= {"fluid_today": "w0 >= -1", "fluid_early": "w0 + wa >= -1"}
    baselines = {"wide_pk_cb": "linear_pk_cb/1", "fsigma8": "fsigma8/2"}
    return JobDescription(
        outputs=[
            out.model_copy(update={"baseline": baselines.get(out.name, f"{out.name}/1")})
            for out in outputs
        ],
        takes=(*PARAMETERS, *also),
        also=also,
        meanings={"omega_m": "Ωm h²", "omega_b": "Ωb h²", "omega_nu": "Ων h²"},
        constraints=constraints | optional_limits(also),
        cost=1.5 * given["kmax"] / 15 * given["accuracy_boost"] ** 3 * given["l_accuracy_boost"],
        megabytes=400,
        provenance={"camb_settings": _camb_settings(job)},
    )


def _camb_settings(job: StoredJob) -> dict[str, Any]:
    given, fixed, also = job.settings, job.fixed, job.settings.get("also", ())
    defaults = {"omk": 0.0, "TCMB": 2.7255, "nnu": 3.044, "mnu": None, "WantCls": False}
    keywords: dict[str, Any] = {key: value for key, value in defaults.items() if key not in also}
    keywords.update(
        kmax=given["kmax"],
        num_massive_neutrinos=3,
        neutrino_hierarchy="degenerate",
        dark_energy_model="fluid" if "cs2" in also else "ppf",
        pivot_scalar=0.05,
        AccuracyBoost=given["accuracy_boost"],
        lAccuracyBoost=given["l_accuracy_boost"],
    )
    camb_names = {"omega_b": "ombh2", "omega_nu": "omnuh2_active", "w0": "w"}
    passed = fixed.keys() & {*camb_names, "ns", "wa", *also}
    keywords |= {camb_names.get(name, name): fixed[name] for name in sorted(passed)}
    if "h" in fixed:
        keywords["H0"] = 100 * fixed["h"]
    if fixed.keys() >= {"omega_m", "omega_b", "omega_nu"}:
        keywords["omch2"] = fixed["omega_m"] - fixed["omega_b"] - fixed["omega_nu"]
    return keywords


def mass_function(job: StoredJob) -> JobDescription:
    """Describe a `mass_function` job."""
    about = "Halo abundance dn/dlnM (friends-of-friends, b = 0.2), from a fit"
    axes = mass_axis(*job.settings["mass"]), job.input_axes("wide_pk_cb")[1]
    abundance = output("mass_function", about, "1/Mpc^3", axes, 1e-6, baseline="mass_function/1")
    return JobDescription(
        outputs=[abundance], takes=("omega_m", "omega_nu"), cost=0.01, megabytes=300
    )
