"""What of `campaign.toml` may leave its machine, and what of a stranger's may be believed."""

import re
import tomllib
from collections.abc import Mapping
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from emuherd.errors import InputError
from emuherd_coordinator.campaign.targets import LOGLIKE

#: The keys that hold only numbers, prose and closed choices. Any other could name code or a file.
DATA_KEYS = (
    *("title", "description", "known_limits", "parameters", "unusual", "constraints", "design"),
    *("holdout", "jobs", "snapshots", "observables", "replication", "training", "accuracy"),
    "storage",
)
_PROSE_KEYS = ("title", "description", "known_limits")
_MAX_LIMITS = 50
_HOME_OR_DRIVE = r"(?:~\w*(?=/)|[A-Za-z]:|\\\\\w+)(?:[/\\]+[\w.@+-]+)+[/\\]+"
_ROOTED = r"/[A-Za-z][\w.@+-]{2,}/(?:[\w.@+-]+/)*(?=[\w.])"
#: The folders of an absolute path in prose. Units, quotients, LaTeX and web addresses have none.
_FOLDERS = re.compile(rf"(?<![\w/\\:.)\]$])(?:{_HOME_OR_DRIVE}|{_ROOTED})")
#: In `[likelihood]` a formula must keep its meaning, so a path is a whole value or is in quotes.
_QUOTED_FOLDERS = re.compile(rf"""(?:^|(?<=['"]))(?:{_HOME_OR_DRIVE}|/(?:[^/'"()\n]+/)+)(?=\w)""")
#: A comment, or else a string, in which '#' begins none.
_COMMENT_OR_STRING = re.compile(
    r'''(#.*)|"""(?:\\[\s\S]|[^\\])*?""""{0,2}|"(?:\\.|[^"\\])*"|'{3}[\s\S]*?'{3,5}|'[^']*\''''
)


def for_export(text: str) -> str:
    """Return a campaign file without paths, and with only its data and its `[likelihood]`."""
    text = _COMMENT_OR_STRING.sub(lambda found: _without(_FOLDERS, found[1]) or found[0], text)
    document, tables = tomlkit.parse(text), tomllib.loads(text)
    for key, value in tables.items():
        if key == "likelihood":
            value.pop("packages_path", None)
        if key in (*_PROSE_KEYS, "likelihood"):
            folders = _QUOTED_FOLDERS if key == "likelihood" else _FOLDERS
            if (shown := _without(folders, value)) != document[key].unwrap():
                document[key] = shown
        elif key not in DATA_KEYS:
            del document[key]
    return tomlkit.dumps(document)


def _without(folders: re.Pattern[str], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without(folders, inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_without(folders, inner) for inner in value]
    return folders.sub("", value) if isinstance(value, str) else value


def for_restoring(text: str, origin: str) -> tuple[str, list[str]]:
    """Return a stranger's campaign file with all but its data as comments, and notes on that.

    The sentence `origin` joins its known limits, so that every emulator carries it.
    """
    try:
        tables, document = tomllib.loads(text), tomlkit.parse(text)
        disabled = {key: value for key, value in tables.items() if key not in DATA_KEYS}
        for key in disabled:
            del document[key]
        if LOGLIKE.name in tables["observables"] and "likelihood" in disabled:
            disabled["observables"] = {LOGLIKE.name: tables["observables"][LOGLIKE.name]}
            del document["observables"][LOGLIKE.name]
        text = with_limit(tomlkit.dumps(document), origin) + _as_comments(disabled)
        # Two libraries have read it, so ask the one that every command will use what is left.
        if not tomllib.loads(text).keys() <= set(DATA_KEYS):
            raise ValueError
    except (ValueError, TypeError, KeyError, RecursionError, TOMLKitError):
        raise InputError("its campaign.toml is not a campaign file") from None
    note = (
        "Its [{}] can name code to run, so it is commented out at the end of campaign.toml; "
        "read it, and if you trust it, bring it back."
    )
    return text, [note.format(key[:64]) for key in disabled if key not in DATA_KEYS]


def with_limit(text: str, sentence: str) -> str:
    """Return a campaign file with one more sentence under `known_limits`."""
    document = tomlkit.parse(text)
    limits = tomlkit.array()
    limits.extend([*tomllib.loads(text).get("known_limits", [])[: _MAX_LIMITS - 1], sentence])
    document["known_limits"] = limits.multiline(True)
    return tomlkit.dumps(document)


def _as_comments(tables: Mapping[str, Any]) -> str:
    if not tables:
        return ""
    lines = tomlkit.dumps(tables).rstrip("\n").split("\n")
    heading = "# From the export. This can make emuherd run code, so read it before you use it."
    return "\n".join(["", heading, *(f"# {line}".rstrip() for line in lines), ""])
