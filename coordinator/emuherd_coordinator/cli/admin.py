"""Commands that steer a campaign under way."""

import time
from pathlib import Path
from typing import Annotated

import typer

from emuherd.console import say
from emuherd.errors import EmuherdError, counted
from emuherd_coordinator.admin import steering
from emuherd_coordinator.admin.backup import back_up
from emuherd_coordinator.cli.arguments import Directory, open_as_accepted
from emuherd_coordinator.storage.folder import Folder

app = typer.Typer()


@app.command()
def retry(directory: Directory) -> None:
    """Queue the failed tasks again, with fresh attempts."""
    say(steering.retry(Folder(directory), time.time()))


@app.command()
def cancel(
    directory: Directory,
    tier: Annotated[
        int, typer.Option(min=-1, max=10**6, help="0 is the hold-out, -1 verification.")
    ],
) -> None:
    """Cancel a tier's unfinished tasks. Submitting the tier again brings them back."""
    say(steering.cancel(open_as_accepted(directory), tier, time.time()))


@app.command()
def pause(directory: Directory) -> None:
    """Hand out no more work. What is running finishes, and is taken in."""
    say(steering.pause(open_as_accepted(directory), paused=True))


@app.command()
def resume(directory: Directory) -> None:
    """Hand out work again."""
    say(steering.pause(open_as_accepted(directory), paused=False))


@app.command()
def backup(
    directory: Directory, target: Annotated[Path, typer.Argument(help="A new folder.")]
) -> None:
    """Copy a campaign, even while it is at work. The copy is a campaign too."""
    damaged = back_up(open_as_accepted(directory), target)
    warning = " It holds the server's keys, so keep it private."
    say(f"Copied to {target}.{warning if (target / 'server').exists() else ''}")
    for file in damaged:
        say(f"Damaged or missing: {directory / file}")
    if damaged:
        raise EmuherdError(
            f"The campaign and its copy have {counted(len(damaged), 'damaged file')}; restore "
            "each from an earlier backup, or let 'emuherd run' compute and train again."
        )
