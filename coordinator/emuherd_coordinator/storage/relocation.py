"""Follow a campaign's folder when it moves, in the Cobaya files that name its full path.

Our own commands read those files as if they named its present place. Only for Cobaya's sake are
they rewritten, and never by a command that just looks.
"""

import json
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any

from emuherd.files import write_atomically

ANALYSIS_FILE = "analysis.yaml"
#: The analysis as it was given, with CAMB as its theory.
INPUT_FILE = "input.yaml"
CHAINS, CHAIN_NAME = "chains", "analysis"
_PATHS = ("emulator", "output")


def text_after_move(file: Path) -> str | None:
    """The text of a YAML in a campaign or its `chains`, with the folder's present path put in.

    The rest of the text stays as it is, with its comments. None if there is nothing to change.
    """
    place = file.parent.resolve()
    here = place.parent if place.name == CHAINS else place
    if not (former := _former_place(file, here)) or (former.exists() and former.samefile(here)):
        return None
    text = before = file.read_text("utf-8")
    for key, value in reversed(list(pairwise(_scalars(file)))):
        if key.value in _PATHS and Path(value.value).is_relative_to(former):
            moved = json.dumps(
                str(here / Path(value.value).relative_to(former)), ensure_ascii=False
            )
            text = text[: value.start_mark.index] + moved + text[value.end_mark.index :]
    return text if text != before else None


def rewrite_after_move(file: Path) -> None:
    """Put the folder's present path into this YAML file, if it has an earlier one."""
    if text := text_after_move(file):
        write_atomically(file, text.encode())


def follow_move(folder: Path) -> None:
    """Rewrite the files so that `cobaya-run` can start or resume here, unless a chain runs."""
    chains = folder / CHAINS
    # PyYAML comes with Cobaya, without which nothing reads these files.
    if find_spec("yaml") and not any(chains.glob("*.locked")):
        for file in (*chains.glob("*.updated.yaml"), folder / ANALYSIS_FILE):
            rewrite_after_move(file)


def _former_place(file: Path, here: Path) -> Path | None:
    """The path by which the file names the campaign."""
    if not (here / ANALYSIS_FILE).is_file():
        return None
    folder, output = _paths(here / ANALYSIS_FILE)
    # `init` writes both from the folder's path. If they differ, the owner has chosen them.
    if not folder.is_absolute() or output.parent != folder / CHAINS:
        return None
    emulator, _ = _paths(file)
    if emulator.is_relative_to(folder):
        return folder
    # The analysis's own chain names the place where it last ran.
    own_chain = file.name == f"{output.name}.updated.yaml" and emulator.is_absolute()
    return emulator if own_chain else None


def _paths(file: Path) -> list[Path]:
    values = {key.value: value.value for key, value in pairwise(_scalars(file))}
    return [Path(values.get(key, "")) for key in _PATHS]


def _scalars(file: Path) -> Iterator[Any]:
    """A YAML file's scalar tokens. A file that isn't YAML has none; Cobaya will refuse it."""
    import yaml

    try:
        tokens = list(yaml.scan(file.read_text("utf-8")))
    except (yaml.YAMLError, UnicodeDecodeError):
        tokens = []
    return (token for token in tokens if isinstance(token, yaml.ScalarToken))
