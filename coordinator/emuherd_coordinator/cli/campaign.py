"""Commands that take a campaign from its template to an emulator."""

import time
from pathlib import Path
from typing import Annotated

import typer

from emuherd.console import say, show, show_table
from emuherd.errors import InputError
from emuherd_coordinator import planning, running, submission
from emuherd_coordinator.cli import views
from emuherd_coordinator.cli.arguments import AsJson, Cores, Directory
from emuherd_coordinator.cli.bars import progress_bars
from emuherd_coordinator.folder import Folder, create_folder
from emuherd_coordinator.insight.status import campaign_status
from emuherd_coordinator.local import core_count
from emuherd_coordinator.results_table import write_table
from emuherd_coordinator.training import versions
from emuherd_coordinator.training.train import train_emulator

app = typer.Typer()


@app.command()
def init(
    directory: Directory,
    template: Annotated[str, typer.Option(help="The template to start from.")] = "mira-titan",
) -> None:
    """Make a campaign folder from a template."""
    create_folder(directory, template)
    say(f"Wrote {directory / 'campaign.toml'}. Edit it, or go on with 'emuherd run {directory}'.")


@app.command()
def plan(directory: Directory) -> None:
    """Try a few points, and print what each tier will cost."""
    campaign = Folder(directory).campaign
    with progress_bars() as progress:
        costs = planning.plan(campaign, progress)
    show_table(
        ["tier", "points", "CPU hours", "memory MB a core", "disk MB"],
        [
            (
                c.label,
                c.points,
                f"{c.cpu_hours:.2g}",
                round(c.memory_megabytes),
                f"{c.disk_megabytes:.1f}",
            )
            for c in costs
        ],
    )
    for remark in campaign.remarks:
        show(remark)


@app.command()
def submit(
    directory: Directory,
    tier: Annotated[int | None, typer.Option(help="Queue the design up to this tier.")] = None,
    points: Annotated[Path | None, typer.Option(metavar="FILE", help="Queue a table.")] = None,
    holdout: Annotated[bool, typer.Option("--holdout", help="Never train on them.")] = False,
) -> None:
    """Queue the design's next tier, a given tier, or a table of points."""
    if tier is not None and points:
        raise InputError("Give --tier or --points, not both.")
    folder, now = Folder(directory), time.time()
    for remark in folder.campaign.remarks:
        say(remark)
    if points:
        say(submission.submit_table(folder, points, now, holdout=holdout))
    elif holdout and tier is None:
        say(submission.submit_holdout(folder, now))
    else:
        say(submission.submit_tier(folder, tier, now, holdout=holdout))


@app.command()
def run(
    directory: Directory,
    cores: Cores = None,
) -> None:
    """Compute what is queued (tier 1 if nothing ever was), then train and report."""
    folder = Folder(directory)
    try:
        with folder.scheduling(), progress_bars() as progress:
            version = running.run(folder, cores or core_count(), progress, say)
    except KeyboardInterrupt:
        say(f"Stopped. Finished work is kept, and 'emuherd run {directory}' goes on from here.")
        raise
    finally:
        views.show_setbacks(campaign_status(folder, time.time()), say)
    views.show_training(folder, version)
    if tier := submission.next_tier(folder):
        say(f"For more accuracy, use 'emuherd submit {directory} --tier {tier}', and run again.")


@app.command()
def status(directory: Directory, as_json: AsJson = False) -> None:
    """Show progress, failures, what work waits for, and the current emulator."""
    found = campaign_status(Folder(directory), time.time())
    if as_json:
        print(found.model_dump_json(indent=2))
    else:
        views.show_status(found, directory)


@app.command()
def train(
    directory: Directory,
    adopt: Annotated[
        bool, typer.Option("--adopt", help="Make it current even if it is clearly worse.")
    ] = False,
) -> None:
    """Train a new version from the results so far, and write its report."""
    folder = Folder(directory)
    with progress_bars() as progress:
        version = train_emulator(folder, progress, adopt=adopt)
    views.show_training(folder, version)


@app.command()
def collect(directory: Directory) -> None:
    """Rebuild results.h5 from the results so far, without training."""
    folder = Folder(directory)
    with folder.training_lock(), progress_bars() as progress:
        snapshot = write_table(folder, progress)
    versions.publish_current(folder)
    say(f"Collected {len(snapshot.points)} points.")
    show(str(folder.results_table))
