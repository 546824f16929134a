"""Commands that take a campaign from its template to an emulator."""

import csv
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from emuherd.console import say, show
from emuherd.errors import InputError
from emuherd_coordinator import running
from emuherd_coordinator.admin import accepting, recomputing
from emuherd_coordinator.campaign.templates import template_text
from emuherd_coordinator.cli import values, views
from emuherd_coordinator.cli.arguments import (
    AsJson,
    Cores,
    Directory,
    PackagesPath,
    QueueOnly,
    open_as_accepted,
)
from emuherd_coordinator.cli.bars import progress_bars
from emuherd_coordinator.exports.exporting import DEFAULT_PRECISION, export_campaign
from emuherd_coordinator.exports.restoring import holds_exports, restore_campaign
from emuherd_coordinator.feedback.adapting import adaptive_points
from emuherd_coordinator.insight.status import campaign_status
from emuherd_coordinator.points import submission
from emuherd_coordinator.results.results_table import write_table
from emuherd_coordinator.scheduling.local import core_count
from emuherd_coordinator.starting import planning
from emuherd_coordinator.starting.importing import ImportOptions, import_results
from emuherd_coordinator.starting.start import start_from
from emuherd_coordinator.storage.folder import Folder, create_folder
from emuherd_coordinator.training.train import nothing_new, up_to_date

app = typer.Typer()


@app.command()
def init(
    directory: Directory,
    template: Annotated[str | None, typer.Option(help="Default: mira-titan.")] = None,
    source: Annotated[
        Path | None,
        typer.Option(
            "--from", metavar="FILE", help="A Cobaya YAML, a CAMB .ini, an export or its pieces."
        ),
    ] = None,
    packages_path: PackagesPath = None,
) -> None:
    """Make a campaign folder from a template, a Cobaya YAML, a CAMB .ini file or an export."""
    if template and source:
        raise InputError("Give --template or --from, not both.")
    remarks, command = [], "run"
    if source and holds_exports(source):
        with progress_bars() as progress:
            remarks = restore_campaign(directory, source, progress)
        command = "train" if Folder(directory).campaign.imported else command
    elif source:
        remarks = start_from(directory, source, packages_path)
    else:
        create_folder(directory, template_text(template or "mira-titan"))
    for remark in remarks:
        say(remark)
    next_step = f"emuherd {command} {directory}"
    say(f"Wrote {directory / 'campaign.toml'}. Edit it, or go on with '{next_step}'.")


@app.command()
def export(
    directory: Directory,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write.")],
    tiers: Annotated[
        list[int] | None,
        typer.Option("--tier", metavar="N", help="Only this finished tier. 0 is the hold-out."),
    ] = None,
    precision: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help=f"The largest error, over each output's tolerance. Default: {DEFAULT_PRECISION}.",
        ),
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Round and leave out nothing.")] = False,
) -> None:
    """Write a campaign's results as one compact file, to publish and to go on from."""
    if exact and precision is not None:
        raise InputError("Give --exact or --precision, not both.")
    if precision is None:
        precision = 0 if exact else DEFAULT_PRECISION
    with progress_bars() as progress:
        remarks = export_campaign(Folder(directory), file, progress, precision, tiers or ())
    for remark in remarks:
        say(remark)


@app.command("import")
def import_(
    directory: Directory,
    parameters: Annotated[Path, typer.Argument(help="A table with a column for each parameter.")],
    outputs: Annotated[Path, typer.Argument(help="A table with a row for each point.")],
    name: Annotated[str | None, typer.Option(help="The observable's. Default: output.")] = None,
    axis: Annotated[
        list[str] | None, typer.Option(metavar="NAME[=FILE]", help="Each of its axes, in order.")
    ] = None,
    log10: Annotated[bool, typer.Option("--log10", help="The outputs are logarithms.")] = False,
    unit: Annotated[
        list[str] | None, typer.Option(metavar="NAME=UNIT", help="Of an output or an axis.")
    ] = None,
    ranges: Annotated[
        list[str] | None,
        typer.Option("--range", metavar="NAME=LOW..HIGH", help="Default: the points' own."),
    ] = None,
    holdout: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Default: a tenth of the points.")
    ] = None,
    real_value: Annotated[
        list[float] | None,
        typer.Option(metavar="NUMBER", help="One that only looks like the mark of a failed run."),
    ] = None,
) -> None:
    """Make a campaign of results from elsewhere, or add to one; then train and validate."""
    box = {n: values.numbers(n, text, "..", 2) for n, text in values.pairs(ranges).items()}
    units, real = values.pairs(unit), real_value or ()
    options = ImportOptions(parameters, outputs, name, axis or (), box, units, log10, holdout, real)
    with progress_bars() as progress:
        folder = import_results(directory, options, progress, say)
        version = up_to_date(folder) or running.train_emulator(folder, progress)
    views.show_verdict(folder, version)


@app.command()
def plan(
    directory: Directory,
    gpu_speed: Annotated[
        float | None,
        typer.Option(
            metavar="CORES", help="What a GPU is worth. Default: as timed in this campaign."
        ),
    ] = None,
) -> None:
    """Try a few points, and print what each tier will cost."""
    folder = Folder(directory)
    campaign, speeds = folder.campaign, planning.gpu_speeds(folder, gpu_speed)
    with progress_bars() as progress:
        costs = planning.plan(campaign, speeds, progress)
    columns: views.Columns[planning.TierCost] = {
        "tier": lambda cost: cost.label,
        "points": lambda cost: cost.points,
        "CPU hours": lambda cost: f"{cost.cpu_hours:.2g}",
        "memory MB a core": lambda cost: round(cost.memory_megabytes),
        "disk MB": lambda cost: f"{cost.disk_megabytes:.1f}",
    }
    if speeds:
        columns["GPU hours"] = lambda cost: f"{cost.gpu_hours:.2g}"
        columns["CPU hours beside GPUs"] = lambda cost: f"{cost.cpu_hours_beside:.2g}"
    views.show_columns(costs, columns)
    for remark in (
        *campaign.remarks,
        *planning.gpu_remarks(campaign, speeds, given=bool(gpu_speed)),
    ):
        show(remark)


@app.command()
def submit(
    directory: Directory,
    tier: Annotated[int | None, typer.Option(help="Queue the design up to this tier.")] = None,
    points: Annotated[Path | None, typer.Option(metavar="FILE", help="Queue a table.")] = None,
    holdout: Annotated[bool, typer.Option("--holdout", help="Never train on them.")] = False,
    adaptive: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="N points where it is least sure.")
    ] = None,
    observable: Annotated[str | None, typer.Option(help="What --adaptive improves.")] = None,
) -> None:
    """Queue the design's next tier, a given tier, a table of points, or the most telling ones."""
    if sum(option is not None for option in (tier, points, adaptive)) > 1:
        raise InputError("Give --tier or --points or --adaptive, and not two of them.")
    if (adaptive and holdout) or (observable and not adaptive):
        raise InputError("--adaptive goes with --observable, and never with --holdout.")
    folder, now = Folder(directory), time.time()
    for remark in folder.campaign.remarks:
        say(remark)
    if adaptive:
        name, chosen = adaptive_points(folder, adaptive, observable)
        say(f"For {name}: {submission.submit_adaptive(folder, chosen, now)}")
        table = csv.DictWriter(sys.stdout, folder.campaign.space.names, lineterminator="\n")
        table.writeheader()
        table.writerows(chosen)
    elif points:
        say(submission.submit_table(folder, points, now, holdout=holdout))
    elif holdout and tier is None:
        say(submission.submit_holdout(folder, now))
    else:
        say(submission.submit_tier(folder, tier, now, holdout=holdout))


@app.command()
def run(directory: Directory, cores: Cores = None) -> None:
    """Compute what is queued (tier 1 if nothing ever was), then train and report."""
    _run(Folder(directory), cores)


@app.command()
def recompute(
    directory: Directory,
    jobs: Annotated[
        list[str] | None, typer.Argument(metavar="[JOB]...", help="Default: all that are outdated.")
    ] = None,
    cores: Cores = None,
    queue_only: QueueOnly = False,
) -> None:
    """Compute jobs again under their kinds' new revisions, with all that depends on them."""
    folder = Folder(directory, despite_edits=True)  # A new revision may take other settings.
    with progress_bars() as progress:
        queued = recomputing.queue_recomputation(folder, jobs or (), progress, time.time())
    say(queued)
    if queue_only or folder.is_scheduled():
        say(f"'emuherd status {directory}' follows them.")
    else:
        _run(folder, cores)


@app.command()
def accept(
    directory: Directory,
    points: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many results of each job to compare.")
    ] = accepting.DEFAULT_POINTS,
) -> None:
    """Accept the CAMB that is installed here too, if it reproduces some of the results."""
    with progress_bars() as progress:
        sentences = accepting.accept_installed(Folder(directory), points, progress)
    for sentence in sentences:
        say(sentence)


def _run(folder: Folder, cores: int | None) -> None:
    directory = folder.path
    folder.check_writable()
    try:
        with folder.scheduling(), progress_bars() as progress:
            version = running.run(folder, cores or core_count(), progress, say)
    except KeyboardInterrupt:
        say(f"Stopped. Finished work is kept, and 'emuherd run {directory}' goes on from here.")
        raise
    finally:
        views.show_setbacks(campaign_status(folder, time.time()), say)
    views.show_verdict(folder, version)
    final = campaign_status(folder, time.time())
    for sentence in final.outdated:
        say(sentence)
    running.refuse_failures(folder, final.tasks.failed, "emulator")
    goals = final.goals
    if (tier := submission.next_tier(folder)) and not (goals and all(goal.met for goal in goals)):
        say(f"For more accuracy, use 'emuherd submit {directory} --tier {tier}', and run again.")


@app.command()
def status(directory: Directory, as_json: AsJson = False) -> None:
    """Show progress, failures, what work waits for, and the current emulator."""
    current = campaign_status(folder := open_as_accepted(directory), time.time())
    if folder.other_machine:
        say(f"{directory} is in use on {folder.other_machine.name}, which sent this just now.")
    if as_json:
        print(current.model_dump_json(indent=2))
    else:
        views.show_status(current, folder)


@app.command()
def train(
    directory: Directory,
    adopt: Annotated[
        bool, typer.Option("--adopt", help="Make it current even if it is clearly worse.")
    ] = False,
) -> None:
    """Train a new version from the results so far, and write its report."""
    folder = Folder(directory)
    known = len(folder.versions())
    with progress_bars() as progress:
        version = running.train_emulator(folder, progress, adopt=adopt)
    if version.number <= known:
        say(nothing_new(version))
    views.show_verdict(folder, version)


@app.command()
def collect(directory: Directory) -> None:
    """Rebuild results.h5 from the results so far, without training."""
    folder = Folder(directory)
    with folder.training_lock(), progress_bars() as progress:
        snapshot = write_table(folder, progress)
    say(f"Collected {len(snapshot.points)} points.")
    show(str(folder.results_table))
