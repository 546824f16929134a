"""What earlier releases wrote, from the archives in `releases/`, and a release that is to come."""

import tarfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from emuherd.jobs.kind import builtin_kinds, find_kind
from emuherd_coordinator.ledger import jobs

RELEASES = ("0.1.0", "0.2.0", "0.3.0", "0.4.0", "0.5.0")
CAMPAIGNS = [
    *((release, "linear") for release in RELEASES),
    *(("0.2.0", "cmb"), ("0.2.0", "pm"), ("0.3.0", "halos")),
    *(("0.4.0", "cmb"), ("0.4.0", "imported"), ("0.4.0", "toy")),
    *(("0.5.0", name) for name in ("cmb", "halos", "imported", "toy")),
]


def unpack(release, name, place):
    with tarfile.open(Path(__file__).parent / "releases" / f"{release}.tar.xz") as archive:
        members = [each for each in archive if Path(each.name).parts[0] == name]
        archive.extractall(place, members, filter="tar")
    return place / name


@contextmanager
def later_release():
    """Every kind, the toys too, has a higher revision, and knows nothing of the present one."""

    def unknown(*_):
        raise AssertionError("The installed kind was asked about another revision's job.")

    jobs._parse.cache_clear()
    with pytest.MonkeyPatch.context() as patch:
        for name in (*builtin_kinds(), "toy", "toy_total", "toy_walk", "toy_mean"):
            kind = find_kind(name)
            patch.setattr(kind, "revision", 99)
            for method in ("model_validate", "outputs", "cost", "memory", "provenance"):
                patch.setattr(kind, method, unknown)
        yield
    jobs._parse.cache_clear()
