"""Read a CAMB .ini file as a campaign around its model."""

import math
import re
from pathlib import Path

import numpy as np

from emuherd.errors import InputError
from emuherd.jobs.boltzmann.camb_options import CAMB_DEFAULTS
from emuherd.physics.constants import DENSITY_PER_EV, STANDARD_NNU
from emuherd_coordinator.starting.draft import Draft
from emuherd_coordinator.starting.ranges import around, rounded
from emuherd_coordinator.tables.text import read_lines

#: The file's keys, in lower case, for parameters.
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
_SETTINGS = {
    "accuracy_boost": "AccuracyBoost",
    "l_accuracy_boost": "lAccuracyBoost",
    "l_sample_boost": "lSampleBoost",
    "pivot_scalar": "pivot_scalar",
    "pivot_tensor": "pivot_tensor",
}
_HALOFIT = {2: "bird", 4: "takahashi", 5: "mead2016", 8: "mead2015", 9: "mead2020"}
_HALOFIT[10] = "mead2020_feedback"
_VARIED = ("ombh2", "omch2", "H0", "tau", "zrei", "logA", "ns")
#: These say where results go, or belong to what isn't computed.
_IDLE = re.compile(
    r".*output.*|transfer_(file|matterpower|redshift|num|interp|21cm).*|feedback_level|.*threads"
    r"|.*bispectrum.*|(counts|line|limber)_.*|derived_parameters|initial_power_num|use_mk"
)
#: What the job does anyway.
_AS_THE_JOB = dict(
    each.split("=")
    for each in """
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
_UNSTATED = {"helium_fraction": "0.24", "do_nonlinear": "0", "dark_energy_model": "fluid"}
_RECOMBINATION = re.compile(r"recfast_.*|[azw]gauss\d")
_DEEPEST = 8


class _Keys:
    """A file's values. Each is taken once, so that those left over can be named."""

    def __init__(self, path: Path) -> None:
        self._path = path
        # An empty value hides another file's, and then counts as left out.
        self.left = _UNSTATED | {key: text for key, text in _read(path, _DEEPEST).items() if text}

    def numbers(self, key: str) -> list[float]:
        text = self.left.pop(key, "")
        try:
            found = [float(each) for each in text.lower().replace("d", "e").split()]
        except ValueError:
            found = [math.nan]
        if not all(map(math.isfinite, found)):
            raise InputError(f"{self._path}: {key} is '{text[:40]}', which is not a number.")
        return found

    def number(self, key: str) -> float | None:
        return next(iter(self.numbers(key)), None)

    def flag(self, key: str, *, default: bool) -> bool:
        text = self.left.pop(key, "").lower().lstrip(".")
        return text.startswith(("t", "1")) if text else default


def read_ini(path: Path) -> Draft:
    keys, draft = _Keys(path), Draft(path.name)
    found: dict[str, float | None] = {}
    for key, name in _PARAMETERS.items():
        if (value := keys.number(key)) not in (None, (CAMB_DEFAULTS | {"nt": 0}).get(name)):
            found[name] = value
    if "H0" not in found:
        raise InputError(f"{path} has no 'hubble', so it is no CAMB .ini file; add that line.")
    if not keys.flag("use_physical", default=True):
        raise InputError(f"{path} has use_physical = F; give ombh2, omch2, omnuh2 and omk.")
    if keys.number("initial_condition") not in (None, 1) or not keys.flag(
        "reionization", default=True
    ):
        raise InputError(
            f"The job computes adiabatic models with reionisation, and {path} asks for another; "
            "change initial_condition or reionization."
        )
    found |= _neutrinos(
        keys, draft, (found.get("TCMB") or CAMB_DEFAULTS["TCMB"]) / CAMB_DEFAULTS["TCMB"]
    ) | _primordial(keys)
    depth, redshift = keys.number("re_optical_depth"), keys.number("re_redshift")
    by_depth = keys.flag("re_use_optical_depth", default=depth is not None)
    found["tau" if by_depth else "zrei"] = depth if by_depth else redshift
    for name, value in found.items():
        if value is not None:
            draft.parameters[name] = around(name, value) if name in _VARIED else rounded(value)
    varied = ", ".join(name for name in draft.parameters if name in _VARIED)
    draft.remarks.append(f"The file has no ranges, so {varied} vary around its values.")
    _settings(keys, draft)
    draft.complete()
    left = [
        f"{key} = {value}"
        for key, value in keys.left.items()
        if not (_IDLE.fullmatch(key) or _RECOMBINATION.fullmatch(key))
        and _AS_THE_JOB.get(key) != value.lower().removesuffix(".0")
    ]
    left += ["the constants of RECFAST"] * any(map(_RECOMBINATION.fullmatch, keys.left))
    if left:
        draft.remarks.append(f"Left behind, for the job's defaults: {'; '.join(left)}.")
    return draft


def _neutrinos(keys: _Keys, draft: Draft, warmth: float) -> dict[str, float | None]:
    massless, massive = keys.number("massless_neutrinos"), keys.numbers("massive_neutrinos")
    weights = keys.numbers("nu_mass_degeneracies")
    shared = keys.flag("share_delta_neff", default=True) or not weights
    nnu = None if massless is None else massless + sum(massive if shared else weights)
    keys.number("nu_mass_eigenstates")
    if len(massive) > 1 or not draft.carry("num_massive_neutrinos", int(sum(massive)) or 1):
        draft.carry("num_massive_neutrinos", min(int(sum(massive)), 3))
        draft.remarks.append(
            "Left behind: the neutrinos' mass eigenstates. Their masses are equal."
        )
    density = keys.number("omnuh2")
    return {
        "mnu": None if density is None else float(f"{density / DENSITY_PER_EV / warmth**3:.5g}"),
        "nnu": None if nnu is None or math.isclose(nnu, STANDARD_NNU) else nnu,
    }


def _primordial(keys: _Keys) -> dict[str, float | None]:
    amplitude, ratio = keys.number("scalar_amp"), keys.number("initial_ratio")
    if amplitude is not None and not 0 < amplitude < 1e-6:
        raise InputError(f"scalar_amp = {amplitude:g} is no primordial amplitude; give As itself.")
    if not keys.flag("get_tensor_cls", default=False):
        ratio = 0.0
        keys.left = {key: value for key, value in keys.left.items() if "tensor" not in key}
    return {"logA": amplitude and math.log(1e10 * amplitude), "r": ratio}


def _settings(keys: _Keys, draft: Draft) -> None:
    draft.spectra = keys.flag("get_scalar_cls", default=True)
    if keys.flag("get_transfer", default=False):
        h = np.mean(draft.parameters["H0"]) / 100
        kmax = (keys.number("transfer_kmax") or 2) * float(h)  # It is in h/Mpc.
        draft.settings |= {"matter": True, "k": [0.001, float(f"{min(max(kmax, 0.1), 20):.2g}")]}
        asked = [key for key in keys.left if key.startswith("transfer_redshift")]
        highest = max((keys.number(key) or 0 for key in asked), default=0)
        draft.settings |= {"z": [0.0, min(highest, 10.0)]} if highest > 5 else {}
        if kmax > 20 or highest > 10:
            draft.remarks.append("Left behind: the spectrum beyond k = 20/Mpc and z = 10.")
    typed = dict(keys.left)
    values: dict[str, tuple[str, object]] = {
        key: (name, keys.number(key)) for key, name in _SETTINGS.items()
    }
    lmax, version = keys.number("l_max_scalar"), keys.number("halofit_version")
    values |= {
        "l_max_scalar": ("lmax", lmax and int(lmax)),
        "halofit_version": ("halofit_version", version and _HALOFIT.get(int(version), "")),
        "dark_energy_model": ("dark_energy_model", keys.left.pop("dark_energy_model", "").lower()),
    }
    for key, (name, value) in values.items():
        if key in typed and not draft.carry(name, value):
            keys.left[key] = typed[key]


def _read(path: Path, depth: int) -> dict[str, str]:
    """A file's own values come first, then those that it includes, and its defaults last."""
    if not depth:
        raise InputError(f"{path} includes itself, or too long a chain of files.")
    own: dict[str, str] = {}
    others: dict[str, dict[str, str]] = {"include": {}, "default": {}}
    for line in read_lines(path):
        if (line := line.partition("#")[0].strip()).upper() == "END":
            break
        if found := re.fullmatch(r"(?i)(default|include)\((.+)\)", line):
            how = found[1].lower()
            others[how] = _read(path.parent / found[2].strip(), depth - 1) | others[how]
        elif (parts := line.partition("="))[1]:
            key = parts[0].strip().lower().removesuffix("(1)")
            if own.setdefault(key, value := parts[2].strip()) != value:
                raise InputError(f"{path} gives {key} twice; keep one.")
    return others["default"] | others["include"] | own
