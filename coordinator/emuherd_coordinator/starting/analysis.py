"""The user's Cobaya YAML again, with the new campaign's emulator in place of CAMB."""

from pathlib import Path
from typing import Any

from emuherd.cobaya.inputs import Inputs, claimed_names
from emuherd.cobaya.names import CMB_ALIASES
from emuherd_coordinator.campaign.campaign import Campaign
from emuherd_coordinator.inference.bridge import THEORY
from emuherd_coordinator.starting.cobaya_yaml import CobayaInput
from emuherd_coordinator.storage.relocation import CHAINS

# isort: split
from cobaya.yaml import yaml_dump


def analysis_text(source: CobayaInput, campaign: Campaign, folder: Path) -> str:
    """Raises now whatever the theory would raise once all the CAMB runs were done."""
    _check(source, campaign)
    others = {name: each for name, each in source.info["theory"].items() if name != "camb"}
    theory = {THEORY: {"emulator": str(folder), "extra_args": source.kept_arguments}}
    analysis = {key: each for key, each in source.info.items() if key not in ("resume", "force")}
    output = folder / CHAINS / Path(source.draft.source).stem  # Never over the chains from CAMB.
    return yaml_dump(analysis | {"theory": theory | others, "output": str(output)})


def _check(source: CobayaInput, campaign: Campaign) -> None:
    space, claimed = campaign.space, claimed_names(campaign.space)
    passed = {n: each for n, each in source.given.items() if n in claimed and not each.get("drop")}
    values = {name: each.get("value") for name, each in passed.items()}
    if any(
        isinstance(each, str) and CMB_ALIASES.get(name, (name,))[0] in space.fixed
        for name, each in values.items()
    ):
        return  # A formula of fixed values is only known once Cobaya has run it.
    constants = {name: each for name, each in values.items() if isinstance(each, int | float)}
    settings: Any = campaign.steps["camb"].job.spec.provenance(space.fixed)["camb_settings"]
    Inputs(space, settings, passed, constants, source.kept_arguments)
