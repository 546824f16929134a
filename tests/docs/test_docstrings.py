"""The public API's docstrings. The pages in docs/reference/api are the list of that API."""

import dataclasses
import doctest
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate
from pydantic import BaseModel

ROOT = Path(__file__).parents[2]
EXAMPLE_PLUG_IN = "examples/supernovae"
PUBLIC_PACKAGES = [
    *("emuherd", "emuherd.cobaya", "emuherd.jobs"),
    *("emuherd_worker.halos", "emuherd_worker.nbody", "emuherd_worker.treepm"),
    *("emuherd_worker.galaxies", "emuherd_worker.sky"),
]
#: numpydoc's checks of the sections, their order, and the summary.
LAYOUT_CHECKS = {"GL06", "GL07", "GL08", "SS01", "SS03"}
#: Its checks that each parameter, and the result, has a type and a description.
CALL_CHECKS = {"PR01", "PR02", "PR03", "PR04", "PR07", "PR10", "RT01", "RT03"}


def public_names():
    entry = re.compile(r"^\.\. auto\w+:: (\S+)(?:\n +:members: (.+))?", re.MULTILINE)
    for page in sorted((ROOT / "docs/reference/api").glob("*.md")):
        for name, members in entry.findall(page.read_text(encoding="utf-8")):
            yield name
            yield from (f"{name}.{member}" for member in members.split(", ") if member)


def modules_with_examples():
    for root in ("shared", "worker", "coordinator", EXAMPLE_PLUG_IN):
        for file in sorted((ROOT / root).rglob("*.py")):
            if ">>> " in file.read_text(encoding="utf-8"):
                parts = file.relative_to(ROOT / root).with_suffix("").parts
                yield ".".join(parts).removesuffix(".__init__")


def fields(cls):
    if issubclass(cls, BaseModel):
        return set(cls.model_fields)
    return (
        {field.name for field in dataclasses.fields(cls)}
        if dataclasses.is_dataclass(cls)
        else set()
    )


def documented_fields(cls):
    """Those that the class's docstring lists, or that a base class's does."""
    docstrings = [
        NumpyDocString(inspect.cleandoc(base.__doc__ or ""))
        for base in cls.__mro__
        if base.__module__.startswith("emuherd")
    ]
    entries = [entry for doc in docstrings for entry in doc["Parameters"] + doc["Attributes"]]
    return {name for entry in entries if entry.desc for name in entry.name.split(", ")}


PUBLIC_NAMES = list(public_names())


@pytest.mark.parametrize("package", PUBLIC_PACKAGES)
def test_the_api_pages_list_all_that_a_public_package_exports(package):
    exported = {f"{package}.{name}" for name in importlib.import_module(package).__all__}
    assert exported - set(PUBLIC_NAMES) == set()


@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_a_public_name_has_a_whole_numpy_style_docstring(name):
    public = pkgutil.resolve_name(name)
    checks = LAYOUT_CHECKS | CALL_CHECKS if inspect.isfunction(public) else LAYOUT_CHECKS
    report = validate(name)
    if NumpyDocString(report["docstring"])["Yields"]:
        checks = checks - {"RT01"}  # A function that returns an iterator may say what that yields.
    assert [error for error in report["errors"] if error[0] in checks] == []
    if inspect.isclass(public):
        assert public.__doc__, "it only inherits a docstring"
        assert fields(public) - documented_fields(public) == set()


def test_every_public_function_has_an_example():
    """A method's example may be in the docstring of its class."""
    functions = [
        name
        for name in PUBLIC_NAMES
        if inspect.isfunction(public := pkgutil.resolve_name(name))
        and "." not in public.__qualname__
    ]
    assert "emuherd.load" in functions
    assert [name for name in functions if ">>> " not in pkgutil.resolve_name(name).__doc__] == []


@pytest.mark.parametrize("module", list(modules_with_examples()))
def test_the_examples_in_docstrings_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / EXAMPLE_PLUG_IN)
    outcome = doctest.testmod(
        importlib.import_module(module), verbose=False, optionflags=doctest.ELLIPSIS
    )
    assert outcome.attempted
    assert not outcome.failed
