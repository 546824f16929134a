"""`emuherd init --from`: write the campaign's folder."""

import tomllib
from pathlib import Path

from emuherd.errors import InputError
from emuherd.files import write_atomically
from emuherd_coordinator.campaign.campaign import resolve_campaign
from emuherd_coordinator.campaign.settings import errors_under
from emuherd_coordinator.starting.camb_ini import read_ini
from emuherd_coordinator.storage.folder import create_folder
from emuherd_coordinator.storage.relocation import ANALYSIS_FILE


def start_from(folder: Path, source: Path) -> list[str]:
    """Make a campaign from a Cobaya YAML or a CAMB .ini file.

    Returns notes on whatever was changed or left behind, which campaign.toml repeats.
    """
    cobaya = analysis = None
    if source.suffix.lower() == ".ini":
        draft = read_ini(source)
    elif source.suffix.lower() in (".yaml", ".yml"):
        from emuherd_coordinator.starting.analysis import analysis_text  # Cobaya is an extra.
        from emuherd_coordinator.starting.cobaya_yaml import read_cobaya

        draft = (cobaya := read_cobaya(source)).draft
    else:
        raise InputError(f"{source} must end in .yaml for Cobaya's input, or .ini for CAMB's.")
    if not any(isinstance(value, tuple) for value in draft.parameters.values()):
        raise InputError(f"{source} varies none of CAMB's parameters; give one a prior.")
    if cobaya and (folder / ANALYSIS_FILE).exists():
        raise InputError(f"{folder} already has an {ANALYSIS_FILE}; choose another folder.")
    try:
        tables = tomllib.loads(text := draft.to_toml())
        with errors_under():  # An odd range is refused at submission, when there is a file to mend.
            campaign = resolve_campaign(tables | {"unusual": list(tables["parameters"])})
        analysis = analysis_text(cobaya, campaign, folder.resolve()) if cobaya else None
    except InputError as error:
        raise InputError(f"{source} makes no campaign: {error}") from None
    create_folder(folder, text)
    if analysis is None:
        return draft.notes
    write_atomically(folder / ANALYSIS_FILE, analysis.encode())
    return [*draft.notes, f"Once trained, 'emuherd sample {folder / ANALYSIS_FILE}' uses it."]
