"""The manual, as plain Markdown: its links lead somewhere, and its examples run."""

import re
import subprocess
import sys
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import yaml
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])


def label(page):
    return page.relative_to(ROOT).as_posix()


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """The anchors that a code host gives to the page's headings."""
    slugs = set()
    for opening, heading in pairwise(tokens(page)):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            slugs.add(re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-"))
    return slugs


def relative_links(page):
    for token in tokens(page):
        for child in token.children or ():
            target = child.attrGet("href") or child.attrGet("src")
            if target and not urlsplit(target).scheme:
                yield unquote(target)


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def examples(page):
    """The page's Python blocks as one program, without those that are marked as not run."""
    return "".join(
        block.content
        for before, block in pairwise(tokens(page))
        if block.type == "fence"
        and block.info == "python"
        and not before.content.startswith("<!-- not run: ")
    )


@pytest.mark.parametrize("page", PAGES, ids=label)
def test_every_relative_link_and_anchor_resolves(page):
    assert [link for link in relative_links(page) if not resolves(page, link)] == []


def test_every_page_that_the_source_mentions_exists():
    folders = ("shared", "worker", "coordinator", "benchmarks", "scripts", "examples", "deploy")
    files = [ROOT / "CITATION.cff", *(f for name in folders for f in (ROOT / name).rglob("*"))]
    missing = [
        f"{label(file)}: {page}"
        for file in files
        if file.is_file() and "__pycache__" not in file.parts
        for page in map(bytes.decode, re.findall(rb"\bdocs/[\w/-]+\.md", file.read_bytes()))
        if not (ROOT / page).exists()
    ]
    assert missing == []


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=label)
def test_the_python_examples_run(page, tmp_path):
    """Each page has a process of its own, as an example may add to a registry."""
    program = tmp_path / "examples.py"
    program.write_text(examples(page), encoding="utf-8")
    done = subprocess.run(
        [sys.executable, program], cwd=tmp_path, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stderr


def test_the_citation_has_the_required_keys_and_the_packages_licence():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text())
    assert {"cff-version", "message", "title", "authors"} <= citation.keys()
    assert f'license = "{citation["license"]}"' in (ROOT / "pyproject.toml").read_text()
