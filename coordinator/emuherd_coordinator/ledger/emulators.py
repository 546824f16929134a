"""Trained versions, the results behind each, and which one is current."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from emuherd.fitting.validation import Summary
from emuherd.schema import Record
from emuherd_coordinator.ledger.database import Db


class TrainingSummary(Record):
    models: int
    validation: dict[str, Summary]
    #: Sentences on what the training went without.
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Version:
    number: int
    trained_at: float
    fingerprint: str
    digest: str
    summary: TrainingSummary
    passed_over: str | None
    #: A result that it was made from has been withdrawn.
    marked: bool
    #: A job that it was made from has since been taken to another revision.
    superseded: bool = False


def all_versions(db: Db) -> list[Version]:
    rows = db.execute("SELECT * FROM emulators ORDER BY version")
    return [
        Version(
            number,
            at,
            fingerprint,
            digest,
            TrainingSummary.model_validate_json(text),
            why,
            bool(mark),
            bool(superseded),
        )
        for number, at, fingerprint, digest, text, why, mark, superseded in rows
    ]


def current_version(versions: Sequence[Version]) -> Version | None:
    """The latest that was adopted, except that a marked emulator yields to any clean one."""
    return max(
        versions,
        key=lambda each: (not each.marked, not each.passed_over, each.number),
        default=None,
    )


def has_newer_results(db: Db, point_ids: Collection[int]) -> bool:
    """Whether any of these points has a result that came after all that versions were made from."""
    query = """
        SELECT 1 FROM tasks WHERE point_id IN (SELECT value FROM json_each(?)) AND state = 'done'
        AND result_id > (SELECT coalesce(max(result_id), 0) FROM emulator_results)
    """
    return db.execute(query, [json.dumps(list(point_ids))]).fetchone() is not None


def add_version(db: Db, version: Version, result_ids: Collection[int]) -> None:
    """A result may have been withdrawn while the training ran, which marks it at once."""
    summary = version.summary.model_dump_json()
    db.execute(
        "INSERT INTO emulators VALUES (?, ?, ?, ?, ?, ?, 0, 0)",
        [
            version.number,
            version.trained_at,
            version.fingerprint,
            version.digest,
            summary,
            version.passed_over,
        ],
    )
    db.executemany(
        "INSERT INTO emulator_results VALUES (?, ?)",
        [(each, version.number) for each in result_ids],
    )
    db.execute(
        "UPDATE emulators SET marked = EXISTS (SELECT 1 FROM emulator_results "
        "JOIN results ON id = result_id WHERE version = ?1 AND standing = 'withdrawn') "
        "WHERE version = ?1",
        [version.number],
    )
