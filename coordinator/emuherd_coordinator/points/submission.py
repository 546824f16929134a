"""Queue points: a tier of the campaign's design, a user's table, or the hold-out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from emuherd.errors import InputError
from emuherd.fitting.datasets.holdout import choose_holdout
from emuherd.parameters import Point
from emuherd_coordinator.campaign.campaign import Campaign, may_mistake_names
from emuherd_coordinator.campaign.design import begin_design, design_tiers
from emuherd_coordinator.campaign.lookalikes import check_box, check_points
from emuherd_coordinator.campaign.search_state import SearchState
from emuherd_coordinator.ledger import points, stored_values, tasks
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.points import HOLDOUT_TIER, DesignPoint
from emuherd_coordinator.ledger.states import Role
from emuherd_coordinator.points.duplicates import check_clashes, first_duplicates, short_digest
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.tables.points import InputPoint, read_points


@dataclass(frozen=True)
class Submitted:
    """How many points a submission added. As text, it is a sentence for the user.

    Attributes
    ----------
    known
        Points that the campaign had already.
    revived
        Tasks that had been cancelled.
    forbidden
        New points where physics forbids a job.
    """

    training: int
    holdout: int
    known: int
    revived: int
    forbidden: int = 0

    def __str__(self) -> str:
        text = f"Queued {self.training} training and {self.holdout} hold-out points"
        text += f", beside {self.known} that the campaign had" if self.known else ""
        text += f"; physics forbids {self.forbidden} of them" if self.forbidden else ""
        return text + (f"; {self.revived} cancelled tasks go on." if self.revived else ".")


def next_tier(folder: Folder) -> int | None:
    """The design's next tier to submit, if there is one."""
    with folder.ledger.reading() as db:
        return unsubmitted_tier(db, folder.campaign)


def unsubmitted_tier(db: Db, campaign: Campaign) -> int | None:
    """The design's lowest tier that isn't submitted. None if only tables have been."""
    design, started = stored_values.DESIGN.get(db), points.last_tier(db)
    listed = range(1, len(campaign.settings.design.tiers) + 1)
    left = set(listed) - set(design.submitted if design else ())
    return min(left, default=None) if design or not started else None


def submit_tier(
    folder: Folder, tier: int | None, now: float, *, holdout: bool = False
) -> Submitted:
    """Queue a tier of the design with those below it, or by default the next one.

    With `holdout`, only that tier's own points are queued, and never trained on.
    """
    design, space = folder.campaign.settings.design, folder.campaign.space
    with folder.ledger.reading() as db:
        before = stored_values.DESIGN.get(db)
    submitted = set(before.submitted if before else ())
    if tier is None:
        tier = min(set(range(1, len(submitted) + 2)) - submitted)
    if not 1 <= tier <= len(design.tiers):
        raise InputError(
            f"The design has no tier {tier}; add its size to "
            "design.tiers in campaign.toml, or submit a table with --points."
        )
    if holdout and tier in submitted:
        raise InputError(f"Tier {tier} has been submitted already; hold out a later one.")
    state = before.model_copy(update={"design": design}) if before else begin_design(design, space)
    drawn = design_tiers(state, space, tier)
    with folder.ledger.writing() as db:
        meanwhile = stored_values.DESIGN.get(db)
        submitted |= set(meanwhile.submitted if meanwhile else ())
        known = {p.name: p for p in points.all_points(db).values() if p.origin == "design"}
        # A point stays where it was first drawn, though the box may have been widened since.
        wanted = [
            known.get(name)
            or DesignPoint(name, HOLDOUT_TIER if holdout else number, "design", values)
            for number in ([tier] if holdout else range(1, tier + 1))
            for index, values in enumerate(drawn[number - 1], 1)
            for name in [f"T{number}-{index:03d}"]
        ]
        outcome = _queue(folder, db, wanted, now)
        submitted |= {tier} if holdout else set(range(1, tier + 1))
        widened = stored_values.is_widened(db, space)
        changes = {"submitted": tuple(sorted(submitted)), "widened": widened}
        stored_values.DESIGN.set(db, state.model_copy(update=changes))
    return outcome


def submit_table(folder: Folder, path: Path, now: float, *, holdout: bool = False) -> Submitted:
    """Queue the points in a table. Rows without a tier make a new one."""
    rows = read_points(path, folder.campaign.space)
    if not holdout:  # Queueing a vast table, only to undo that, would take minutes.
        _check_count(folder.campaign, len({tuple(row.point.values()) for row in rows}))
    if may_mistake_names(folder.campaign.settings, folder.campaign.jobs):
        check_points([row.point for row in rows], folder.campaign.settings.unusual)
    with folder.ledger.writing() as db:
        new_tier = max(_free_tier(folder, db), *(1 + (row.tier or 0) for row in rows))
        wanted = [
            DesignPoint(
                row.name or f"P-{short_digest(row.point)}",
                HOLDOUT_TIER if holdout else row.tier or new_tier,
                "table",
                row.point,
            )
            for row in rows
        ]
        return _queue(folder, db, wanted, now)


def submit_near_peak(
    folder: Folder, training: Sequence[Point], holdout: Sequence[Point], now: float
) -> Submitted:
    """Queue a tier, and hold-out points, that were drawn around the likelihood's peak."""
    with folder.ledger.writing() as db:
        tier = _free_tier(folder, db)
        wanted = [
            DesignPoint(f"R-{short_digest(values)}", own_tier, points.NEAR_PEAK, values)
            for own_tier, drawn in ((tier, training), (HOLDOUT_TIER, holdout))
            for values in drawn
        ]
        return _queue(folder, db, wanted, now)


def submit_round(
    folder: Folder, drawn: Sequence[Point], state: SearchState, now: float
) -> Submitted:
    """Queue a tier that was drawn from an analysis's posterior, and save the search with it."""
    with folder.ledger.writing() as db:
        tier = _free_tier(folder, db)
        wanted = [DesignPoint(round_name(p), tier, points.POSTERIOR, p) for p in drawn]
        stored_values.SEARCH.set(db, state)
        return _queue(folder, db, wanted, now)


def round_name(values: Point) -> str:
    """The name that a point from an analysis's posterior has in the campaign."""
    return f"S-{short_digest(values)}"


def submit_adaptive(folder: Folder, chosen: Sequence[Point], now: float) -> Submitted:
    """Queue points where the emulator is least sure, as a tier of their own."""
    with folder.ledger.writing() as db:
        tier = _free_tier(folder, db)
        wanted = [DesignPoint(f"A-{short_digest(p)}", tier, "adaptive", p) for p in chosen]
        return _queue(folder, db, wanted, now)


def submit_imported(
    folder: Folder, rows: Sequence[InputPoint], holdout: int | None, now: float
) -> dict[int, int]:
    """Queue the points of imported results. Returns the row for each task without a result."""
    with folder.ledger.writing() as db:
        known, tier = list(points.all_points(db).values()), _free_tier(folder, db)
        first = first_duplicates(
            [point.values for point in known] + [row.point for row in rows], folder.campaign.space
        )
        new = {index: row for index, row in enumerate(rows, len(known)) if first[index] == index}
        tier = max([tier, *(1 + (row.tier or 0) for row in new.values())])
        tested = choose_holdout([row.point for row in new.values()], holdout)
        wanted = {
            index: DesignPoint(
                row.name or f"P-{short_digest(row.point)}",
                HOLDOUT_TIER if out else row.tier or tier,
                "import",
                row.point,
            )
            for (index, row), out in zip(new.items(), tested, strict=True)
        }
        _queue(folder, db, list(wanted.values()), now)
        ids = {point.name: number for number, point in points.all_points(db).items()}
        places = dict(enumerate(known)) | wanted
        numbers = [ids[places[index].name] for index in first[len(known) :]]
        tasks.uncancel(db, numbers, now)
        tasks.retry_failed(db, now)
        return {task: row for row, n in enumerate(numbers) for task in tasks.unfinished_at(db, [n])}


def submit_verification(folder: Folder, drawn: Sequence[Point], now: float) -> list[int]:
    """Queue points of a chain, and return their ids. Not even the hold-out is queued with them."""
    wanted = {verification_name(values): values for values in drawn}
    with folder.ledger.writing() as db:
        known = {point.name for point in points.all_points(db).values()}
        tier, new = points.VERIFICATION_TIER, [name for name in wanted if name not in known]
        points.add_points(db, (DesignPoint(name, tier, "verify", wanted[name]) for name in new))
        folder.record_campaign(db, now)
        numbers = [n for n, point in points.all_points(db).items() if point.name in wanted]
        tasks.uncancel(db, numbers, now)
        return numbers


def verification_name(values: Point) -> str:
    """The name that a point of a chain has in the campaign."""
    return f"V-{short_digest(values)}"


def submit_holdout(folder: Folder, now: float) -> Submitted:
    """Queue only what the campaign file itself lists: its hold-out, and any job that was added."""
    with folder.ledger.writing() as db:
        return _queue(folder, db, [], now)


def follow_campaign_file(folder: Folder, now: float) -> Submitted | None:
    """Take in what was added to the file since the last submission, if there has been one."""
    with folder.ledger.writing() as db:
        return None if points.last_tier(db) is None else _queue(folder, db, [], now)


def _free_tier(folder: Folder, db: Db) -> int:
    """A number for a new tier: after the last, and after all those of a design that is in use."""
    reserved = len(folder.campaign.settings.design.tiers) if stored_values.DESIGN.get(db) else 0
    return max(points.last_tier(db) or 0, reserved) + 1


def _check_capacity(campaign: Campaign, db: Db) -> None:
    """Refuse more points than a training could use. That undoes the transaction."""
    lost, known = tasks.stalled_points(db), points.all_points(db)
    count = sum(point.role == Role.TRAINING and n not in lost for n, point in known.items())
    _check_count(campaign, count)


def _check_count(campaign: Campaign, count: int) -> None:
    for target in campaign.targets.values():
        at_most = campaign.most_points(target.job, "training")
        draws = campaign.jobs[target.job].job.own_draws
        target.recipe.method.check_points(int(min(count, at_most)) * draws, target.observable)


def _new_holdout(campaign: Campaign, known: Mapping[str, DesignPoint]) -> list[DesignPoint]:
    """The file's hold-out points that aren't submitted yet.

    Those that follow from the box are drawn again once it is widened, so as to test all of it.
    """
    new = []
    for name, values in campaign.holdout.items():
        if name in known and known[name].values != values:
            typed = campaign.settings.holdout.get(name, {})
            if not typed.items() <= known[name].values.items():
                raise InputError(
                    f"campaign.toml: 'holdout.{name}' differs from the submitted point of that "
                    "name; put it back, or give the new point a new name."
                )
            name = f"{name[:60]}-{short_digest(values)}"
        if (point := DesignPoint(name, HOLDOUT_TIER, "campaign file", values)) != known.get(name):
            new.append(point)
    return new


def _queue(folder: Folder, db: Db, wanted: Sequence[DesignPoint], now: float) -> Submitted:
    campaign = folder.campaign
    existing = points.all_points(db)
    listed = _new_holdout(campaign, {p.name: p for p in existing.values()})
    if not listed and not wanted:
        folder.record_campaign(db, now)
        return Submitted(0, 0, 0, 0)
    if wanted and may_mistake_names(campaign.settings, campaign.jobs):
        check_box(campaign.space, campaign.settings.unusual)
    combined = [*existing.values(), *listed, *wanted]
    first = first_duplicates([point.values for point in combined], campaign.space)
    check_clashes(combined, first)
    new = [point for index, point in enumerate(combined) if len(existing) <= index == first[index]]
    requested = range(len(combined) - len(wanted), len(combined))
    ids = list(existing)

    points.add_points(db, new)
    folder.record_campaign(db, now)
    revived = tasks.uncancel(db, {ids[first[i]] for i in requested if first[i] < len(ids)}, now)
    if revived or any(point.role == Role.TRAINING for point in new):
        _check_capacity(campaign, db)
    forbidden = sum(
        any(job.job.forbids(point.values) for job in campaign.jobs.values()) for point in new
    )
    tested = sum(point.role == Role.HOLDOUT for point in new)
    return Submitted(
        len(new) - tested, tested, sum(first[i] != i for i in requested), revived, forbidden
    )
