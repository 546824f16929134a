"""The user's Cobaya input as a campaign keeps it: as it is, and with the emulator for CAMB."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from emuherd.errors import InputError
from emuherd_coordinator.inference.cobaya_calls import THEORY, calling_cobaya, read_yaml
from emuherd_coordinator.storage.relocation import CHAIN_NAME, CHAINS

# isort: split
from cobaya.input import merge_params_info, update_info
from cobaya.theories.camb import CAMB

#: These say how one run of Cobaya goes, and where it writes.
_OF_ONE_RUN = ("output", "resume", "force", "debug", "debug_file", "test", "post", "version")
#: Options of `camb` that change nothing: those of an updated YAML, and one of earlier Cobayas.
_DROPPED = ("input_params", "output_params", "version", "use_renames")
#: Keywords that CAMB 2 has renamed.
_RENAMED = {"lens_margin": "lens_output_margin"}
#: The name that Cocoa's Cobaya adds for a derived parameter.
_COCOAS_NAMES = {"omegan2": "omnuh2"}
#: Only an untempered chain can be verified. Dragging needs slow parameters, and Cobaya ends with
#: an error where the emulator leaves all at one speed.
_NOT_FOR_THE_CHAIN = ("temperature", "drag")


def read_input(path: Path, packages: Path | None) -> dict[str, Any]:
    """A Cobaya YAML's model and sampler, with the full path of any packages folder."""
    info = {key: block for key, block in read_yaml(path).items() if key not in _OF_ONE_RUN}
    for key in ("theory", "params"):
        if not isinstance(info.get(key) or {}, Mapping):
            raise InputError(f"In {path}, '{key}' must hold names, each with a colon after it.")
    theories = info.get("theory") or {}
    if not any("camb" in f"{name} {block}".lower() for name, block in theories.items()):
        raise InputError(f"{path} has no 'camb' under 'theory', and only CAMB can be carried over.")
    if isinstance(options := theories.get("camb"), Mapping):
        theories["camb"] = {key: value for key, value in options.items() if key not in _DROPPED}
        if isinstance(keywords := options.get("extra_args"), Mapping):
            theories["camb"]["extra_args"] = {_RENAMED.get(k, k): v for k, v in keywords.items()}
            _check_recombination(keywords, path)
        if added := {k: v for k, v in _COCOAS_NAMES.items() if k in (info.get("params") or ())}:
            theories["camb"]["renames"] = added | (CAMB.get_defaults() | options)["renames"]
        if options.get("path") not in (None, "global") and not Path(options["path"]).is_dir():
            raise InputError(
                f"In {path}, camb's path '{options['path']}' is no folder; mend it, or remove it "
                "if that CAMB was unmodified."
            )
    if isinstance(sampler := info.get("sampler"), Mapping) and "mcmc" in sampler:
        with calling_cobaya():  # A mistyped option must show now, and not after every run.
            update_info({"likelihood": {"one": None}, "sampler": {"mcmc": sampler["mcmc"]}})
    if folder := packages or info.get("packages_path"):
        info["packages_path"] = str(Path(folder).expanduser().resolve())
    return info


def _check_recombination(keywords: Mapping[str, Any], path: Path) -> None:
    """Refuse it before Cobaya does, as most builds of CAMB lack the other codes."""
    if str(code := keywords.get("recombination_model") or "recfast").lower() != "recfast":
        raise InputError(
            f"{path} asks for recombination by {code}, which the job 'cmb' lacks; leave "
            "recombination_model out to get CAMB's RECFAST, or use CAMB itself."
        )


def chain_options(info: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the input's options for `mcmc` that the emulator's chain takes over."""
    options = (info.get("sampler") or {}).get("mcmc") or {}
    return {key: value for key, value in options.items() if key not in _NOT_FOR_THE_CHAIN}


def with_emulator(info: Mapping[str, Any], camb_name: str, folder: Path) -> dict[str, Any]:
    """The input with the campaign's emulator in place of CAMB, and its chain in the campaign."""
    theories = dict(info["theory"])
    options = theories.pop(camb_name) or {}
    kept = {key: options[key] for key in ("extra_args", "provides") if options.get(key)}
    params = info.get("params") or {}
    if options.get("params"):
        with calling_cobaya():
            params = merge_params_info([options["params"], params])
    is_mcmc = list(info.get("sampler") or ()) == ["mcmc"]
    return {
        **info,
        **({"sampler": {"mcmc": chain_options(info)}} if is_mcmc else {}),
        "theory": {THEORY: {"emulator": str(folder), **kept}, **theories},
        "params": params,
        "output": str(folder / CHAINS / CHAIN_NAME),  # Never over the chains from CAMB.
    }
