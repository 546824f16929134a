"""Arguments that many commands share."""

from pathlib import Path
from typing import Annotated

import typer

Directory = Annotated[Path, typer.Argument(metavar="DIR", help="The campaign's folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Cores = Annotated[int | None, typer.Option(min=1, max=1024, help="Default: all.")]
