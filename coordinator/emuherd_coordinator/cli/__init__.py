"""The `emuherd` command. Each command parses, calls one function, and shows what came of it."""

import sys
from typing import Annotated

import typer

from emuherd import __version__
from emuherd.console import new_program, run_program, show
from emuherd_coordinator.cli import analysis, sky, tools

#: These need no campaign, whose modules take longer to import than most predictions do.
_WITHOUT_CAMPAIGN = ("predict", "design", "sensitivity", "calibrate", "sky", "--version")


def make_app(command: str | None = None) -> typer.Typer:
    """The program with all its commands, or with at least the one that is named."""
    groups = [analysis.app, tools.app, sky.app]
    if command not in _WITHOUT_CAMPAIGN:
        from emuherd_coordinator.cli import admin, campaign, crowd, inference

        groups = [campaign.app, inference.app, *groups, crowd.app, admin.app]
    app = new_program("Turn a crowd of computers into fast cosmological emulators.")
    app.callback(invoke_without_command=True)(_options)
    for group in groups:
        app.add_typer(group)
    return app


def _options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        show(f"emuherd {__version__}")
        raise typer.Exit
    if context.invoked_subcommand not in _WITHOUT_CAMPAIGN:
        from emuherd_coordinator.storage.ledger_access import expire_claims

        context.call_on_close(expire_claims)


def main() -> None:
    """Run the `emuherd` command."""
    run_program(make_app(*sys.argv[1:2]))
