"""Commands that steer a campaign under way."""

import time
from typing import Annotated

import typer

from emuherd.console import say
from emuherd_coordinator import steering
from emuherd_coordinator.cli.arguments import Directory
from emuherd_coordinator.folder import Folder

app = typer.Typer()


@app.command()
def retry(directory: Directory) -> None:
    """Queue the failed tasks again, with fresh attempts."""
    say(steering.retry(Folder(directory), time.time()))


@app.command()
def cancel(
    directory: Directory,
    tier: Annotated[int, typer.Option(min=1, max=10**6, help="The tier.")],
) -> None:
    """Cancel a tier's unfinished tasks. Submitting the tier again brings them back."""
    say(steering.cancel(Folder(directory), tier, time.time()))


@app.command()
def pause(directory: Directory) -> None:
    """Hand out no more work. What is running finishes, and is taken in."""
    say(steering.pause(Folder(directory), paused=True))


@app.command()
def resume(directory: Directory) -> None:
    """Hand out work again."""
    say(steering.pause(Folder(directory), paused=False))
