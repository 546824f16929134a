"""Edit `campaign.toml` for a search. The rest of the file stays as it is, with its comments."""

from collections.abc import Collection, Mapping, Sequence

import tomlkit

from emuherd.errors import InputError
from emuherd.files import write_atomically
from emuherd.fitting.region import MARGIN
from emuherd.parameters import Point
from emuherd_coordinator.storage.folder import CAMPAIGN_FILE, Folder


def make_room(
    folder: Folder, points: Sequence[Point], limits: Mapping[str, tuple[float, float]]
) -> None:
    """Widen the ranges to hold the points, with a margin as far as the `limits` allow one."""
    ranges = {}
    for name, span in folder.campaign.space.varied.items():
        values, (low, high) = [point[name] for point in points], span.range
        least, most = min(values), max(values)
        margin, limit = MARGIN * (most - least) / 2, limits.get(name, (least, most))
        if least - margin / 2 < low:
            low = min(low, least, max(_short(least - margin, margin), limit[0]))
        if most + margin / 2 > high:
            high = max(high, most, min(_short(most + margin, margin), limit[1]))
        if (low, high) != span.range:
            ranges[name] = [low, high]
    _edit(folder, "parameters", ranges)


def leave_out(folder: Folder, names: Collection[str]) -> None:
    """Let these be the points that no fit is to use."""
    if set(names) != set(folder.campaign.settings.training.leave_out):
        _edit(
            folder, "training", {"leave_out": tomlkit.item(sorted(names)).multiline(multiline=True)}
        )


def _edit(folder: Folder, table: str, entries: Mapping[str, object]) -> None:
    path = folder.path / CAMPAIGN_FILE
    document = tomlkit.parse(path.read_text("utf-8-sig"))
    document.setdefault(table, {}).update(entries)
    write_atomically(path, tomlkit.dumps(document).encode())
    folder.reread()
    if folder.problem:
        raise InputError(folder.problem)


def _short(value: float, margin: float) -> float:
    """The value with the fewest digits that is within a tenth of the margin of it."""
    shortened = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return next(short for short in shortened if abs(short - value) <= margin / 10)
