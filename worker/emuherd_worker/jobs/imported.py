"""The job behind imported results, which no host can compute."""

from typing import NoReturn

from emuherd.jobs.results import BadResultError


def run(*_: object) -> NoReturn:
    """Fail with a message that says how such a result is brought in."""
    raise BadResultError("its result comes from elsewhere; bring it in with 'emuherd import'")
