"""The `emuherd` command. Each command parses, calls one function, and shows what came of it."""

from typing import Annotated

import typer

from emuherd import __version__
from emuherd.console import new_program, run_program, show
from emuherd_coordinator.cli import admin, analysis, campaign, crowd, inference, tools

app = new_program("Turn a crowd of computers into fast cosmological emulators.")
for commands in (campaign.app, inference.app, analysis.app, tools.app, crowd.app, admin.app):
    app.add_typer(commands)


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        show(f"emuherd {__version__}")
        raise typer.Exit


def main() -> None:
    """Run the `emuherd` command."""
    run_program(app)
