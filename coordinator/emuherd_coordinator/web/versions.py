"""The trained version, and its predictor, that a request asks for."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from flask import abort, request

import emuherd
from emuherd_coordinator.ledger import emulators
from emuherd_coordinator.ledger.emulators import Version
from emuherd_coordinator.web.site import site


def find_version(known: Sequence[Version], number: int) -> Version:
    """The version with this number, or else a 404."""
    matches = [version for version in known if version.number == number]
    return matches[0] if matches else abort(404, "There is no such version.")


def current_version() -> Version | None:
    """The campaign's current version, if one is trained."""
    return emulators.current_version(site().folder.versions())


def requested_version() -> Version | None:
    """The version that the request names, or else the current one."""
    if not request.args.get("version"):
        return current_version()
    return find_version(site().folder.versions(), request.args.get("version", 0, type=int))


def required_version() -> Version:
    """As `requested_version`, but a 404 if none is trained."""
    return requested_version() or abort(404, "No emulator is trained yet.")


def requested_predictor(version: Version) -> emuherd.Predictor:
    """The predictor of the observable that the request names, or else of the first."""
    emulator = load_version(version)
    name = request.args.get("observable") or next(iter(emulator))
    return emulator[name] if name in emulator else abort(404, "It has no such observable.")


def load_version(version: Version) -> emuherd.Emulator:
    """Load a version's emulator, or answer 404 if its file can't be read."""
    try:
        return _load(site().folder.version_folder(version.number))
    except emuherd.EmuherdError as error:
        abort(404, str(error))


@lru_cache(2)
def _load(folder: Path) -> emuherd.Emulator:
    return emuherd.load(folder)
