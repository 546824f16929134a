"""`emuherd init --from`: write the campaign's folder."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from emuherd.errors import InputError, first_problem
from emuherd.files import write_atomically
from emuherd_coordinator.campaign.campaign import Campaign, resolve_campaign
from emuherd_coordinator.campaign.settings import errors_under
from emuherd_coordinator.starting.camb_ini import read_ini
from emuherd_coordinator.starting.draft import CampaignDraft
from emuherd_coordinator.storage.folder import create_folder, refuse_campaign_in
from emuherd_coordinator.storage.relocation import ANALYSIS_FILE, INPUT_FILE


def start_from(folder: Path, source: Path, packages: Path | None = None) -> list[str]:
    """Make a campaign from a Cobaya YAML or a CAMB .ini file.

    Returns notes on whatever was filled in or left behind, which campaign.toml repeats.
    """
    if source.suffix.lower() in (".yaml", ".yml"):
        return _start_analysis(folder, source, packages)
    if source.suffix.lower() != ".ini":
        raise InputError(
            f"{source} must end in .yaml for Cobaya or .ini for CAMB, or be an export."
        )
    with _drafting(source):
        draft = read_ini(source)
    create_folder(folder, _checked(draft, source)[0])
    return draft.notes


def _start_analysis(folder: Path, source: Path, packages: Path | None) -> list[str]:
    """The emulator's theory is tried with the likelihoods now, so that no run is spent in vain."""
    from emuherd_coordinator.inference.cobaya_calls import yaml_text  # Cobaya is an extra.
    from emuherd_coordinator.inference.posterior import Posterior
    from emuherd_coordinator.starting.analysis import read_input, with_emulator
    from emuherd_coordinator.starting.cobaya_yaml import read_cobaya

    refuse_campaign_in(folder)
    info = read_input(source, packages)
    with _drafting(source):
        draft, camb_name = read_cobaya(info, source.name)
    text, campaign = _checked(draft, source)
    analysis = with_emulator(info, camb_name, folder.resolve())
    Posterior(analysis, campaign)
    files = {folder / INPUT_FILE: yaml_text(info), folder / ANALYSIS_FILE: yaml_text(analysis)}
    for path, content in files.items():  # A start that was killed has left just these.
        if path.exists() and path.read_bytes() != content.encode():
            raise InputError(f"{folder} already has an {path.name}; choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        write_atomically(path, content.encode())
    create_folder(folder, text)
    return draft.notes


def _checked(draft: CampaignDraft, source: Path) -> tuple[str, Campaign]:
    """The draft's campaign.toml, and the campaign that it gives."""
    if not any(isinstance(value, tuple) for value in draft.parameters.values()):
        raise InputError(f"{source} varies none of CAMB's parameters; give one a prior.")
    try:
        with errors_under():  # An odd range is refused at submission, when there is a file to mend.
            if draft.follows_posterior:
                draft.narrow_to_physics()
            tables = tomllib.loads(text := draft.to_toml())
            return text, resolve_campaign(tables | {"unusual": list(tables["parameters"])})
    except InputError as error:
        raise InputError(f"{source} makes no campaign: {error}") from None


@contextmanager
def _drafting(source: Path) -> Iterator[None]:
    """Turn settings that the job refuses into a sentence."""
    try:
        yield
    except ValidationError as error:
        raise InputError(f"{source} makes no campaign: {first_problem(error)}") from None
