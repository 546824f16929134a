"""Read a CAMB .ini file as a campaign around its model."""

import math
import re
from pathlib import Path

import numpy as np

from emuherd.errors import InputError
from emuherd.jobs.boltzmann.camb_options import CAMB_DEFAULTS
from emuherd.physics.constants import DENSITY_PER_EV, STANDARD_NNU
from emuherd_coordinator.starting.draft import RENAMED_SETTINGS, CampaignDraft
from emuherd_coordinator.starting.ranges import range_around, rounded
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
_VARIED = ("ombh2", "omch2", "H0", "tau", "zrei", "logA", "ns")
#: These keys say where results go, or belong to what isn't computed.
_IRRELEVANT = re.compile(
    r".*output.*|transfer_(file|matterpower|redshift|num|interp|21cm).*|feedback_level|.*threads"
    r"|.*bispectrum.*|(counts|line|limber)_.*|derived_parameters|initial_power_num|use_mk"
)
#: What the job does anyway, so that a file which asks for it needs no note.
_JOB_DEFAULTS = dict(
    pair.split("=")
    for pair in """
    get_vector_cls=f cobe_normalize=f do21cm=f accurate_bb=f do_lensing=t want_cmb=t
    want_cmb_lensing=t accurate_polarization=t accurate_reionization=t do_late_rad_truncation=t
    do_tensor_neutrinos=t transfer_high_precision=t transfer_k_per_logint=0
    lensing_method=1 nu_mass_fractions=1 evolve_baryon_cs=f evolve_delta_xe=f evolve_delta_ts=f
    l_min=2 min_l_logl_sampling=5000 massive_nu_approx=3 reion_include_heating=f max_zrei=50
    reion_temperature=10000 include_helium_fullreion=t re_ionization_frac=-1 re_helium_redshift=3.5
    re_helium_delta_redshift=0.4 re_helium_redshiftstart=5.5 recombination_model=recfast
    doredshiftlensing=f kmax_boost=1 num_redshiftwindows=0 accurate_massive_neutrino_transfers=f
    nonlinear_model=halofit hmcode_wiggle_max_fnu=0.01 use_cl_spline_template=t vector_mode=0
    do_nonlinear=3
    """.split()  # noqa: SIM905
)
#: What CAMB takes for a key that a file leaves out, where its Python interface takes another.
_INI_DEFAULTS = {"helium_fraction": "0.24", "do_nonlinear": "0", "dark_energy_model": "fluid"}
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
    if "H0" not in parameters:
        raise InputError(f"{path} has no 'hubble', so it is no CAMB .ini file; add that line.")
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
            draft.parameters[name] = (
                range_around(name, value) if name in _VARIED else rounded(value)
            )
    varied = ", ".join(name for name in draft.parameters if name in _VARIED)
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
    draft.spectra = ini.flag("get_scalar_cls", default=True)
    if ini.flag("get_transfer", default=False):
        h = np.mean(draft.parameters["H0"]) / 100
        kmax = (ini.number("transfer_kmax") or 2) * float(h)  # It is in h/Mpc.
        draft.settings |= {"matter": True, "k": [0.001, rounded(min(max(kmax, 0.1), 20), 2)]}
        redshifts = [key for key in ini.unread if key.startswith("transfer_redshift")]
        zmax = max((ini.number(key) or 0 for key in redshifts), default=0)
        draft.settings |= {"z": [0.0, min(zmax, 10.0)]} if zmax > 5 else {}
        if kmax > 20 or zmax > 10:
            draft.notes.append("Left behind: the spectrum beyond k = 20/Mpc and z = 10.")
    original = dict(ini.unread)
    numbers = {key: (name, ini.number(key)) for key, name in _SETTINGS.items()}
    lmax, version = ini.number("l_max_scalar"), ini.number("halofit_version")
    others = {
        "l_max_scalar": ("lmax", lmax and int(lmax)),
        "halofit_version": ("halofit_version", version and _HALOFIT.get(int(version), "")),
        "dark_energy_model": ("dark_energy_model", ini.unread.pop("dark_energy_model").lower()),
    }
    for key, (name, value) in [*numbers.items(), *others.items()]:
        if key in original and not draft.take_setting(name, value):
            ini.unread[key] = original[key]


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
