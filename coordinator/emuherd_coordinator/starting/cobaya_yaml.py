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
from emuherd_coordinator.inference.bridge import read_yaml, speaking_plainly
from emuherd_coordinator.starting.draft import Draft
from emuherd_coordinator.starting.formulas import Formula, FormulaError
from emuherd_coordinator.starting.ranges import Extent, narrowed, rounded

# isort: split
from cobaya.parameterization import expand_info_param
from cobaya.tools import get_scipy_1d_pdf

#: A prior with no ends is followed out to six standard deviations.
_TAIL = 1e-9
_MOST_ARGUMENTS = 8
_MOST_TRIED = 10_000  # Points of the grid on which a formula's range is found.
#: Likelihoods that take no CMB spectrum, and those that take the matter spectrum, by their names.
_LATE = re.compile(r"(?i)(bao|sn|H0|des_y\d)\b")
_CLUSTERING = re.compile(r"(?i)des_y|kids|hsc|shear|lss|galaxy|Pk_grid|Pk_interp")
#: CAMB's inputs that are no parameter here, and what to give for them.
_OTHER_WAYS = {"sigma8": "logA", "omnuh2": "mnu", "omnuh2_active": "mnu"}


class _Spread(NamedTuple):
    """The values that one of the YAML's parameters takes."""

    low: float
    high: float
    centre: float | None


@dataclass(frozen=True)
class CobayaInput:
    info: Mapping[str, Any]
    draft: Draft
    #: The parameters with a prior or a value, each in full.
    given: Mapping[str, Mapping[str, Any]]
    #: `extra_args` as they are for the emulator.
    kept_arguments: dict[str, Any]


def read_cobaya(path: Path) -> CobayaInput:
    info, draft = read_yaml(path), Draft(path.name)
    if "camb" not in _block(info, "theory"):
        raise InputError(f"{path} has no 'camb' under 'theory', and only CAMB can be carried over.")
    with speaking_plainly():
        params = {n: expand_info_param(each) for n, each in _block(info, "params").items()}
    given = {name: each for name, each in params.items() if each.keys() & {"prior", "value"}}
    options = _block(info["theory"], "camb")
    arguments = _block(options, "extra_args")
    _take_likelihoods(draft, info)
    _take_parameters(draft, given)
    kept = {name: value for name, value in arguments.items() if _take(draft, name, value)}
    if not draft.parameters.keys() & {"theta_MC_100", "thetastar_100", "H0"}:
        raise InputError(f"{draft.source} has no H0, cosmomc_theta or thetastar; CAMB needs one.")
    draft.complete()
    draft.likelihood = _for_refining(draft, info, given)
    for name in ("path", "external_primordial_pk", "use_non_linear_ratio"):
        if options.get(name) not in (None, False, "global"):
            draft.remarks.append(f"Left behind: camb's {name}. The job runs CAMB as released.")
    if draft.settings.get("tensors") and "nt" not in draft.parameters:
        draft.remarks.append("Left behind: CAMB's tie of nt to r. The tensors have nt = 0.")
        kept["nt"] = 0.0
    if draft.parameters.get("wa") and "dark_energy_model" not in draft.settings:
        draft.remarks.append("Dark energy is PPF. CAMB's default, a fluid, can't cross w = -1.")
        kept["dark_energy_model"] = "ppf"
    _name_underived(draft, params)
    return CobayaInput(info, draft, given, kept)


def _block(info: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    if not isinstance(block := info.get(key) or {}, Mapping):
        raise InputError(f"In the YAML, '{key}' must hold names, each with a colon after it.")
    return block


def _own(name: str) -> tuple[str, Callable[[float], float]] | None:
    own, convert = CMB_ALIASES.get(name, (name, float))
    return (own, convert) if own in (*CmbJob.parameters, *CmbJob.optional) else None


def _take_parameters(draft: Draft, given: Mapping[str, Mapping[str, Any]]) -> None:
    passed = [name for name, each in given.items() if not each.get("drop")]
    for name in _OTHER_WAYS.keys() & passed:
        raise InputError(
            f"{draft.source} gives CAMB {name}, which no campaign for it takes; give "
            f"{_OTHER_WAYS[name]} in its place, and leave {name} to be derived."
        )
    used = {n for each in given.values() for n in re.findall(r"\w+", str(each.get("value", "")))}
    others = []
    # What CAMB itself takes comes first, as As before logA.
    for name in sorted(passed, key=lambda each: each not in CMB_ALIASES):
        if (found := _own(name)) and found[0] not in draft.parameters:
            try:
                draft.parameters[found[0]] = _extent(draft, *found, _spread(name, given))
            except (FormulaError, RecursionError):
                raise InputError(
                    f"{draft.source}: {name} is not plain arithmetic on the other parameters, so "
                    "its range can't be found; give it a prior or a value here."
                ) from None
        elif not (
            found or draft.carry(name, given[name].get("value")) or name in (*used, *CAMB_DEFAULTS)
        ):
            others.append(name)
    if others:
        draft.remarks.append(f"Not CAMB's, and left to the likelihoods: {', '.join(others)}.")


def _spread(name: str, given: Mapping[str, Mapping[str, Any]]) -> _Spread:
    if (info := given.get(name)) is None:
        raise FormulaError
    if "prior" in info:
        try:
            prior, centre = get_scipy_1d_pdf(info["prior"]), info.get("ref")
            centre = get_scipy_1d_pdf(centre).median() if isinstance(centre, Mapping) else centre
            centre = None if centre is None else float(np.ravel(centre)[0])
        except (ValueError, TypeError) as error:
            raise InputError(f"The prior or ref of {name} can't be read: {error}") from None
        ends = zip(prior.support(), prior.ppf([_TAIL, 1 - _TAIL]), strict=True)
        low, high = (float(end) if math.isfinite(end) else rounded(tail, 6) for end, tail in ends)
        return _Spread(low, high, centre)
    if isinstance(value := info["value"], int | float):
        return _Spread(value, value, value)
    formula = Formula.parse(str(value))
    if len(formula.arguments) > _MOST_ARGUMENTS:
        raise FormulaError
    spreads = [_spread(each, given) for each in formula.arguments]
    steps = int(_MOST_TRIED ** (1 / max(len(spreads), 2))) | 1
    grid = product(*({*np.linspace(each.low, each.high, steps).tolist()} for each in spreads))
    values = [formula(dict(zip(formula.arguments, each, strict=True))) for each in grid]
    centres = {
        n: s.centre for n, s in zip(formula.arguments, spreads, strict=True) if s.centre is not None
    }
    return _Spread(
        min(values), max(values), formula(centres) if len(centres) == len(spreads) else None
    )


def _extent(draft: Draft, name: str, convert: Callable[[float], float], spread: _Spread) -> Extent:
    prior = rounded(convert(spread.low)), rounded(convert(spread.high))
    if prior[0] == prior[1]:
        return prior[0]
    box = narrowed(name, prior, None if spread.centre is None else convert(spread.centre))
    if box != prior:
        draft.remarks.append(
            f"{name} is trained from {box[0]:g} to {box[1]:g}, as its prior, {prior[0]:g} to "
            f"{prior[1]:g}, is too wide to emulate."
        )
    return box


def _take(draft: Draft, name: str, value: Any) -> bool:
    """One of `extra_args`. False if it is left behind."""
    if (found := _own(name)) and isinstance(value, int | float):
        draft.parameters.setdefault(found[0], rounded(found[1](value)))
    elif name == "kmax" and isinstance(value, int | float) and 0.01 <= value <= 20:
        draft.settings |= {"matter": True, "k": [0.0005, float(value)]}
        draft.remarks.append(f"As kmax is given, the matter spectra are emulated to k = {value:g}.")
    elif name == "lmax" and isinstance(value, int) and value > HIGHEST_LMAX and draft.spectra:
        draft.settings["lmax"] = HIGHEST_LMAX
        draft.remarks.append(
            f"lmax is {HIGHEST_LMAX}, the most that the job gives, and not {value}. A likelihood "
            "that needs more can't use the emulator."
        )
        return False
    elif name == "lmax" and not draft.spectra:
        return False
    elif name != "theta_H0_range" and not draft.carry(name, value):
        draft.remarks.append(f"Left behind: {name} = {value}, which the job can't set.")
        return False
    return True


def _take_likelihoods(draft: Draft, info: Mapping[str, Any]) -> None:
    draft.spectra = not all(_LATE.match(str(name)) for name in info["likelihood"])
    if not draft.spectra:
        draft.remarks.append(
            "No likelihood takes the CMB's spectra, so they are not emulated. For distances alone, "
            "CAMB itself is fast."
        )
    if _CLUSTERING.search(str(info["likelihood"])):
        draft.settings |= {"matter": True, "k": [0.0005, 15.0]}


def _for_refining(
    draft: Draft, info: Mapping[str, Any], given: Mapping[str, Mapping[str, Any]]
) -> dict[str, Any] | None:
    """The campaign's [likelihood], which has no place for a formula."""
    likelihoods = info["likelihood"]
    if info.get("prior") or any(
        not isinstance(each or {}, Mapping) or "external" in (each or {})
        for each in likelihoods.values()
    ):
        draft.remarks.append(
            "A likelihood or prior is a formula, so there is no [likelihood] for 'refine'; "
            "analysis.yaml keeps them all."
        )
        return None
    priors = {
        name: {"mean": float(prior.get("loc", 0)), "std": float(prior.get("scale", 1))}
        for name, each in given.items()
        if name in draft.parameters and isinstance(prior := each.get("prior"), Mapping)
        if prior.get("dist") == "norm"
    }
    use = {name: _without_nulls(each or {}) for name, each in likelihoods.items()}
    packages = info.get("packages_path") and str(Path(info["packages_path"]).resolve())
    return _without_nulls({"use": use, "priors": priors or None, "packages_path": packages})


def _without_nulls(table: Mapping[str, Any]) -> dict[str, Any]:
    """TOML has none."""
    return {
        key: _without_nulls(value) if isinstance(value, Mapping) else value
        for key, value in table.items()
        if value is not None
    }


def _name_underived(draft: Draft, params: Mapping[str, Mapping[str, Any]]) -> None:
    known = {*draft.observables, *draft.parameters, *RENAMED, "As"}
    unserved = [
        name
        for name, each in params.items()
        if each.get("derived") is True and not each.keys() & {"prior", "value"}
        if name not in known and not name.startswith("chi2")
    ]
    if unserved:
        draft.remarks.append(
            f"The emulator doesn't derive {', '.join(unserved)}. Unless a likelihood does, remove "
            "that from analysis.yaml."
        )
