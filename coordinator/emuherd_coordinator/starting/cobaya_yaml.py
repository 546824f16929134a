"""Read a Cobaya YAML as a campaign."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from emuherd.cobaya.names import CMB_ALIASES, RENAMED
from emuherd.errors import InputError
from emuherd.jobs.boltzmann.camb_options import CAMB_DEFAULTS
from emuherd.jobs.boltzmann.cmb import HIGHEST_LMAX, CmbJob
from emuherd_coordinator.inference.cobaya_calls import calling_cobaya, read_yaml
from emuherd_coordinator.starting.draft import CampaignDraft
from emuherd_coordinator.starting.formulas import Formula, FormulaError
from emuherd_coordinator.starting.ranges import narrowed, rounded

# isort: split
from cobaya.parameterization import expand_info_param
from cobaya.tools import get_scipy_1d_pdf

_SIX_SIGMA_TAIL = 1e-9
_MAX_ARGUMENTS, _GRID_POINTS = 8, 10_000
_NEEDS_NO_CMB = re.compile(r"(?i)(bao|sn|H0|des_y\d)\b")
_NEEDS_MATTER_POWER = re.compile(r"(?i)des_y|kids|hsc|shear|lss|galaxy|Pk_grid|Pk_interp")
#: CAMB's inputs that are no parameter here, and what to give for them.
_REPLACEMENTS = {"sigma8": "logA", "omnuh2": "mnu", "omnuh2_active": "mnu"}
_Parameters = Mapping[str, Mapping[str, Any]]


class _Extent(NamedTuple):
    """The least and the greatest value of one of the YAML's parameters, and its reference value."""

    low: float
    high: float
    centre: float | None


@dataclass(frozen=True)
class CobayaInput:
    """A Cobaya YAML, `info`, and the campaign that was drafted from it.

    Attributes
    ----------
    inputs
        The parameters that have a prior or a value, each in Cobaya's full form.
    extra_args
        CAMB's `extra_args`, as the emulator's theory is to get them.
    """

    info: Mapping[str, Any]
    draft: CampaignDraft
    inputs: _Parameters
    extra_args: dict[str, Any]


def read_cobaya(path: Path) -> CobayaInput:
    """CampaignDraft a campaign whose emulator can take the place of CAMB in this YAML."""
    info, draft = read_yaml(path), CampaignDraft(path.name)
    if "camb" not in _block(info, "theory"):
        raise InputError(f"{path} has no 'camb' under 'theory', and only CAMB can be carried over.")
    with calling_cobaya():
        params = {n: expand_info_param(spec) for n, spec in _block(info, "params").items()}
    inputs = {name: spec for name, spec in params.items() if spec.keys() & {"prior", "value"}}
    options = _block(info["theory"], "camb")
    arguments = _block(options, "extra_args")
    _take_likelihoods(draft, info)
    _take_parameters(draft, inputs)
    kept = {name: value for name, value in arguments.items() if _take_extra_arg(draft, name, value)}
    if not draft.parameters.keys() & {"theta_MC_100", "thetastar_100", "H0"}:
        raise InputError(f"{draft.source} has no H0, cosmomc_theta or thetastar; CAMB needs one.")
    draft.fill_defaults()
    draft.likelihood = _likelihood_table(draft, info, inputs)
    for name in ("path", "external_primordial_pk", "use_non_linear_ratio"):
        if options.get(name) not in (None, False, "global"):
            draft.notes.append(f"Left behind: camb's {name}. The job runs CAMB as released.")
    if draft.settings.get("tensors") and "nt" not in draft.parameters:
        draft.notes.append("Left behind: CAMB's tie of nt to r. The tensors have nt = 0.")
        kept["nt"] = 0.0
    if draft.parameters.get("wa") and "dark_energy_model" not in draft.settings:
        draft.notes.append("Dark energy is PPF. CAMB's default, a fluid, can't cross w = -1.")
        kept["dark_energy_model"] = "ppf"
    _note_underived(draft, params)
    return CobayaInput(info, draft, inputs, kept)


def _block(info: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    if not isinstance(block := info.get(key) or {}, Mapping):
        raise InputError(f"In the YAML, '{key}' must hold names, each with a colon after it.")
    return block


def _job_parameter(name: str) -> tuple[str, Callable[[float], float]] | None:
    """The job's name for one of CAMB's parameters, and the conversion to it. None for any other."""
    job_name, convert = CMB_ALIASES.get(name, (name, float))
    return (job_name, convert) if job_name in (*CmbJob.parameters, *CmbJob.optional) else None


def _take_parameters(draft: CampaignDraft, inputs: _Parameters) -> None:
    """Give the draft a range or a value for each parameter that CAMB would get.

    Those under CAMB's own names come first, as As does before logA. A name that is no parameter,
    setting or argument of a formula is left to the likelihoods.
    """
    passed = [name for name, spec in inputs.items() if not spec.get("drop")]
    if name := min(_REPLACEMENTS.keys() & passed, default=None):
        raise InputError(
            f"{draft.source} gives CAMB {name}, which no campaign for it takes; give "
            f"{_REPLACEMENTS[name]} in its place, and leave {name} to be derived."
        )
    formulas = " ".join(str(spec.get("value", "")) for spec in inputs.values())
    used = {*re.findall(r"\w+", formulas), *CAMB_DEFAULTS}
    others = []
    for name in sorted(passed, key=lambda name: name not in CMB_ALIASES):
        if (alias := _job_parameter(name)) and alias[0] not in draft.parameters:
            try:
                _take_range(draft, *alias, _extent(name, inputs))
            except (FormulaError, RecursionError):
                raise InputError(
                    f"{draft.source}: {name} is not plain arithmetic on the other parameters, so "
                    "its range can't be found; give it a prior or a value here."
                ) from None
        elif (
            not alias
            and not draft.take_setting(name, inputs[name].get("value"))
            and name not in used
        ):
            others.append(name)
    if others:
        draft.notes.append(f"Not CAMB's, and left to the likelihoods: {', '.join(others)}.")


def _extent(name: str, inputs: _Parameters) -> _Extent:
    """The values that a parameter takes under its prior, as a constant, or as a formula.

    A prior with no ends is followed out to six standard deviations. A formula's extremes are found
    on a grid over its arguments, with an odd number of steps so that it includes their middles.
    """
    if (info := inputs.get(name)) is None:
        raise FormulaError
    if "prior" in info:
        try:
            prior, centre = get_scipy_1d_pdf(info["prior"]), info.get("ref")
            centre = get_scipy_1d_pdf(centre).median() if isinstance(centre, Mapping) else centre
            centre = None if centre is None else float(np.ravel(centre)[0])
        except (ValueError, TypeError) as error:
            raise InputError(f"The prior or ref of {name} can't be read: {error}") from None
        ends = zip(prior.support(), prior.ppf([_SIX_SIGMA_TAIL, 1 - _SIX_SIGMA_TAIL]), strict=True)
        low, high = (float(end) if math.isfinite(end) else rounded(tail, 6) for end, tail in ends)
        return _Extent(low, high, centre)
    if isinstance(value := info["value"], int | float):
        return _Extent(value, value, value)
    formula = Formula.parse(str(value))
    if len(formula.arguments) > _MAX_ARGUMENTS:
        raise FormulaError
    extents = [_extent(argument, inputs) for argument in formula.arguments]
    steps = int(_GRID_POINTS ** (1 / max(len(extents), 2))) | 1
    grid = product(*({*np.linspace(s.low, s.high, steps).tolist()} for s in extents))
    values = [*map(formula, grid)]
    centres = [extent.centre for extent in extents if extent.centre is not None]
    centre = formula(centres) if len(centres) == len(extents) else None
    return _Extent(min(values), max(values), centre)


def _take_range(
    draft: CampaignDraft, name: str, convert: Callable[[float], float], extent: _Extent
) -> None:
    prior = rounded(convert(extent.low)), rounded(convert(extent.high))
    if prior[0] == prior[1]:
        draft.parameters[name] = prior[0]
        return
    centre = None if extent.centre is None else convert(extent.centre)
    draft.parameters[name] = box = narrowed(name, prior, centre)
    if box != prior:
        draft.notes.append(
            f"{name} is trained from {box[0]:g} to {box[1]:g}, as its prior, {prior[0]:g} to "
            f"{prior[1]:g}, is too wide to emulate."
        )


def _take_extra_arg(draft: CampaignDraft, name: str, value: Any) -> bool:
    """Put one of CAMB's `extra_args` into the draft. False if it is left behind."""
    if (alias := _job_parameter(name)) and isinstance(value, int | float):
        draft.parameters.setdefault(alias[0], rounded(alias[1](value)))
    elif name == "kmax" and isinstance(value, int | float) and 0.01 <= value <= 20:
        draft.settings |= {"matter": True, "k": [0.0005, float(value)]}
        draft.notes.append(f"As kmax is given, the matter spectra are emulated to k = {value:g}.")
    elif name == "lmax" and isinstance(value, int) and value > HIGHEST_LMAX and draft.spectra:
        draft.settings["lmax"] = HIGHEST_LMAX
        draft.notes.append(
            f"lmax is {HIGHEST_LMAX}, the most that the job gives, and not {value}. A likelihood "
            "that needs more can't use the emulator."
        )
        return False
    elif name == "lmax" and not draft.spectra:
        return False
    elif name != "theta_H0_range" and not draft.take_setting(name, value):
        draft.notes.append(f"Left behind: {name} = {value}, which the job can't set.")
        return False
    return True


def _take_likelihoods(draft: CampaignDraft, info: Mapping[str, Any]) -> None:
    """Decide from the likelihoods' names whether to emulate the CMB and the matter spectra."""
    draft.spectra = not all(_NEEDS_NO_CMB.match(str(name)) for name in info["likelihood"])
    if not draft.spectra:
        draft.notes.append(
            "No likelihood takes the CMB's spectra, so they are not emulated. For distances alone, "
            "CAMB itself is fast."
        )
    if _NEEDS_MATTER_POWER.search(str(info["likelihood"])):
        draft.settings |= {"matter": True, "k": [0.0005, 15.0]}


def _likelihood_table(
    draft: CampaignDraft, info: Mapping[str, Any], inputs: _Parameters
) -> dict[str, Any] | None:
    """The campaign's [likelihood], for `refine`. None if the YAML's is or has a formula."""
    likelihoods = info["likelihood"]
    options = [block or {} for block in likelihoods.values()]
    if info.get("prior") or any(not isinstance(o, Mapping) or "external" in o for o in options):
        draft.notes.append(
            "A likelihood or prior is a formula, so there is no [likelihood] for 'refine'; "
            "analysis.yaml keeps them all."
        )
        return None
    priors = {
        name: {"mean": float(prior.get("loc", 0)), "std": float(prior.get("scale", 1))}
        for name, spec in inputs.items()
        if name in draft.parameters and isinstance(prior := spec.get("prior"), Mapping)
        if prior.get("dist") == "norm"
    }
    use = {name: block or {} for name, block in likelihoods.items()}
    packages = info.get("packages_path") and str(Path(info["packages_path"]).resolve())
    return _without_nulls({"use": use, "priors": priors or None, "packages_path": packages})


def _without_nulls(table: Mapping[str, Any]) -> dict[str, Any]:
    """The table without any key whose value is None, at any depth, as TOML has no null."""
    return {
        key: _without_nulls(value) if isinstance(value, Mapping) else value
        for key, value in table.items()
        if value is not None
    }


def _note_underived(draft: CampaignDraft, params: _Parameters) -> None:
    """Note the YAML's derived parameters that the emulator won't give."""
    known = {*draft.observables, *draft.parameters, *RENAMED, "As"}
    unserved = [
        name
        for name, spec in params.items()
        if spec.get("derived") is True and not spec.keys() & {"prior", "value"}
        if name not in known and not name.startswith("chi2")
    ]
    if unserved:
        draft.notes.append(
            f"The emulator doesn't derive {', '.join(unserved)}. Unless a likelihood does, remove "
            "that from analysis.yaml."
        )
