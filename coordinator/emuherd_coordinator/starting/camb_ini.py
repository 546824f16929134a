"""Read a CAMB .ini file as a campaign around its model."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from emuherd.errors import InputError
from emuherd.jobs.boltzmann.camb_options import CAMB_DEFAULTS
from emuherd.jobs.boltzmann.cmb import HIGHEST_Z, CmbJob
from emuherd.jobs.boltzmann.cmb_outputs import MATTER
from emuherd.jobs.boltzmann.extra_args import HIGHEST_K, HIGHEST_LMAX, KEYWORDS
from emuherd.physics.constants import DENSITY_PER_EV, STANDARD_NNU
from emuherd_coordinator.starting.draft import RENAMED_SETTINGS, CampaignDraft
from emuherd_coordinator.starting.ranges import VARIED, range_around, rounded
from emuherd_coordinator.tables.text import read_lines

#: The campaign's name for each parameter, by the file's key in lower case.
_PARAMETERS = {
    "hubble": "H0",
    "ombh2": "ombh2",
    "omch2": "omch2",
    "omk": "omk",
    "w": "w",
    "wa": "wa",
    "cs2_lam": "cs2",
    "temp_cmb": "TCMB",
    "helium_fraction": "YHe",
    "alens": "Alens",
    "scalar_spectral_index": "ns",
    "scalar_nrun": "nrun",
    "scalar_nrunrun": "nrunrun",
    "tensor_spectral_index": "nt",
    "tensor_nrun": "ntrun",
    "re_delta_redshift": "deltazrei",
    "hmcode_logt_agn": "HMCode_logT_AGN",
    "hmcode_a_baryon": "HMCode_A_baryon",
    "hmcode_eta_baryon": "HMCode_eta_baryon",
}
#: The name in CAMB's Python for each numerical setting, by the file's key.
_SETTINGS = {key: name for name, key in RENAMED_SETTINGS.items()}
_SETTINGS |= {"pivot_scalar": "pivot_scalar", "pivot_tensor": "pivot_tensor"}
_HALOFIT = {2: "bird", 4: "takahashi", 5: "mead2016", 8: "mead2015", 9: "mead2020"}
_HALOFIT[10] = "mead2020_feedback"
#: An acoustic angle may stand in place of `hubble`.
_ANGLES = {"cosmomc_theta": "theta_MC_100", "thetastar": "thetastar_100"}
#: The name in CAMB's Python for each switch of accuracy, by the file's key.
_FLAGS = {
    "accurate_bb": "Accuracy.AccurateBB",
    "accurate_polarization": "Accuracy.AccuratePolarization",
    "accurate_reionization": "Accuracy.AccurateReionization",
    "do_late_rad_truncation": "DoLateRadTruncation",
    "accurate_massive_neutrino_transfers": "accurate_massive_neutrino_transfers",
    "include_helium_fullreion": "Reion.include_helium_fullreion",
    "use_cl_spline_template": "use_cl_spline_template",
}
#: The same for further numbers.
_KEYWORDS = {
    "l_max_tensor": "max_l_tensor",
    "k_eta_max_tensor": "max_eta_k_tensor",
    "transfer_k_per_logint": "k_per_logint",
    "kmax_boost": "Accuracy.KmaxBoost",
    **{name.lower(): name for name in ("min_l_logl_sampling", "max_zrei", "HMCode_wiggle_max_fnu")},
    **{
        f"re_helium_{end}": f"Reion.helium_{end}"
        for end in ("redshift", "delta_redshift", "redshiftstart")
    },
}
#: These keys say where results go, or belong to what isn't computed.
_IRRELEVANT = re.compile(
    r".*output.*|transfer_(file|matterpower|redshift|num|interp|21cm).*|feedback_level|.*threads"
    r"|.*bispectrum.*|(counts|line|limber)_.*|derived_parameters|initial_power_num|use_mk"
)
#: What the job does anyway, so that a file which asks for it needs no note.
_JOB_DEFAULTS = dict(
    pair.split("=")
    for pair in """
    get_vector_cls=f cobe_normalize=f do21cm=f want_cmb=t want_cmb_lensing=t do_tensor_neutrinos=t
    transfer_high_precision=t lensing_method=1 nu_mass_fractions=1 evolve_baryon_cs=f
    evolve_delta_xe=f evolve_delta_ts=f l_min=2 massive_nu_approx=3 reion_include_heating=f
    reion_temperature=10000 re_ionization_frac=-1 recombination_model=recfast doredshiftlensing=f
    num_redshiftwindows=0 nonlinear_model=halofit vector_mode=0
    """.split()  # noqa: SIM905
)
#: What CAMB takes for a key that a file leaves out, where its Python interface takes another.
_INI_DEFAULTS = {"helium_fraction": "0.24", "dark_energy_model": "fluid"}
_K_ETA_PER_ELL = KEYWORDS["k_eta_fac"].default
_K_ETA_PER_ACCURACY = KEYWORDS["lens_k_eta_reference"].default
_RECOMBINATION = re.compile(r"recfast_.*|[azw]gauss\d")


class _IniValues:
    """An .ini file's values. Each is removed as it is read, so the `unread` can be reported."""

    def __init__(self, path: Path) -> None:
        self._path = path
        # An empty value hides another file's, and then counts as left out.
        self.unread = _INI_DEFAULTS | {key: text for key, text in _read(path).items() if text}

    def numbers(self, key: str) -> list[float]:
        text = self.unread.pop(key, "")
        try:
            numbers = [float(word) for word in text.lower().replace("d", "e").split()]
        except ValueError:
            numbers = [math.nan]
        if not all(map(math.isfinite, numbers)):
            raise InputError(f"{self._path}: {key} is '{text[:40]}', which is not a number.")
        return numbers

    def number(self, key: str) -> float | None:
        return next(iter(self.numbers(key)), None)

    def flag(self, key: str, *, default: bool) -> bool:
        text = self.unread.pop(key, "").lower().lstrip(".")
        return text.startswith(("t", "1")) if text else default


def read_ini(path: Path) -> CampaignDraft:
    """A campaign in which LCDM's parameters vary around the file's model, and others are fixed."""
    ini, draft = _IniValues(path), CampaignDraft(path.name)
    parameters: dict[str, float | None] = {}
    for key, name in _PARAMETERS.items():
        if (value := ini.number(key)) not in (None, (CAMB_DEFAULTS | {"nt": 0}).get(name)):
            parameters[name] = value
    for key, name in _ANGLES.items():
        if angle := ini.number(key):  # It is about 0.0104, and some write 100 times that.
            parameters[name] = 100 * angle if angle < 0.1 else angle
    if len(parameters.keys() & {"H0", *_ANGLES.values()}) != 1:
        raise InputError(f"{path} must have just one of hubble, thetastar and cosmomc_theta.")
    if not ini.flag("use_physical", default=True):
        raise InputError(f"{path} has use_physical = F; give ombh2, omch2, omnuh2 and omk.")
    adiabatic = ini.number("initial_condition") in (None, 1)
    if not adiabatic or not ini.flag("reionization", default=True):
        raise InputError(
            f"The job computes adiabatic models with reionisation, and {path} asks for another; "
            "change initial_condition or reionization."
        )
    t_cmb_ratio = (parameters.get("TCMB") or CAMB_DEFAULTS["TCMB"]) / CAMB_DEFAULTS["TCMB"]
    parameters |= _neutrinos(ini, draft, t_cmb_ratio) | _primordial(ini)
    tau, zrei = ini.number("re_optical_depth"), ini.number("re_redshift")
    use_tau = ini.flag("re_use_optical_depth", default=tau is not None)
    parameters |= {"tau": tau} if use_tau else {"zrei": zrei}
    for name, value in parameters.items():
        if value is not None:
            draft.parameters[name] = range_around(name, value) if name in VARIED else rounded(value)
    varied = ", ".join(name for name in draft.parameters if name in VARIED)
    draft.notes.append(f"The file has no ranges, so {varied} vary around its values.")
    _take_settings(ini, draft)
    draft.fill_defaults()
    left = [
        f"{key} = {value}"
        for key, value in ini.unread.items()
        if not (_IRRELEVANT.fullmatch(key) or _RECOMBINATION.fullmatch(key))
        and _JOB_DEFAULTS.get(key) != value.lower().removesuffix(".0")
    ]
    left += ["the constants of RECFAST"] if any(map(_RECOMBINATION.fullmatch, ini.unread)) else []
    if left:
        draft.notes.append(f"Left behind, for the job's defaults: {'; '.join(left)}.")
    return draft


def _neutrinos(
    ini: _IniValues, draft: CampaignDraft, t_cmb_ratio: float
) -> dict[str, float | None]:
    """The neutrinos' total mass and N_eff. The job has one mass for all the massive ones."""
    massless, massive = ini.number("massless_neutrinos"), ini.numbers("massive_neutrinos")
    degeneracies = ini.numbers("nu_mass_degeneracies")
    shared = ini.flag("share_delta_neff", default=True) or not degeneracies
    nnu = None if massless is None else massless + sum(massive if shared else degeneracies)
    ini.number("nu_mass_eigenstates")  # Read only so that it isn't reported.
    if len(massive) > 1 or not draft.take_setting("num_massive_neutrinos", int(sum(massive)) or 1):
        draft.take_setting("num_massive_neutrinos", min(int(sum(massive)), 3))
        draft.notes.append("Left behind: the neutrinos' mass eigenstates. Their masses are equal.")
    density = ini.number("omnuh2")
    mnu = None if density is None else rounded(density / DENSITY_PER_EV / t_cmb_ratio**3, 5)
    return {"mnu": mnu, "nnu": None if nnu is None or math.isclose(nnu, STANDARD_NNU) else nnu}


def _primordial(ini: _IniValues) -> dict[str, float | None]:
    """The scalar amplitude as logA, and r, which is zero unless the file computes tensors."""
    amplitude, ratio = ini.number("scalar_amp"), ini.number("initial_ratio")
    if amplitude is not None and not 0 < amplitude < 1e-6:
        raise InputError(f"scalar_amp = {amplitude:g} is no primordial amplitude; give As itself.")
    if not ini.flag("get_tensor_cls", default=False):
        ratio = 0.0
        ini.unread = {key: value for key, value in ini.unread.items() if "tensor" not in key}
    return {"logA": amplitude and math.log(1e10 * amplitude), "r": ratio}


def _take_settings(ini: _IniValues, draft: CampaignDraft) -> None:
    """Take what to compute, and how accurately. A setting that the job refuses stays unread."""
    if ini.flag("get_scalar_cls", default=True):
        _take_lensing(ini, draft)
    else:
        draft.settings["spectra"], draft.parameters["r"] = False, 0.0
    if ini.flag("get_transfer", default=False):
        h = np.mean(draft.parameters.get("H0", 70)) / 100
        kmax = (ini.number("transfer_kmax") or 2) * float(h)  # It is in h/Mpc.
        k = [0.001, rounded(min(max(kmax, 0.1), HIGHEST_K), 2)]
        draft.settings, draft.needed = draft.settings | {"matter": True, "k": k}, list(MATTER)
        redshifts = [key for key in ini.unread if key.startswith("transfer_redshift")]
        zmax = max((ini.number(key) or 0 for key in redshifts), default=0)
        draft.settings |= {"z": [0.0, min(zmax, float(HIGHEST_Z))]} if zmax > 5 else {}
        if kmax > HIGHEST_K or zmax > HIGHEST_Z:
            draft.notes.append(f"Left behind: k above {HIGHEST_K}/Mpc, and z above {HIGHEST_Z}.")
    ini.number("do_nonlinear")  # The job gives both matter spectra.
    original = dict(ini.unread)
    numbers = {key: (name, ini.number(key)) for key, name in _SETTINGS.items()}
    version = ini.number("halofit_version")
    others = {
        "halofit_version": ("halofit_version", version and _HALOFIT.get(int(version), "")),
        "dark_energy_model": ("dark_energy_model", ini.unread.pop("dark_energy_model").lower()),
    }
    further = {key: (name, ini.flag(key, default=False)) for key, name in _FLAGS.items()}
    further |= {key: (name, _whole(ini.number(key))) for key, name in _KEYWORDS.items()}
    for key, (name, value) in [*numbers.items(), *others.items(), *further.items()]:
        usual = name in KEYWORDS and value == KEYWORDS[name].default and "tensor" not in name
        if key in original and not usual and not draft.take_setting(name, value):
            ini.unread[key] = original[key]


def _take_lensing(ini: _IniValues, draft: CampaignDraft) -> None:
    """Take the highest multipole, and the lensing, which a file must ask for."""
    lmax = int(ini.number("l_max_scalar") or CmbJob.model_fields["lmax"].default)
    if not draft.take_setting("lmax", lmax):
        raise InputError(f"l_max_scalar = {lmax} is beyond the job, which ends at {HIGHEST_LMAX}.")
    nonlinear = "nonlinear" if ini.number("do_nonlinear") in (2, 3) else "linear"
    lensing = nonlinear if ini.flag("do_lensing", default=False) else "none"
    # CAMB then goes as far in k as the multipoles need, or as the file says.
    draft.settings |= {"lensing": lensing, "lens_potential_accuracy": 0}
    if (reach := ini.number("k_eta_max_scalar") or 0) > _K_ETA_PER_ELL * lmax:
        draft.settings["lens_potential_accuracy"] = rounded(reach / _K_ETA_PER_ACCURACY, 6)


def _whole(number: float | None) -> Any:
    return int(number) if number is not None and number.is_integer() else number


def _read(path: Path, depth: int = 8) -> dict[str, str]:
    """A file's values by key. Its own override its INCLUDE files', and those its DEFAULT files'."""
    if not depth:
        raise InputError(f"{path} includes itself, or too long a chain of files.")
    values: dict[str, str] = {}
    others: dict[str, dict[str, str]] = {"include": {}, "default": {}}
    for line in read_lines(path):
        if (line := line.partition("#")[0].strip()).upper() == "END":
            break
        key, equals, value = (part.strip() for part in line.partition("="))
        if match := re.fullmatch(r"(?i)(default|include)\((.+)\)", line):
            kind = match[1].lower()
            others[kind] = _read(path.parent / match[2].strip(), depth - 1) | others[kind]
        elif equals:
            key = key.lower().removesuffix("(1)")
            if values.setdefault(key, value) != value:
                raise InputError(f"{path} gives {key} twice; keep one.")
    return others["default"] | others["include"] | values
