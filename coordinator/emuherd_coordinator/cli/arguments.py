"""Arguments that many commands share."""

from pathlib import Path
from typing import Annotated

import typer

from emuherd.console import say
from emuherd_coordinator.storage.folder import Folder

Directory = Annotated[Path, typer.Argument(metavar="DIR", help="The campaign's folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Cores = Annotated[int | None, typer.Option(min=1, max=1024, help="Default: all.")]
PackagesPath = Annotated[Path | None, typer.Option(metavar="DIR", help="Cobaya's packages folder.")]
QueueOnly = Annotated[bool, typer.Option("--queue-only", help="Leave the computing for later.")]


def open_as_accepted(directory: Path) -> Folder:
    """Open a campaign for a command that works from the ledger, which a bad edit must not stop."""
    folder = Folder(directory, despite_edits=True)
    if folder.problem:
        say(folder.problem)
    return folder
