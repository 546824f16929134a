"""Read a Cobaya YAML as a campaign, by asking Cobaya what it would have CAMB compute."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from emuherd.arrays import Array
from emuherd.cobaya.names import CMB_ALIASES, RENAMED, derivations
from emuherd.cobaya.needs import Needs
from emuherd.errors import InputError, listed
from emuherd.jobs.boltzmann.camb_options import idle_inputs
from emuherd.jobs.boltzmann.cmb import HIGHEST_DISTANCE_Z, HIGHEST_Z, LOWEST_K, CmbJob
from emuherd.jobs.boltzmann.cmb_outputs import EXTRA_DERIVED, MATTER, SPECTRA
from emuherd.jobs.boltzmann.extra_args import HIGHEST_LMAX, lenses_nonlinearly, plain_keywords
from emuherd_coordinator.inference import priors
from emuherd_coordinator.inference.cobaya_calls import open_model
from emuherd_coordinator.starting.draft import CampaignDraft
from emuherd_coordinator.starting.ranges import rounded

# isort: split
from cobaya.model import Model
from cobaya.theories.camb import CAMB

#: What CAMB takes where Cobaya tells it nothing: kmax in 1/Mpc, the tensors' reach, and zrei.
_KMAX, _TENSOR_REACH, _ZREI = 1.2, {"max_l_tensor": 600, "max_eta_k_tensor": 1200.0}, 10.0
_LEAST_LMAX, _LEAST_ZMAX, _TRANSFER_K = 10, 1.0, (0.001, 2.0)
#: The theory honours these itself, or the job's settings follow from them.
_TAKEN_APART = ("theta_H0_range", "NonLinear", "DoLensing", "WantTensors", "lmax", "kmax")


def read_cobaya(info: Mapping[str, Any], source: str) -> tuple[CampaignDraft, str]:
    """Draft a campaign whose job gives what CAMB would in this input. Also name that theory."""
    model = open_model(info)
    theory = _camb_theory(model, source)
    draft, needs = CampaignDraft(source, follows_posterior=True), _needs(theory)
    passed = [*theory.input_params, *model.theory["camb.transfers"].input_params]
    constants = model.parameterization.constant_params()
    keywords = theory.extra_args | theory.nonlin_args | theory.initial_power_args
    keywords = plain_keywords(keywords | {n: constants[n] for n in passed if n in constants})
    varied = [name for name in passed if name not in constants]
    _take_outputs(draft, needs, keywords, theory, passed)
    idle = idle_inputs(draft.observables)
    for name, values in priors.input_values(model, priors.start_ranges(model), varied).items():
        _take_parameter(draft, theory.translate_param(name), values, idle)
    if refused := [
        f"{name} = {value}"
        for name, value in keywords.items()
        if not _take_keyword(draft, theory.translate_param(name), value, idle)
    ]:
        raise InputError(
            f"{source} gives CAMB {', '.join(refused)}, which the job 'cmb' doesn't take; remove "
            "what doesn't change your model, or use CAMB itself."
        )
    _take_defaults(draft, theory, idle)
    _check_derived(draft, needs)
    return draft, theory.get_name()


def _check_derived(draft: CampaignDraft, needs: Needs) -> None:
    """Refuse any other attribute of CAMB's, which Cobaya gives to a YAML that declares it."""
    given = {*draft.parameters, *draft.observables}
    if lacking := sorted(needs.scalars - given - derivations(draft.parameters, given).keys()):
        raise InputError(
            f"{draft.source} asks CAMB for {listed(lacking)}, which emuherd doesn't derive; leave "
            "that out, or use CAMB itself."
        )


def _check_redshifts(needs: Needs, names: Iterable[str], limit: float, source: str) -> None:
    for name in names:
        if (z := needs.highest("z", [name])) > limit:
            raise InputError(
                f"{source} needs {name} up to z = {z:g}, and the job ends it at z = {limit}; ask "
                "for less, or use CAMB itself."
            )


def _camb_theory(model: Model, source: str) -> CAMB:
    found = [theory for theory in model.theory.values() if type(theory) is CAMB]
    if len(found) != 1:
        raise InputError(
            f"{source} has no 'camb' under 'theory', and only CAMB can be carried over."
        )
    theory = found[0]
    others = [
        name for name in ("external_primordial_pk", "use_non_linear_ratio") if getattr(theory, name)
    ]
    if others := others or [*theory.requires, *model.theory["camb.transfers"].requires]:
        raise InputError(
            f"In {source}, CAMB takes {listed(others)} from another theory, and a campaign gives "
            "it only parameters; use CAMB itself."
        )
    return theory


def _needs(theory: CAMB) -> Needs:
    """All that Cobaya has asked of CAMB, which files a spectrum's variables in its key."""
    needs = Needs()
    for key, wanted in theory.requested().items():
        if isinstance(key, tuple):
            needs.add(key[0], wanted | {"vars_pairs": [key[-2:]]})
        else:
            needs.add(key, wanted)
    return needs


def _take_outputs(
    draft: CampaignDraft, needs: Needs, keywords: Mapping[str, Any], theory: CAMB, passed: list[str]
) -> None:
    """Set what the job computes, and how far in ell, k and z."""
    matter = sorted(name for name in needs.observables if "_pk" in name)
    growth = theory.needs_perts and bool(theory.extra_args.keys() & {"redshifts", "kmax"})
    scalars = {RENAMED.get(name, name) for name in needs.scalars}
    scalars |= {"omnuh2"} if "omeganu" in scalars else set()
    extra = [n for n in EXTRA_DERIVED if n in scalars and n != "As" and n not in passed]
    extra += [name for name in matter if name not in MATTER]
    draft.needed = [*sorted(needs.observables), *extra, *sorted(scalars), "As"]
    if "unlensed_Cl" in needs.lmax:
        draft.needed += [f"{name}_{part}" for name in SPECTRA for part in ("unlensed", "tensor")]
    if "lensed_scal_Cl" in needs.lmax:
        draft.needed += [f"{name}_scalar" for name in SPECTRA]
    _check_redshifts(needs, [*matter, "fsigma8"], HIGHEST_Z, draft.source)
    _check_redshifts(needs, sorted(needs.observables), HIGHEST_DISTANCE_Z, draft.source)
    zmax = max(needs.highest("z", ["fsigma8", *matter]), _LEAST_ZMAX)
    draft.settings |= {"z": [0.0, _just_above(zmax)]}
    if (furthest := needs.highest("z")) > zmax:
        draft.settings["distance_zmax"] = _just_above(furthest)
    draft.settings |= {"extra_outputs": extra} if extra else {}
    draft.settings |= _of_spectra(keywords, draft.source) if needs.lmax else {"spectra": False}
    if not growth:
        draft.settings["growth"] = False
        return
    if (cut := theory.extra_args.get("Transfer.kmax", np.inf)) < needs.highest("k"):
        raise InputError(  # CAMB sets it after the kmax that Cobaya gives.
            f"In {draft.source}, Transfer.kmax ends CAMB's spectra at k = {cut:g}, short of the "
            f"{needs.highest('k'):g} that is asked for; remove it from extra_args."
        )
    kmax = float(max(keywords.get("kmax", _KMAX), needs.highest("k")))
    k = (LOWEST_K, kmax) if matter else (_TRANSFER_K[0], min(_TRANSFER_K[1], kmax))
    draft.settings |= {"k": list(k), **({"matter": True} if matter else {})}
    draft.settings["extra_args"] = draft.settings.get("extra_args", {}) | {"kmax": kmax}


def _of_spectra(keywords: Mapping[str, Any], source: str) -> dict[str, Any]:
    """The job's settings with which CAMB computes the CMB's spectra just as for Cobaya."""
    if (lmax := max(int(keywords["lmax"]), _LEAST_LMAX)) > HIGHEST_LMAX:
        raise InputError(
            f"{source} needs spectra to ell = {lmax}, and the job ends at {HIGHEST_LMAX}."
        )
    accuracy = keywords.get("lens_potential_accuracy")
    lensing = "nonlinear" if lenses_nonlinearly(keywords) else "linear"
    return {
        "lmax": lmax,
        "lensing": lensing if keywords.get("DoLensing", True) else "none",
        "lens_potential_accuracy": max(4.0, (lmax - 1500) / 500) if accuracy is None else accuracy,
        "extra_args": {"lmax": lmax},
    }


def _just_above(z: float) -> float:
    return float(np.ceil(100 * z) / 100)


def _job_parameter(name: str) -> tuple[str, Any]:
    """The job's name for one of CAMB's inputs, or "" if it is no parameter; and the conversion."""
    own, convert = CMB_ALIASES.get(name, (name, np.asarray))
    return own if own in (*CmbJob.parameters, *CmbJob.optional) else "", convert


def _take_parameter(draft: CampaignDraft, name: str, values: Array, idle: set[str]) -> None:
    """Give the draft the range of one input that follows from sampled parameters."""
    own, convert = _job_parameter(name)
    if (own or name) in idle:
        return
    if not own:
        raise InputError(
            f"{draft.source} varies CAMB's {name}, which no campaign can; fix its value."
        )
    if not np.isfinite(values).any():
        raise InputError(f"In {draft.source}, {name} has no value near the parameters' 'ref'.")
    low, high = (rounded(float(convert(end(values)))) for end in (np.nanmin, np.nanmax))
    draft.parameters[own] = (low, high) if low < high else low


def _take_keyword(draft: CampaignDraft, name: str, value: Any, idle: set[str]) -> bool:
    """Give the draft one of CAMB's inputs that has a single value. False if the job can't."""
    own, convert = _job_parameter(name)
    value = value.item() if isinstance(value, np.generic) else value
    if (own or name) in idle or name in _TAKEN_APART or value is None:
        return True
    if own and isinstance(value, int | float):
        draft.parameters[own] = rounded(float(convert(value)))
        return True
    return draft.take_setting(name, value)


def _take_defaults(draft: CampaignDraft, theory: CAMB, idle: set[str]) -> None:
    """Fill in what CAMB and Cobaya would, where the job's own defaults are others."""
    given = draft.parameters
    if not given.keys() & {"theta_MC_100", "thetastar_100", "H0"}:
        raise InputError(f"{draft.source} has no H0, cosmomc_theta or thetastar; CAMB needs one.")
    if given.get("wa") == 0:  # Any constant w is a fluid's too, and needs no constraint.
        del given["wa"]
    if "wa" in given:
        draft.settings.setdefault("dark_energy_model", "fluid")
    if "omnuh2" in given:  # It takes the place of any mass.
        given.pop("mnu", None)
    if "tau" not in idle and not given.keys() & {"tau", "zrei"}:
        given["zrei"] = _ZREI
        draft.notes.append(f"tau is not given, so reionisation is at z = {_ZREI:g}, as in CAMB.")
    for name, value in _cobayas_keywords(theory, given, idle):
        draft.settings["extra_args"] = {name: value} | draft.settings["extra_args"]
    if given.get("r") and "nt" not in given:
        draft.settings["inflation_consistency"] = True
    draft.fill_defaults(idle)


def _cobayas_keywords(
    theory: CAMB, given: Mapping[str, Any], idle: set[str]
) -> Iterator[tuple[str, Any]]:
    if theory.extra_attrs.get("Accuracy.AccurateBB") and "r" not in idle:
        yield "Accuracy.AccurateBB", True
    yield from _TENSOR_REACH.items() if given.get("r") else ()
