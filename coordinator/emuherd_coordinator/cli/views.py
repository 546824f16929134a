"""Show a campaign's status, its hosts and a training's figures as text."""

import time
from collections.abc import Callable, Iterable, Sequence

from emuherd.console import say, show, show_table
from emuherd.errors import counted
from emuherd.observables import MEASURES
from emuherd_coordinator.insight.accuracy import accuracy_lines
from emuherd_coordinator.insight.durations import in_words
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

_MOST_LISTED = 20


def show_status(status: Status, folder: Folder) -> None:
    directory = folder.path
    show(status.title)
    if not status.tasks.total:
        show(f"Nothing has been submitted. 'emuherd run {directory}' starts with tier 1.")
        return
    states = [s for s in TaskState if s.unfinished or s == "done" or getattr(status.tasks, s)]
    rows = [(tier_label(each.tier), each.job, each.tasks) for each in status.tiers]
    show_table(
        ["tier", "job", "tasks", *states],
        [
            (tier, job, counts.total, *(getattr(counts, state) for state in states))
            for tier, job, counts in [*rows, ("all", "", status.tasks)]
        ],
        left=2,
    )
    if status.paused:
        show(f"Paused. 'emuherd resume {directory}' goes on.")
    elif status.tasks.unfinished and folder.accepted and folder.accepted.imported:
        show("The queued points wait for 'emuherd import'; 'emuherd cancel' drops them.")
    elif status.tasks.unfinished and not status.scheduled:
        show(f"Nothing is computing. 'emuherd run {directory}' or 'emuherd serve' goes on.")
    if status.hosts_online:
        show(f"Hosts online: {status.hosts_online}.")
    if status.seconds_left:
        show(f"About {in_words(status.seconds_left)} left.")
    for each in status.simulations[:_MOST_LISTED]:
        which = f"{each.point} '{each.job}' {each.realisation}"
        paused = ", which is paused" * each.suspended
        show(f"{which} is {each.fraction_done:.0%} done, on host {each.host}{paused}.")
    for sentence in filter(
        None, [*status.outdated, *status.damaged, *status.waiting, status.passed_over]
    ):
        show(sentence)
    show_setbacks(status, show)
    if status.emulator:
        _show_emulator(status.emulator)
        _show_goals(status.goals)


def show_setbacks(status: Status, write: Callable[[str], None]) -> None:
    for each in status.setbacks[:_MOST_LISTED]:
        at = " ".join(f"{name}={value:.6g}" for name, value in each.parameters.items())
        tries = f" after {counted(each.attempts, 'attempt')}" if each.attempts else ""
        verb = "failed" if each.state == TaskState.FAILED else "was not run"
        which = f"'{each.job}'" + (f" {each.realisation}" if each.realisation else "")
        write(f"{each.point} {which} {verb}{tries}: {each.reason.rstrip('.')}. [{at}]")
    if (more := status.tasks.failed + status.tasks.forbidden - _MOST_LISTED) > 0:
        write(f"And {more} more tasks failed or were not run.")


def show_hosts(rows: Sequence[HostRow], invited: Sequence[Volunteer], now: float) -> None:
    show_table(
        [
            "host",
            "name",
            "volunteer",
            "standing",
            "invitation",
            "cores",
            "speed",
            "streak",
            "strikes",
            "credit",
            "last heard",
        ],
        [
            (
                row.id,
                row.name,
                row.volunteer,
                row.standing + ", trusted" * row.trusted,
                row.invitation,
                "-" if row.cores is None else row.cores,
                f"{row.speed:.2f}",
                row.streak,
                row.strikes,
                round(row.credit),
                f"{in_words(now - row.seen_at)} ago" if row.seen_at else "never",
            )
            for row in rows
        ],
        left=4,
    )
    for row in rows:
        for reason in row.cannot:
            show(f"Host {row.id} can't run {reason}.")
    show()
    show_table(
        ["invitation", "volunteer", "team", "note", "state", "hosts"],
        [
            (
                v.id,
                v.name,
                v.team or "",
                v.note or "",
                "revoked" if v.revoked else "trusted" if v.trusted else "valid",
                v.hosts,
            )
            for v in invited
        ],
        left=5,
    )


def show_verdict(folder: Folder, version: Version) -> None:
    """Say in a few lines what a training made, how good it is, and where its report is."""
    summary = version.summary
    observables = counted(len(summary.validation), "observable")
    show(f"Trained version {version.number}: {observables}, from {summary.models} models.")
    for line in accuracy_lines(summary):
        show(line)
    for note in summary.notes:
        say(note)
    goals = campaign_status(folder, time.time()).goals
    _show_goals(goal for goal in goals if not goal.met)
    if goals and all(goal.met for goal in goals):
        show("The current emulator meets every goal in campaign.toml.")
    if version.passed_over:
        say(
            f"It did not become the current emulator, as {version.passed_over}; "
            f"'emuherd train {folder.path} --adopt' overrules that."
        )
    else:
        show(f"Emulator: {folder.emulator}")
    show(f"Report: {folder.version_folder(version.number) / REPORT_FILE}")


def _show_emulator(emulator: CurrentEmulator) -> None:
    show()
    show(f"Current emulator: version {emulator.version}, from {emulator.summary.models} models.")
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
        steps = (f"{t.models} models: rms {t.rms:.2g}, max {t.max:.2g}" for t in first.by_tier)
        show(f"{name} by tier, in {MEASURES[first.measure]}: {'; '.join(steps)}.")
