"""`emuherd init --from`: make a campaign again from an export, or from the pieces of one.

An export may come from a stranger, so everything in it is checked, and nothing in it is run.
"""

import hashlib
import shutil
import tempfile
import time
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from emuherd.arrays import Array
from emuherd.errors import InputError, counted, listed
from emuherd.files import write_atomically
from emuherd.jobs.job import Job
from emuherd.jobs.outputs import TableOutput
from emuherd.jobs.results import BadResultError
from emuherd.protocol.work import Limits
from emuherd_coordinator.campaign.campaign import Campaign, resolve_campaign
from emuherd_coordinator.campaign.changes import check_unchanged
from emuherd_coordinator.campaign.design import DesignState
from emuherd_coordinator.campaign.settings import errors_under
from emuherd_coordinator.exports import campaign_text, stream
from emuherd_coordinator.exports.blocks import Block
from emuherd_coordinator.exports.contents import (
    BlockHeader,
    ExportedPoint,
    ExportHeader,
    TableHeader,
    checked_result,
    parameter_columns,
    values_in_a_run,
)
from emuherd_coordinator.exports.exporting import rounding_clause
from emuherd_coordinator.exports.stream import BadExportError, StreamReader
from emuherd_coordinator.ledger import stored_values
from emuherd_coordinator.ledger.database import Ledger
from emuherd_coordinator.ledger.exports import restored_rows
from emuherd_coordinator.ledger.exports.restored_rows import RestoredTask
from emuherd_coordinator.ledger.jobs import PinnedJob, jobs_behind, pinned_jobs
from emuherd_coordinator.ledger.points import DesignPoint
from emuherd_coordinator.ledger.states import TaskState
from emuherd_coordinator.points.duplicates import check_clashes, first_duplicates
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.storage.folder import CAMPAIGN_FILE, LEDGER_FILE, Folder
from emuherd_coordinator.storage.store import Store

#: What makes the campaign, in the order in which it is moved into place. Without the last, no
#: command takes the folder for a campaign.
_MOVED = ("results", LEDGER_FILE, CAMPAIGN_FILE)
_DRAFT_PREFIX = ".restoring-"
#: The least that a file takes on most disks, in bytes.
_DISK_BLOCK = 4096

#: A task, by the names of its point and its job, and its realisation.
_Place = tuple[str, str, int]


@dataclass(frozen=True, eq=False)
class _Piece:
    """One file of a campaign's export."""

    path: Path
    sha256: str
    contents: ExportHeader

    @classmethod
    def read(cls, path: Path) -> "_Piece":
        with path.open("rb") as file, stream.reading(path) as reader:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            return cls(path, sha256, reader.record(ExportHeader))

    def has_results(self, job: str) -> bool:
        return any(self.contents.runs(job))


def holds_exports(source: Path) -> bool:
    """Whether `init --from` should take this for an export, or for a folder of pieces."""
    return source.is_dir() or stream.is_export(source)


def restore_campaign(path: Path, source: Path, progress: Progress) -> list[str]:
    """Make a campaign in `path` from an export or a folder of them, and return sentences on it."""
    if any((path / name).exists() for name in _MOVED):
        raise InputError(f"{path} already holds a campaign or results; choose another folder.")
    files = sorted(filter(stream.is_export, source.iterdir())) if source.is_dir() else [source]
    if not files:
        raise InputError(f"{source} holds no export; 'emuherd export' writes one.")
    pieces = sorted(map(_Piece.read, files), key=lambda piece: piece.contents.created)
    chosen = _choose_points(pieces)
    with _draft_of(path) as draft:
        with _blaming(pieces[-1].path):
            text, notes = campaign_text.for_restoring(pieces[-1].contents.campaign, _origin(pieces))
            jobs = _begin_ledger(draft / LEDGER_FILE, pieces, chosen)
            campaign = resolve_campaign(tomllib.loads(text), _plain(jobs))
        for piece in reversed(pieces):
            with _blaming(piece.path, pieces[-1].path):
                _check_piece(piece, campaign, jobs)
        _check_disk(draft, pieces)
        results = _StoredResults(Store(draft / "results"), _plain(jobs), chosen, progress)
        for piece in pieces:
            results.read(piece)
        with _blaming(source):
            write_atomically(draft / CAMPAIGN_FILE, text.encode())
            _finish_ledger(draft, chosen, results, pieces[-1].contents.created.timestamp())
    count = f"{counted(len(results.digests), 'result')} at {counted(len(chosen), 'point')}"
    outdated = [job.outdated for job in jobs.values() if job.outdated]
    return [f"Took {count} from {source}.", *notes, *outdated]


def _plain(jobs: Mapping[str, PinnedJob]) -> dict[str, Job]:
    return {name: pinned.job for name, pinned in jobs.items()}


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """Give a hidden folder, whose campaign moves into `path` if the block ends without an error."""
    existed = path.exists()
    path.mkdir(parents=True, exist_ok=True)
    for stale in path.glob(f"{_DRAFT_PREFIX}*"):  # Of a command that was killed.
        shutil.rmtree(stale, ignore_errors=True)
    try:
        with tempfile.TemporaryDirectory(prefix=_DRAFT_PREFIX, dir=path) as draft:
            yield Path(draft)
            for made in filter(Path.exists, (Path(draft, name) for name in _MOVED)):
                made.rename(path / made.name)
    except BaseException:
        if not existed:
            with suppress(OSError):
                path.rmdir()
        raise


@contextmanager
def _blaming(path: Path, latest: Path | None = None) -> Iterator[None]:
    """Name the file in any problem inside the block, and the latest piece if it is another."""
    try:
        with errors_under():
            yield
    except ValueError as error:
        if latest and latest != path:
            cause = str(error).rsplit(";", 1)[0].removeprefix("campaign.toml: ").rstrip(".")
            raise InputError(
                f"{path} and {latest.name} aren't pieces of one campaign ({cause}); move one away."
            ) from None
        raise InputError(f"{path} makes no campaign: {error}") from None


def _origin(pieces: Sequence[_Piece]) -> str:
    digests = listed([piece.sha256[:12] for piece in pieces])
    rounding = rounding_clause(max(piece.contents.precision for piece in pieces))
    return f"Its campaign began with results from an export (SHA-256 {digests}), {rounding}."


def _choose_points(pieces: Sequence[_Piece]) -> dict[str, tuple[ExportedPoint, _Piece]]:
    """Return the points by name, in their campaign's order, each from the piece that has most."""

    def results(point: ExportedPoint) -> int:
        return sum(states.count(TaskState.DONE) for states in point.tasks.values())

    chosen: dict[str, tuple[ExportedPoint, _Piece]] = {}
    for piece in pieces:
        for point in piece.contents.points:
            known, its_piece = chosen.setdefault(point.name, (point, piece))
            with _blaming(its_piece.path, piece.path):
                if (known.tier, known.values) != (point.tier, point.values):
                    raise InputError(f"their points named {point.name} differ.")
            if results(point) >= results(known):
                chosen[point.name] = point, piece
    return dict(sorted(chosen.items(), key=lambda item: item[1][0].number))


def _begin_ledger(
    path: Path, pieces: Sequence[_Piece], chosen: Mapping[str, tuple[ExportedPoint, _Piece]]
) -> dict[str, PinnedJob]:
    """Record the parameters, the design and the jobs of the latest piece, and return those jobs."""
    with closing(Ledger(path)) as ledger, ledger.writing() as db:
        latest = pieces[-1].contents
        stored_values.SPACE.set(db, latest.space)
        if design := _design(latest.design, [point for point, _ in chosen.values()]):
            stored_values.DESIGN.set(db, design)
        for name, job in latest.linked_jobs().items():
            exported = latest.jobs[name]
            # The campaign file's attempts and limits replace these.
            pinned = PinnedJob(
                job=job,
                needs=exported.needs,
                packages=exported.packages,
                also_accepted=exported.also_accepted,
                attempts=1,
                limits=Limits(seconds=1, megabytes=1),
            )
            restored_rows.restore_job(db, name, pinned, exported.description)
        for name in _jobs_to_begin_anew(pinned_jobs(db), pieces):
            restored_rows.forget_job(db, name)
        return pinned_jobs(db)


def _jobs_to_begin_anew(jobs: Mapping[str, PinnedJob], pieces: Sequence[_Piece]) -> set[str]:
    """Return the analyses that have no results, and can run at the revision that is installed."""
    kept = {n for n, job in jobs.items() if not job.needs or any(p.has_results(n) for p in pieces)}
    outdated = {name for name in kept if jobs[name].outdated}
    stuck = [name for name in jobs if jobs_behind(jobs, name) & outdated]
    return jobs.keys() - kept.union(*(jobs_behind(jobs, name) for name in stuck))


def _design(design: DesignState | None, points: Sequence[ExportedPoint]) -> DesignState | None:
    """Return the design's state, in which only the tiers that are here count as submitted."""
    here = {point.name.partition("-")[0] for point in points if point.origin == "design"}
    if design and (submitted := tuple(tier for tier in design.submitted if f"T{tier}" in here)):
        return design.model_copy(update={"submitted": submitted})
    return None


def _check_piece(piece: _Piece, campaign: Campaign, jobs: Mapping[str, PinnedJob]) -> None:
    """Refuse a piece whose points and results would mean something else in this campaign."""
    contents = piece.contents
    design = _design(contents.design, contents.points)
    check_unchanged(campaign, contents.space, _plain(jobs), design)
    for name, job in contents.linked_jobs().items():
        pinned, packages = jobs.get(name), contents.jobs[name].packages
        if piece.has_results(name) and not (
            pinned and pinned.job.model_dump() == job.model_dump() and pinned.packages == packages
        ):
            raise InputError(f"the job '{name}' has another revision, setting or package.")
    for name, pinned in jobs.items():
        if pinned.needs != campaign.jobs[name].needs:
            raise InputError(f"the job '{name}' needs other jobs than campaign.toml says.")
        if name in contents.jobs and contents.jobs[name].realisations != pinned.job.realisations:
            raise InputError(f"the job '{name}' has another number of realisations.")
        if not pinned.outdated and pinned.packages.keys() - pinned.job.spec.packages:
            raise InputError(f"the job '{name}' pins a package that it doesn't use.")
    _check_points(contents.points, campaign)


def _check_points(points: Sequence[ExportedPoint], campaign: Campaign) -> None:
    for point in points:
        if campaign.space.check(point.values).keys() != point.values.keys():
            raise InputError(f"its point {point.name} lacks a parameter.")


def _check_disk(place: Path, pieces: Sequence[_Piece]) -> None:
    """Refuse results that the disk has no room for. A tiny file can stand for very many."""
    needed = sum(
        (_DISK_BLOCK + 8 * values_in_a_run(job.outputs()[0])) * len(list(piece.contents.runs(name)))
        for piece in pieces
        for name, job in piece.contents.jobs.items()
    )
    if needed > (free := shutil.disk_usage(place).free):
        raise InputError(
            f"The results need {needed // 10**6:,} MB, and the disk of {place.parent} has "
            f"{free // 10**6:,} MB free; make room, or choose another folder."
        )


class _StoredResults:
    """Reads the pieces' results, checks them, and puts those of the chosen points in the store.

    Attributes
    ----------
    digests
        The digest of each result that was stored.
    without_tables
        The digests of those whose tables were left out.
    """

    def __init__(
        self,
        store: Store,
        jobs: Mapping[str, Job],
        chosen: Mapping[str, tuple[ExportedPoint, _Piece]],
        progress: Progress,
    ) -> None:
        self._store, self._jobs, self._chosen, self._progress = store, jobs, chosen, progress
        tasks = (states for point, _ in chosen.values() for states in point.tasks.values())
        self._total = sum(states.count(TaskState.DONE) for states in tasks)
        self.digests: dict[_Place, str] = {}
        self.without_tables: list[str] = []

    def read(self, piece: _Piece) -> None:
        """Take in a piece."""
        with stream.reading(piece.path) as reader:
            if reader.record(ExportHeader).created != piece.contents.created:
                raise BadExportError(piece.path, "it changed while it was read")
            for name in piece.contents.jobs:
                runs = list(piece.contents.runs(name))
                while runs:
                    del runs[: self._read_block(reader, piece, name, runs)]
            reader.finish()

    def _read_block(
        self, reader: StreamReader, piece: _Piece, job: str, runs: list[tuple[ExportedPoint, int]]
    ) -> int:
        """Read the block that begins with the first of these runs, and return its length."""
        outputs, tables = piece.contents.jobs[job].outputs()
        with_tables = reader.record(BlockHeader).with_tables
        count = len(with_tables)
        if count > len(runs) or count * values_in_a_run(outputs) > stream.MAX_VALUES:
            raise BadExportError(piece.path, f"a block of '{job}' is too large")
        block = Block(outputs, parameter_columns([point.values for point, _ in runs[:count]]))
        for _ in outputs:
            block.read(reader, count)
        for index, (point, realisation) in enumerate(runs[:count]):
            whole = with_tables[index]
            arrays = {name: values[..., index] for name, values in block.values.items()}
            arrays |= _read_tables(reader, tables) if whole else {}
            if self._chosen[point.name][1] is not piece:
                continue
            try:
                payload = checked_result(self._jobs[job], arrays, point.values, with_tables=whole)
            except BadResultError as error:
                raise BadExportError(piece.path, f"for '{job}' at {point.name}, {error}") from None
            self.digests[point.name, job, realisation] = digest = self._store.put(payload)
            if tables and not whole:
                self.without_tables.append(digest)
            self._progress("Restoring", len(self.digests), self._total)
        return count


def _read_tables(reader: StreamReader, tables: Mapping[str, TableOutput]) -> dict[str, Array]:
    arrays, room = {}, stream.MAX_VALUES
    for name, table in tables.items():
        rows = reader.record(TableHeader).rows
        if rows > table.most_rows or (room := room - max(1, len(table.columns)) * rows) < 0:
            raise BadExportError(reader.path, f"its {name} has too many rows")
        arrays[name] = np.empty((rows, len(table.columns)))
        for column in arrays[name].T if rows else ():
            column[:] = stream.as_floats(reader.integers(rows))
    return arrays


def _finish_ledger(
    draft: Path,
    chosen: Mapping[str, tuple[ExportedPoint, _Piece]],
    results: _StoredResults,
    created: float,
) -> None:
    restored = [
        (
            DesignPoint(name, point.tier, point.origin, point.values),
            {
                job: [
                    RestoredTask(
                        state,
                        results.digests.get((name, job, realisation), ""),
                        point.packages.get(job, {}).get(realisation, {}),
                    )
                    for realisation, state in enumerate(states)
                ]
                for job, states in point.tasks.items()
            },
        )
        for name, (point, _) in chosen.items()
    ]
    folder, now = Folder(draft), time.time()
    with closing(folder.ledger), folder.ledger.writing() as db:
        # A chain may pass through any point, but none is both trained on and held out.
        points = [point for point, _ in restored if point.tier >= 0]
        if points:
            first = first_duplicates([point.values for point in points], folder.campaign.space)
            check_clashes(points, first)
        restored_rows.restore_points(db, restored, min(created, now))
        restored_rows.WITHOUT_TABLES.set(db, tuple(results.without_tables))
        folder.record_campaign(db, now)
