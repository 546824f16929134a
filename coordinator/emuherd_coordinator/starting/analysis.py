"""The user's Cobaya YAML again, with the new campaign's emulator in place of CAMB."""

from pathlib import Path
from typing import Any

from emuherd.cobaya.inputs import ParameterMapping, claimed_names
from emuherd.cobaya.names import CMB_ALIASES
from emuherd_coordinator.campaign.campaign import Campaign
from emuherd_coordinator.inference.cobaya_calls import THEORY
from emuherd_coordinator.starting.cobaya_yaml import CobayaInput
from emuherd_coordinator.storage.relocation import CHAINS

# isort: split
from cobaya.yaml import yaml_dump


def analysis_text(source: CobayaInput, campaign: Campaign, folder: Path) -> str:
    """The text of analysis.yaml. It is checked now, so that no CAMB runs are spent in vain."""
    _check(source, campaign)
    others = {name: block for name, block in source.info["theory"].items() if name != "camb"}
    theory = {THEORY: {"emulator": str(folder), "extra_args": source.extra_args}}
    analysis = {key: block for key, block in source.info.items() if key not in ("resume", "force")}
    output = folder / CHAINS / Path(source.draft.source).stem  # Never over the chains from CAMB.
    return yaml_dump(analysis | {"theory": theory | others, "output": str(output)})


def _check(source: CobayaInput, campaign: Campaign) -> None:
    """Raise whatever the emulator's theory would raise about these parameters and arguments."""
    space, claimed = campaign.space, claimed_names(campaign.space)
    passed = {n: spec for n, spec in source.inputs.items() if n in claimed and not spec.get("drop")}
    values = {name: spec.get("value") for name, spec in passed.items()}
    formulas = [name for name, value in values.items() if isinstance(value, str)]
    if any(CMB_ALIASES.get(name, (name,))[0] in space.fixed for name in formulas):
        return  # A formula of fixed values is only known once Cobaya has run it.
    constants = {name: value for name, value in values.items() if isinstance(value, int | float)}
    settings: Any = campaign.jobs["camb"].job.spec.provenance(space.fixed)["camb_settings"]
    ParameterMapping(space, settings, passed, constants, source.extra_args)
