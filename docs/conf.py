"""Sphinx's settings. The pages are plain Markdown, and what only the site needs is added here."""

import re
from pathlib import Path

from sphinx.application import Sphinx

import emuherd

project = "emuherd"
author = "the emuherd developers"
release = emuherd.__version__

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
exclude_patterns = ["_build"]
html_theme = "furo"
html_show_copyright = False
smartquotes = False  # They would turn an option's two hyphens into a dash.
myst_heading_anchors = 4
default_role = "py:obj"
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # The docstrings give the types, with shapes and units.
numpydoc_show_class_members = False

_DOCS = Path(__file__).resolve().parent
_RELATIVE_LINK = re.compile(r"\[(?P<text>[^\[\]]+)\]\((?P<path>[^):#]+)(#[^)]*)?\)")


def _unlink_repository(app: Sphinx, name: str, source: list[str]) -> None:
    """Leave only the text of a link to the repository's other files, which the site lacks."""
    folder = (_DOCS / name).parent

    def keep_inside_docs(link: re.Match[str]) -> str:
        inside = (folder / link["path"]).resolve().is_relative_to(_DOCS)
        return link[0] if inside else link["text"]

    source[0] = _RELATIVE_LINK.sub(keep_inside_docs, source[0])


def _add_menu(app: Sphinx, name: str, source: list[str]) -> None:
    """Give an index page a toctree of its links to its folder's pages and subfolders' indexes."""
    if Path(name).name == "index":
        paths = dict.fromkeys(link["path"] for link in _RELATIVE_LINK.finditer(source[0]))
        pages = [path for path in paths if re.fullmatch(r"[\w-]+(/index)?\.md", path)]
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", "", *pages, "```", ""])


def setup(app: Sphinx) -> None:
    app.connect("source-read", _unlink_repository)
    app.connect("source-read", _add_menu)
