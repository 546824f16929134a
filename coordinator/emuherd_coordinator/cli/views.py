"""Show a campaign's status, its hosts and a training's figures as text."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from emuherd.console import say, show, show_table
from emuherd.errors import counted
from emuherd.observables import MEASURES
from emuherd_coordinator.insight.accuracy import accuracy_lines
from emuherd_coordinator.insight.durations import duration_text
from emuherd_coordinator.insight.forecast import Forecast
from emuherd_coordinator.insight.roster import HostRow
from emuherd_coordinator.insight.status import CurrentEmulator, Status, campaign_status
from emuherd_coordinator.ledger.crowd.volunteers import Volunteer
from emuherd_coordinator.ledger.emulators import TrainingSummary, Version
from emuherd_coordinator.ledger.points import tier_label
from emuherd_coordinator.ledger.states import TaskState
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.training.report.error_tables import figure_tables
from emuherd_coordinator.training.versions import REPORT_FILE

T = TypeVar("T")
#: Each column's heading, and the function that gives its cell for an item.
Columns = dict[str, Callable[[T], object]]

_MAX_LISTED = 20


def show_status(status: Status, folder: Folder) -> None:
    """Show what `emuherd status` prints."""
    directory = folder.path
    show(status.title)
    if not status.tasks.total:
        show(f"Nothing has been submitted. 'emuherd run {directory}' starts with tier 1.")
        return
    states = [s for s in TaskState if s.unfinished or s == "done" or getattr(status.tasks, s)]
    counts = [(tier_label(row.tier), row.job, row.tasks) for row in status.tiers]
    rows = [
        (tier, job, tasks.total, *(getattr(tasks, state) for state in states))
        for tier, job, tasks in [*counts, ("all", "", status.tasks)]
    ]
    show_table(["tier", "job", "tasks", *states], rows, left=2)
    if status.paused:
        show(f"Paused. 'emuherd resume {directory}' goes on.")
    elif status.tasks.unfinished and folder.accepted and folder.accepted.imported:
        show("The queued points wait for 'emuherd import'; 'emuherd cancel' drops them.")
    elif status.tasks.unfinished and not status.scheduled:
        show(f"Nothing is computing. 'emuherd run {directory}' or 'emuherd serve' goes on.")
    if status.hosts_online:
        gpus = f", with {counted(status.gpus_online, 'GPU')}" if status.gpus_online else ""
        show(f"Hosts online: {status.hosts_online}{gpus}.")
    if status.seconds_left:
        show(f"About {duration_text(status.seconds_left)} left.")
    for run in status.simulations[:_MAX_LISTED]:
        which = f"{run.point} '{run.job}' {run.realisation}"
        paused = ", which is paused" if run.suspended else ""
        show(f"{which} is {run.fraction_done:.0%} done, on host {run.host}{paused}.")
    for sentence in (*status.outdated, *status.damaged, *status.waiting, status.passed_over):
        if sentence:
            show(sentence)
    show_setbacks(status, show)
    if status.emulator:
        _show_emulator(status.emulator)
        _show_goals(status.goals)


def show_setbacks(status: Status, write: Callable[[str], None]) -> None:
    """Write a line for each of the first tasks that failed or that physics forbids."""
    for task in status.setbacks[:_MAX_LISTED]:
        at = " ".join(f"{name}={value:.6g}" for name, value in task.parameters.items())
        tries = f" after {counted(task.attempts, 'attempt')}" if task.attempts else ""
        verb = "failed" if task.state == TaskState.FAILED else "was not run"
        which = f"'{task.job}'" + (f" {task.realisation}" if task.realisation else "")
        write(f"{task.point} {which} {verb}{tries}: {task.reason.rstrip('.')}. [{at}]")
    if (more := status.tasks.failed + status.tasks.forbidden - _MAX_LISTED) > 0:
        write(f"And {more} more tasks failed or were not run.")


def show_columns(items: Iterable[T], columns: Columns[T], left: int = 1) -> None:
    """Show a table with a row for each item. The first `left` columns are words."""
    show_table(list(columns), [[cell(item) for cell in columns.values()] for item in items], left)


def show_hosts(rows: Sequence[HostRow], invited: Sequence[Volunteer], now: float) -> None:
    """Show the hosts, their GPUs, the jobs that any of them can't run, and the invitations."""
    hosts: Columns[HostRow] = {
        "host": lambda row: row.id,
        "name": lambda row: row.name,
        "volunteer": lambda row: row.volunteer,
        "standing": lambda row: f"{row.standing}, trusted" if row.trusted else row.standing,
        "invitation": lambda row: row.invitation,
        "cores": lambda row: "-" if row.cores is None else row.cores,
        "GPUs": lambda row: len(row.gpus) or "-",
        "speed": lambda row: f"{row.speed:.2f}",
        "streak": lambda row: row.streak,
        "strikes": lambda row: row.strikes,
        "credit": lambda row: round(row.credit),
        "last heard": lambda row: (
            f"{duration_text(now - row.seen_at)} ago" if row.seen_at else "never"
        ),
    }
    show_columns(rows, hosts, left=4)
    for row in rows:
        for reason in row.cannot:
            show(f"Host {row.id} can't run {reason}.")
        if row.gpus:
            cards = " and ".join(f"{gpu.name} ({gpu.megabytes} MB)" for gpu in row.gpus)
            timed = [f"{s.speed:.3g} at {s.kind}" for s in row.speeds if s.device == "cuda"]
            speeds = f", with a speed of {' and '.join(timed)}" if timed else ""
            show(f"Host {row.id} offers {cards}{speeds}.")
        for reason in row.without_gpu:
            show(f"Host {row.id} uses no GPU for {reason}.")
    show()
    invitations: Columns[Volunteer] = {
        "invitation": lambda row: row.id,
        "volunteer": lambda row: row.name,
        "team": lambda row: row.team or "",
        "note": lambda row: row.note or "",
        "state": lambda row: "revoked" if row.revoked else "trusted" if row.trusted else "valid",
        "hosts": lambda row: row.hosts,
    }
    show_columns(invited, invitations, left=5)


def show_verdict(folder: Folder, version: Version) -> None:
    """Say in a few lines what a training made, how good it is, and where its report is."""
    summary = version.summary
    observables = counted(len(summary.validation), "observable")
    show(f"Trained version {version.number}: {observables}, from {summary.models} points.")
    for line in accuracy_lines(summary):
        show(line)
    for note in summary.notes:
        say(note)
    if version.why_not_adopted:
        show(
            f"Version {version.number} did not become the current emulator, as "
            f"{version.why_not_adopted}; 'emuherd train {folder.path} --adopt' overrules that."
        )
    status = campaign_status(folder, time.time())
    if status.emulator and status.goals:
        current = f"The current emulator, version {status.emulator.version},"
        if missed := [goal for goal in status.goals if not goal.met]:
            show(f"{current} misses {counted(len(missed), 'goal')} in campaign.toml:")
            _show_goals(missed)
        else:
            show(f"{current} meets every goal in campaign.toml.")
    if not version.why_not_adopted:
        show(f"Emulator: {folder.emulator}")
    show(f"Report: {folder.version_folder(version.number) / REPORT_FILE}")


def _show_emulator(emulator: CurrentEmulator) -> None:
    show()
    show(f"Current emulator: version {emulator.version}, from {emulator.summary.models} points.")
    if emulator.marked:
        show("It rests on withdrawn results: don't use it, and train once they are done again.")
    if emulator.superseded:
        show("It is from before a job was recomputed, and stays until the next training.")
    for note in emulator.summary.notes:
        show(note)
    _show_figures(emulator.summary)


def _show_goals(goals: Iterable[Forecast]) -> None:
    for goal in goals:
        for sentence in goal.sentences:
            show(sentence)


def _show_figures(summary: TrainingSummary) -> None:
    for table in figure_tables(summary):
        show(table.title)
        show_table(["", *table.header], table.rows)
        show()
    name, first = next(iter(summary.validation.items()))
    if len(first.by_tier) > 1:
        tiers = (f"{t.models} points: rms {t.rms:.2g}, max {t.max:.2g}" for t in first.by_tier)
        show(f"{name} by tier, in {MEASURES[first.measure]}: {'; '.join(tiers)}.")
