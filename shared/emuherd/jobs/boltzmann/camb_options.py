"""What the two kinds of CAMB job share: CAMB's tolerances, optional parameters and defaults."""

from collections.abc import Collection
from typing import Any

from emuherd.arrays import Values
from emuherd.physics.constants import STANDARD_NNU

#: Relative tolerances: CAMB's step control lets rounding differences between machines grow so far.
BACKGROUND_RTOL, LINEAR_RTOL, NONLINEAR_RTOL = 1e-5, 1e-3, 3e-3

#: For each optional parameter: its meaning, and the limits that physics or CAMB sets.
_OPTIONAL: dict[str, tuple[str, tuple[str, ...]]] = {
    "nnu": ("N_eff", ("nnu > 0",)),
    "YHe": ("helium's share by mass", ("YHe > 0", "YHe < 1")),
    "TCMB": ("K", ("TCMB > 0",)),
    "meffsterile": ("eV", ("meffsterile >= 0",)),
    "nrun": ("running of ns", ()),
    "nrunrun": ("running of nrun", ()),
    "nt": ("tensor tilt", ()),
    "ntrun": ("running of nt", ()),
    "wa": ("w = w0 + wa (1 - a)", ("w + wa <= 0",)),
    "cs2": ("dark energy's sound speed squared", ("cs2 >= 0",)),
    "Alens": ("lensing amplitude", ("Alens > 0",)),
    "deltazrei": ("width of reionisation", ("deltazrei > 0",)),
    "H0": ("km/s/Mpc", ()),
    "thetastar_100": ("100 thetastar", ()),
    "zrei": ("redshift of reionisation", ("zrei >= 0", "zrei < 50")),
    "sigma8": ("rms linear contrast today", ("sigma8 > 0",)),
    "omnuh2": ("Ων h²", ("omnuh2 >= 0",)),
    "omnuh2_active": ("Ων h², without a sterile neutrino", ("omnuh2_active >= 0",)),
    "HMCode_logT_AGN": ("strength of feedback", ()),
    "HMCode_A_baryon": ("halo concentration", ("HMCode_A_baryon > 0",)),
    "HMCode_eta_baryon": ("halo bloating", ()),
}
MEANINGS = {name: meaning for name, (meaning, _) in _OPTIONAL.items()}
CAMB_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("omk", "r", "wa", "nrun", "nrunrun", "ntrun", "meffsterile"), 0.0),
    "w": -1.0,
    "mnu": 0.06,
    "Alens": 1.0,
    "cs2": 1.0,
    "nnu": STANDARD_NNU,
    "TCMB": 2.7255,
    "deltazrei": 0.5,
    "HMCode_logT_AGN": 7.8,
    "HMCode_A_baryon": 3.13,
    "HMCode_eta_baryon": 0.603,
    "standard_neutrino_neff": STANDARD_NNU,
    "neutrino_hierarchy": "degenerate",
    "num_massive_neutrinos": 1,
    "halofit_version": "mead2020",
    "bbn_predictor": "PRIMAT_Yp_DH_ErrorMC_2024.dat",
    "pivot_scalar": 0.05,
    "pivot_tensor": 0.05,
    "DoLensing": True,
}


#: The versions of HMcode in which each of its parameters does something.
HMCODE_VERSIONS = {
    "HMCode_logT_AGN": ("mead2020_feedback",),
    **dict.fromkeys(("HMCode_A_baryon", "HMCode_eta_baryon"), ("mead2016", "mead", "mead2015")),
}
_OF_TENSORS = ("nt", "ntrun", "pivot_tensor", "max_l_tensor", "max_eta_k_tensor", "WantTensors")
_OF_CMB = (
    *("tau", "zrei", "deltazrei", "max_zrei", "Alens", "r", *_OF_TENSORS, "DoLensing", "lmax"),
    *("lens_potential_accuracy", "lens_output_margin", "max_eta_k", "k_eta_fac", "lSampleBoost"),
    *("max_l", "min_l_logl_sampling", "lens_k_eta_reference", "Accuracy.AccurateBB"),
)
_OF_NONLINEAR = ("halofit_version", *HMCODE_VERSIONS, "HMCode_wiggle_max_fnu")
_OF_PERTURBATIONS = ("logA", "ns", "nrun", "nrunrun", "pivot_scalar", "cs2", "kmax", "k_per_logint")


def idle_inputs(observables: Collection[str]) -> set[str]:
    """Return CAMB's inputs that change none of the observables of these names.

    Reionisation changes the matter spectra by under a part in 10^4, and counts as idle for them.
    """
    words = {word for name in observables for word in name.split("_")}
    if words & {"tt", "te", "ee", "bb", "pp", "loglike"}:
        return set()
    idle = set(_OF_CMB) - ({"tau", "zrei", "deltazrei"} if "zrei" in words else set())
    idle |= set() if "nonlinear" in words else set(_OF_NONLINEAR)
    grows = words & {"pk", "sigma8", "fsigma8", "transfer", "As", "mass"}
    return idle if grows else idle.union(_OF_PERTURBATIONS)


def idle_at_settings(halofit_version: str, *, tensors: bool, fluid: bool) -> dict[str, str]:
    """Return CAMB's inputs that it ignores at these settings, each with what it would need."""
    needs = {
        name: f'halofit_version = "{versions[0]}"'
        for name, versions in HMCODE_VERSIONS.items()
        if halofit_version not in versions
    }
    needs |= {} if tensors else dict.fromkeys(_OF_TENSORS, "tensors = true")
    return needs | ({} if fluid else {"cs2": 'dark_energy_model = "fluid"'})


def constraints_on(names: tuple[str, ...]) -> dict[str, str]:
    """Return the named constraints on these optional parameters."""
    return {
        f"{'lowest' if '>' in text else 'highest'}_{name}": text
        for name in names
        for text in _OPTIONAL.get(name, ("", ()))[1]
    }


def with_parameters(keywords: Values, names: tuple[str, ...], values: Values) -> dict[str, Any]:
    """Put the named parameters among CAMB's keywords. One with no value varies, and is left out."""
    others = {key: value for key, value in keywords.items() if key not in names}
    return others | {name: values[name] for name in names if name in values}
