"""Cobaya's files name the campaign's folder in full, so they are mended when it has moved."""

import json
import os
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any

from emuherd.files import write_whole

ANALYSIS_FILE = "analysis.yaml"
CHAINS = "chains"


def follow_move(folder: Path) -> None:
    """Point `analysis.yaml` and its chains at this folder, if they name it by an earlier path."""
    analysis, here = folder / ANALYSIS_FILE, folder.resolve()
    # PyYAML comes with Cobaya, without which nothing reads these files.
    if not (analysis.is_file() and os.access(folder, os.W_OK) and find_spec("yaml")):
        return
    values = {key.value: value.value for key, value in pairwise(_scalars(analysis))}
    former, output = (Path(values.get(key, "")) for key in ("emulator", "output"))
    # `init` writes both from the folder's path. If they differ, the owner has chosen them.
    if former.is_absolute() and output.parent == former / CHAINS and former.resolve() != here:
        for file in (*(folder / CHAINS).glob("*.yaml"), analysis):
            _replace_paths(file, former, here)


def _replace_paths(file: Path, former: Path, here: Path) -> None:
    """The rest of the text stays as it is, with its comments."""
    pairs = list(pairwise(_scalars(file)))
    if not pairs:
        return
    text = file.read_text("utf-8")
    for key, value in reversed(pairs):
        if key.value in ("emulator", "output") and Path(value.value).is_relative_to(former):
            moved = json.dumps(
                str(here / Path(value.value).relative_to(former)), ensure_ascii=False
            )
            text = text[: value.start_mark.index] + moved + text[value.end_mark.index :]
    write_whole(file, text.encode())


def _scalars(file: Path) -> Iterator[Any]:
    """A file that isn't YAML has none, and is left for Cobaya to refuse."""
    import yaml

    try:
        tokens = list(yaml.scan(file.read_text("utf-8")))
    except (yaml.YAMLError, UnicodeDecodeError):
        tokens = []
    return (each for each in tokens if isinstance(each, yaml.ScalarToken))
