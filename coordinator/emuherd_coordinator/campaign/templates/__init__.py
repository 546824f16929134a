"""The campaign files that `emuherd init` starts from."""

from pathlib import Path

from emuherd.errors import InputError, suggest


def template_text(name: str) -> str:
    """Return the text of a template, such as "planck"."""
    paths = {path.stem: path for path in Path(__file__).parent.glob("*.toml")}
    if name not in paths:
        raise InputError(f"There is no template '{name}'; {suggest(name, paths)}")
    return paths[name].read_text("utf-8")
