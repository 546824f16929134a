"""The `emuherd-worker` command."""

import logging
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from emuherd.console import log_to_console, new_program, run_program, say, show
from emuherd.errors import EmuherdError, InputError
from emuherd.jobs.kind import installed_kinds
from emuherd.protocol.join_link import JoinLink
from emuherd_worker.volunteer import joining
from emuherd_worker.volunteer.allowance import AllowanceReader, gpu_advice
from emuherd_worker.volunteer.home import Home, default_home
from emuherd_worker.volunteer.preferences import read_preferences

app = new_program("Give a computer's spare time to an emuherd campaign.")

HomeOption = Annotated[
    Path | None,
    typer.Option(
        "--home", metavar="DIR", envvar="EMUHERD_WORKER_HOME", help="The worker's folder."
    ),
]
_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}
#: EX_CONFIG, for when starting again can't help. Python itself gives 1 after a crash.
_NEEDS_A_PERSON_STATUS = 78


@app.command()
def join(
    link: str,
    home: HomeOption = None,
    name: Annotated[str | None, typer.Option(help="Your name on the public leader board.")] = None,
    team: Annotated[str | None, typer.Option(help="Your team on the public leader board.")] = None,
    host_name: Annotated[
        str | None, typer.Option(help="What the owner sees this machine as. Default: its name.")
    ] = None,
) -> None:
    """Join the campaign that a link leads to."""
    folder = _home(home)
    welcome = joining.join(folder, JoinLink.parse(link), name, team, host_name)
    role = "trusted host" if welcome.trusted else "host"
    say(f"Joined '{welcome.title}' as {welcome.name}, {role} {welcome.credentials.host}.")
    for obstacle in joining.obstacles(folder):
        say(obstacle)
    say(f"Start with 'emuherd-worker run{f' --home {home}' if home else ''}'.")
    say(f"What this machine gives is set in {folder.preferences}.")
    with suppress(InputError):  # A mistake in the preferences was among the obstacles.
        say(" ".join(gpu_advice(read_preferences(folder.preferences), ())))


@app.command()
def run(
    home: HomeOption = None,
    cores: Annotated[
        int | None, typer.Option(min=1, max=1024, help="Overrides the preferences.")
    ] = None,
    stop_after: Annotated[
        str | None, typer.Option(metavar="TIME", help="Stop after this long, as 90m or 4h.")
    ] = None,
    stop_when_idle: Annotated[
        str | None, typer.Option(metavar="TIME", help="Stop after this long with no work.")
    ] = None,
) -> None:
    """Compute for the campaign until stopped."""
    from emuherd_worker.volunteer.daemon import run_worker  # Celery is slow to import.

    log_to_console("emuherd_worker")
    logging.getLogger("celery").setLevel(logging.CRITICAL + 1)  # The heartbeat tells what matters.
    try:
        run_worker(_home(home), cores, _seconds(stop_after), _seconds(stop_when_idle))
    except EmuherdError as error:
        say(error)
        raise typer.Exit(_NEEDS_A_PERSON_STATUS) from None


@app.command()
def status(home: HomeOption = None) -> None:
    """Show what the worker is doing, and what it may use."""
    folder = _home(home)
    membership, state, running = folder.membership(), folder.state(), folder.is_running()
    show(f"Campaign: {membership.title}, at {membership.address}")
    stopped = "not running, and paused" if folder.is_paused() else "not running"
    show(f"Worker: {(state.doing if state else 'starting') if running else stopped}")
    for notice in state.notices if state else ():
        show(f"Notice: {notice}" if running else f"When it last ran: {notice}")
    show(f"Results waiting to be delivered: {len(folder.outbox)}")
    if state and state.credit is not None:
        show(f"Credit: {state.credit:.0f}")
    allowance = AllowanceReader(folder, None).read()
    allowed = allowance.abilities
    show(f"Preferences, in {folder.preferences}:")
    show(f"  cores: {allowed.cores}, unless run with --cores")
    show(f"  memory: {allowed.megabytes} MB; disk: {allowed.disk_megabytes} MB")
    if allowance.preferences.gpu and (limit := allowance.preferences.gpu_memory_mb):
        show(f"  memory on each GPU: {limit} MB")
    show(f"  hours: {allowance.preferences.hours}; kinds: {', '.join(allowed.kinds) or 'none'}")
    if others := [kind for kind in installed_kinds() if kind not in allowed.kinds]:
        show(f"  installed, and not allowed until 'kinds' lists them: {', '.join(others)}")
    for sentence in gpu_advice(allowance.preferences, state.gpus if state and running else ()):
        show(sentence)


@app.command()
def pause(home: HomeOption = None) -> None:
    """Stop computing until 'resume', even across restarts."""
    _set_paused(_home(home), paused=True)


@app.command()
def resume(home: HomeOption = None) -> None:
    """Go on computing."""
    _set_paused(_home(home), paused=False)


@app.command()
def leave(
    home: HomeOption = None,
    force: Annotated[bool, typer.Option("--force", help="Drop undelivered results.")] = False,
) -> None:
    """Deliver what is finished, stop the worker, and forget the campaign."""
    say(f"{joining.leave(_home(home), force=force)} Thank you.")


def _home(path: Path | None) -> Home:
    return Home(path or default_home())


def _set_paused(home: Home, *, paused: bool) -> None:
    home.membership()
    home.set_paused(paused)
    say("Paused." if paused else "Resumed.")


def _seconds(text: str | None) -> float:
    if text is None:
        return math.inf
    if match := re.fullmatch(r"(\d+\.?\d*) ?([smhd]?)", text.lower()):
        return float(match[1]) * _UNIT_SECONDS[match[2]]
    raise InputError(f"'{text}' is not a length of time; write it as 30s, 90m, 4h or 2d.")


def main() -> None:
    """Run the `emuherd-worker` command."""
    run_program(app)
