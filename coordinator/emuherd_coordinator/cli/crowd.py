"""Commands that serve a campaign to volunteers, and manage who takes part."""

import json
import time
from pathlib import Path
from typing import Annotated

import typer

from emuherd.console import log_to_console, say, show
from emuherd_coordinator.admin import access
from emuherd_coordinator.cli import views
from emuherd_coordinator.cli.arguments import AsJson, Directory, open_as_accepted
from emuherd_coordinator.insight.roster import host_rows
from emuherd_coordinator.ledger.crowd import logins, volunteers
from emuherd_coordinator.storage.folder import Folder

app = typer.Typer()


@app.command()
def serve(
    directory: Directory,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Default: as last time, or 8350.")
    ] = None,
    public: Annotated[
        str | None,
        typer.Option(metavar="HOST", help="The name that volunteers reach. Turns on encryption."),
    ] = None,
    proxy: Annotated[
        str | None,
        typer.Option(metavar="URL", help="In place of --public: a reverse proxy's https address."),
    ] = None,
    listen: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="With --public. Default: every interface.")
    ] = None,
    certificate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your PEM chain. Default: a generated one.")
    ] = None,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its private key.")] = None,
    redis: Annotated[
        str | None,
        typer.Option(metavar="URL", envvar="EMUHERD_REDIS", help="Default: a private Redis."),
    ] = None,
    redis_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Default: as last time, or the next port.")
    ] = None,
    open_joining: Annotated[bool, typer.Option("--open", help="Let anybody join.")] = False,
    check_cores: Annotated[int, typer.Option(min=0, max=1024, help="Cores for spot checks.")] = 1,
) -> None:
    """Serve the dashboard, and hand the campaign's work to volunteers."""
    from emuherd_coordinator import serving  # Flask and Celery are slow to import.

    log_to_console("emuherd_coordinator")
    options = serving.Options(
        port, public, proxy, listen, certificate, key, redis, redis_port, open_joining, check_cores
    )
    serving.serve(directory, options)


@app.command()
def invite(
    directory: Directory,
    trusted: Annotated[
        bool, typer.Option("--trusted", help="For one host of your own: it needs no replicas.")
    ] = False,
    note: Annotated[str | None, typer.Option(help="Whom it is for. Only you see this.")] = None,
) -> None:
    """Print a join link for one volunteer."""
    number, link = access.invite(Folder(directory), note, time.time(), trusted=trusted)
    reach = "one trusted host" if trusted else "one volunteer, on any number of hosts"
    say(f"Invitation {number} is for {reach}. They run: emuherd-worker join LINK")
    if not link.address.encrypted:
        say("It works on this machine only, as the server was started without --public.")
    show(str(link))


@app.command()
def hosts(directory: Directory, as_json: AsJson = False) -> None:
    """List the hosts and the invitations."""
    folder, now = open_as_accepted(directory), time.time()
    scheduled = folder.is_scheduled()
    with folder.ledger.reading() as db:
        rows = host_rows(db, now, scheduled=scheduled)
        invited = volunteers.invited(db)
    if as_json:
        print(json.dumps([vars(row) for row in rows], indent=2))
        return
    if not invited:
        show(f"Nobody has been invited. 'emuherd invite {directory}' prints a link.")
        return
    views.show_hosts(rows, invited, now)


@app.command()
def ban(
    directory: Directory,
    host: Annotated[str, typer.Argument(help="Its number or name.")],
    lift: Annotated[
        bool, typer.Option("--lift", help="End the ban, and clear its strikes.")
    ] = False,
) -> None:
    """Cut a host off, and withdraw the results that rest on its word alone."""
    say((access.lift_ban if lift else access.ban)(open_as_accepted(directory), host, time.time()))


@app.command()
def revoke(
    directory: Directory,
    invitation: Annotated[int, typer.Argument(min=1, max=10**9, help="Its number.")],
    ban_hosts: Annotated[
        bool, typer.Option("--ban-hosts", help="Also ban those it admitted.")
    ] = False,
) -> None:
    """Stop an invitation from admitting more hosts."""
    say(access.revoke(open_as_accepted(directory), invitation, time.time(), ban_hosts=ban_hosts))


@app.command()
def login(
    directory: Directory,
    token: Annotated[
        bool, typer.Option("--token", help="Print a read-only API token instead.")
    ] = False,
    reset: Annotated[
        bool, typer.Option("--reset", help="First end all logins and tokens.")
    ] = False,
) -> None:
    """Print a link that logs one browser in to the dashboard."""
    folder, now = Folder(directory), time.time()
    with folder.ledger.writing() as db:
        if reset:
            logins.end_all(db)
        secret = logins.issue(db, logins.LoginKind.READER, now) if token else None
    show(secret or access.login_link(folder, now))
