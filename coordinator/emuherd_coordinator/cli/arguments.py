"""Arguments that many commands share."""

from pathlib import Path
from typing import Annotated

import typer

Directory = Annotated[Path, typer.Argument(metavar="DIR", help="The campaign's folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
