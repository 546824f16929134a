"""The names of cosmological parameters, and the ones that people mistake for them."""

from collections.abc import Iterable

from emuherd.errors import suggest

#: Mira-Titan's parameters. The densities are Omega h^2, and omega_m includes the neutrinos.
MATTER_PARAMETERS = ("omega_m", "omega_b", "sigma8", "h", "ns", "w0", "wa", "omega_nu")
#: Those of Zheng et al.'s (2007) halo occupation distribution.
HOD_PARAMETERS = ("log_mmin", "sigma_logm", "log_m1", "alpha", "kappa")
#: Planck's, with curvature, tensors, w and the neutrino mass.
CMB_PARAMETERS = ("ombh2", "omch2", "theta_MC_100", "tau", "logA", "ns", "omk", "r", "w", "mnu")
#: HMcode's strength of baryonic feedback, and the observable that has it as its last axis.
FEEDBACK, FEEDBACK_RATIO = "HMCode_logT_AGN", "feedback_ratio"

#: Names that look like ours and mean another quantity.
_LOOKALIKES = {
    **{
        name: f"{ours} = Omega_{ours[6:]} h^2"
        for ours in ("omega_m", "omega_b", "omega_nu")
        for name in (ours.capitalize(), ours.title(), ours.replace("_", ""), f"Omega{ours[6:]}")
    },
    "H0": "h = H0 / (100 km/s/Mpc)",
    "As": "logA = ln(1e10 As)",
    "cosmomc_theta": "theta_MC_100 = 100 cosmomc_theta",
    "thetastar": "thetastar_100 = 100 thetastar",
    "mnu": "omega_nu = mnu / (93.04 eV)",
    "omnuh2": "mnu = 93.04 eV times omnuh2",
    "theta_s_100": "theta_MC_100, which is 100 times CAMB's cosmomc_theta",
}
#: Other names that people use for a parameter.
_SYNONYMS = {
    **dict.fromkeys(("neff", "n_eff"), "nnu"),
    **dict.fromkeys(("yp", "y_p", "y_he", "helium"), "YHe"),
    **dict.fromkeys(("running", "alpha_s"), "nrun"),
    **dict.fromkeys(("omega_k", "omegak"), "omk"),
}


def unknown_parameter(name: str, known: Iterable[str]) -> str:
    """A sentence that refuses a name, and says which of the known ones was meant."""
    names = list(known)
    meaning = _LOOKALIKES.get(name, "")
    if meaning and meaning.split()[0].rstrip(",") in names:
        return f"'{name}' is another quantity than the parameter here; convert it to {meaning}."
    meant = _SYNONYMS.get(str(name).lower(), str(name))
    return f"'{name}' is not a parameter here; {suggest(meant, names)}"
