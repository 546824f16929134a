"""Arguments that many commands share."""

from pathlib import Path
from typing import Annotated

import typer

from emuherd.console import say
from emuherd_coordinator.storage.folder import Folder

Directory = Annotated[Path, typer.Argument(metavar="DIR", help="The campaign's folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Cores = Annotated[int | None, typer.Option(min=1, max=1024, help="Default: all.")]


def open_as_accepted(directory: Path) -> Folder:
    """For a command that works from the ledger, which a refused edit must not stop."""
    folder = Folder(directory, despite_edits=True)
    if folder.problem:
        say(folder.problem)
    return folder
