"""Keep a campaign from taking up a version of a package that emuherd can't run."""

from collections.abc import Mapping
from importlib.metadata import requires

from packaging.requirements import Requirement

from emuherd.errors import InputError


def check_supported(versions: Mapping[str, str]) -> None:
    """Raise InputError if any of these versions is outside the range that emuherd requires."""
    for needed in map(Requirement, requires("emuherd") or ()):
        found = versions.get(needed.name)
        if found and not needed.marker and not needed.specifier.contains(found, prereleases=True):
            raise InputError(
                f"This emuherd can't use {needed.name} {found}; pip install '{needed}', or "
                "upgrade emuherd."
            )
