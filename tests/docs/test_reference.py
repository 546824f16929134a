"""The reference names every command, option and key that the code has."""

import re
from pathlib import Path

import pytest
import typer

from emuherd.jobs.kind import builtin_kinds, find_kind
from emuherd_coordinator import cli as coordinator_cli
from emuherd_coordinator.campaign import settings
from emuherd_worker import cli as worker_cli

DOCS = Path(__file__).parents[2] / "docs"
#: Commands whose options are listed with their how-to.
OPTIONS_ELSEWHERE = {"import": "own-results", "calibrate": "calibrate", "serve": "serve"}


@pytest.mark.parametrize(
    ("program", "app"),
    [("emuherd", coordinator_cli.make_app()), ("emuherd-worker", worker_cli.app)],
)
def test_every_command_and_option_is_documented(program, app):
    rows = (DOCS / "reference/commands.md").read_text(encoding="utf-8").splitlines()
    for name, command in typer.main.get_command(app).commands.items():
        text = "".join(row for row in rows if row.startswith(f"| `{program} {name}"))
        assert text, name
        if name in OPTIONS_ELSEWHERE:
            text = (DOCS / f"how-to/{OPTIONS_ELSEWHERE[name]}.md").read_text(encoding="utf-8")
        options = {flag for option in command.params for flag in option.opts if flag[0] == "-"}
        assert options - {"--home"} <= set(re.findall(r"--[\w-]+", text)), name


@pytest.mark.parametrize(
    "kind",
    sorted(set(builtin_kinds()) - {"imported", "sky_statistics"}),  # Those have no key to type.
)
def test_every_setting_of_a_job_kind_is_documented(kind):
    page = (DOCS / "reference/campaign-file.md").read_text(encoding="utf-8")
    section = page.split(f"### The kind `{kind}`")[1].split("\n#")[0]
    keys = re.findall(r"`(\w+)`", "".join(re.findall(r"^\|([^|]*)", section, re.MULTILINE)))
    assert set(keys) == find_kind(kind).model_fields.keys() - {"also"}  # Nobody types that one.


def test_every_table_of_the_campaign_file_is_documented():
    page = (DOCS / "reference/campaign-file.md").read_text(encoding="utf-8")
    assert settings.CampaignSettings.model_fields.keys() <= set(re.findall(r"`\[?(\w+)", page))
