"""Trained versions, the results behind each, and which one is current."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from emuherd.fitting.validation import Summary
from emuherd.schema import Record
from emuherd_coordinator.ledger.database import Db


class TrainingSummary(Record):
    """What a training reports: its number of training points, and each observable's errors.

    Attributes
    ----------
    notes
        Sentences on what the training had to do without.
    """

    models: int
    validation: dict[str, Summary]
    notes: tuple[str, ...]


_parse_summary = TrainingSummary.model_validate_json


@dataclass(frozen=True)
class Version:
    """One trained version of the emulator.

    Attributes
    ----------
    fingerprint
        A hash of the settings and results that it was trained from.
    digest
        The SHA-256 of its file.
    why_not_adopted
        Why it didn't become the current version, if it didn't.
    rests_on_withdrawn
        A result that it was made from has been withdrawn. The manual calls such a version marked.
    superseded
        A job that it was made from has since been taken to another revision.
    mark_written
        Its file says that it is marked.
    """

    number: int
    trained_at: float
    fingerprint: str
    digest: str
    summary: TrainingSummary
    why_not_adopted: str | None
    rests_on_withdrawn: bool = False
    superseded: bool = False
    mark_written: bool = False


def all_versions(db: Db) -> list[Version]:
    """Every trained version, oldest first."""
    rows = db.execute("SELECT * FROM emulators ORDER BY version")
    return [
        Version(number, at, fingerprint, digest, _parse_summary(text), why, *map(bool, flags))
        for number, at, fingerprint, digest, text, why, *flags in rows
    ]


def count_versions(db: Db) -> tuple[int, int]:
    """How many versions there are, and how many are marked. Neither number ever falls."""
    return tuple(db.execute("SELECT count(*), count(nullif(marked, 0)) FROM emulators").fetchone())


def note_mark_written(db: Db, number: int, digest: str) -> None:
    """Record that a version's file now says that it is marked, which changed its digest."""
    query = "UPDATE emulators SET mark_written = 1, digest = ? WHERE version = ?"
    db.execute(query, [digest, number])


def current_version(versions: Sequence[Version]) -> Version | None:
    """The latest version that was adopted, except that a marked one yields to any clean one."""
    return max(
        versions,
        key=lambda version: (
            not version.rests_on_withdrawn,
            not version.why_not_adopted,
            version.number,
        ),
        default=None,
    )


def has_newer_results(db: Db, point_ids: Collection[int]) -> bool:
    """Whether any of these points has a result newer than all that versions were made from."""
    query = """
        SELECT 1 FROM tasks WHERE point_id IN (SELECT value FROM json_each(?)) AND state = 'done'
        AND result_id > (SELECT coalesce(max(result_id), 0) FROM emulator_results)
    """
    return db.execute(query, [json.dumps(list(point_ids))]).fetchone() is not None


def add_version(db: Db, version: Version, result_ids: Collection[int]) -> None:
    """Record a version and the results behind it.

    It is marked at once if one of those was withdrawn while the training ran.
    """
    db.execute(
        "INSERT INTO emulators (version, trained_at, fingerprint, digest, summary, passed_over) "
        "VALUES (:number, :trained_at, :fingerprint, :digest, :summary, :why_not_adopted)",
        vars(version) | {"summary": version.summary.model_dump_json()},
    )
    db.executemany(
        "INSERT INTO emulator_results VALUES (?, ?)",
        [(result, version.number) for result in result_ids],
    )
    db.execute(
        "UPDATE emulators SET marked = EXISTS (SELECT 1 FROM emulator_results "
        "JOIN results ON id = result_id WHERE version = ?1 AND standing = 'withdrawn') "
        "WHERE version = ?1",
        [version.number],
    )
