"""`emuherd export`: write a campaign's points and accepted results into one file."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from emuherd import __version__
from emuherd.arrays import Arrays
from emuherd.errors import InputError, counted
from emuherd.jobs.job import Job
from emuherd.jobs.results import BadResultError, decode
from emuherd_coordinator.campaign.description import JobDescription
from emuherd_coordinator.campaign.outdated import OutdatedJob
from emuherd_coordinator.exports import campaign_text, stream
from emuherd_coordinator.exports.blocks import Block, Coded
from emuherd_coordinator.exports.contents import (
    COARSEST,
    BlockHeader,
    ExportedJob,
    ExportedPoint,
    ExportHeader,
    TableHeader,
    checked_result,
    parameter_columns,
    values_in_a_run,
)
from emuherd_coordinator.exports.rounding import round_block
from emuherd_coordinator.ledger import stored_values
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.exports.restored_rows import WITHOUT_TABLES, tables_read
from emuherd_coordinator.ledger.exports.task_states import task_states
from emuherd_coordinator.ledger.jobs import PinnedJob, jobs_behind, pinned_jobs
from emuherd_coordinator.ledger.points import all_points
from emuherd_coordinator.ledger.states import TaskState
from emuherd_coordinator.ledger.views.accepted import accepted_results
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.storage.folder import CAMPAIGN_FILE, Folder
from emuherd_coordinator.storage.store import DamagedResultError, Store

#: The largest error unless another is asked for, as a share of each output's tolerance.
DEFAULT_PRECISION = 1e-4
#: An analysis that takes up to this many seconds is left out, to be done again.
_CHEAP_SECONDS = 2.0
#: More runs in a block would hardly compress better, and take longer to compare.
_MAX_BLOCK_RUNS = 1000


@dataclass(frozen=True)
class _Source:
    """One result to export. It is `bare` if an earlier export left out its tables."""

    point: ExportedPoint
    digest: str
    bare: bool
    wants_tables: bool


def export_campaign(
    folder: Folder,
    path: Path,
    progress: Progress,
    precision: float = DEFAULT_PRECISION,
    tiers: Collection[int] = (),
) -> list[str]:
    """Write an export of a campaign, or of some finished tiers, and return sentences on it.

    `precision` is the largest error as a share of each output's tolerance. With 0, nothing is
    rounded or left out. It sees the ledger at one moment, and writes nothing to the campaign.
    """
    if not 0 <= precision <= COARSEST:
        raise InputError(f"--precision is a share of the tolerances; give up to {COARSEST:g}.")
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent}; make it first.")
    if path.exists() and not stream.is_export(path):
        raise InputError(f"{path} exists, and is no export; name another file.")
    with folder.ledger.reading() as db:
        jobs, bare = pinned_jobs(db), set(WITHOUT_TABLES.get(db))
        digests = {(r.point, r.job, r.realisation): r.digest for r in accepted_results(db)}
        left_out = _cheap_analyses(jobs) if precision else []
        contents = _header(folder, db, _points(db, tiers, left_out), precision)
    sources = {
        name: [
            _Source(point, digest, digest in bare, not precision or _awaited(jobs, name, point))
            for point, realisation in contents.runs(name)
            for digest in [digests[point.number, name, realisation]]
        ]
        for name in jobs
    }
    if not (total := sum(map(len, sources.values()))):
        raise InputError(f"{folder.path} has no results to export; use 'emuherd run' first.")

    notes = [f"The job '{name}' is left out, as it is quick to do again." for name in left_out]
    done = 0
    with stream.writing(path) as writer, threadpool_limits(1):
        writer.record(contents)
        for name, runs in sources.items():
            job_writer = _JobWriter(name, jobs[name].job, contents.jobs[name], folder.store, writer)
            for block in job_writer.blocks(runs):
                progress("Exporting", done, total)
                notes += job_writer.write(block, precision)
                progress("Exporting", done := done + len(block), total)
    size = path.stat().st_size
    summary = (
        f"Wrote {counted(total, 'result')} at {counted(len(contents.points), 'point')} to {path} "
        f"({size / 1e6:.3g} MB), {rounding_clause(precision)}."
    )
    return [*dict.fromkeys(notes), summary]


def rounding_clause(precision: float) -> str:
    """Say how results of this precision are rounded."""
    share = f"{100 * precision:g}% of each output's tolerance"
    return f"rounded to within {share}" if precision else "without rounding"


def _cheap_analyses(jobs: Mapping[str, PinnedJob]) -> list[str]:
    """Return the jobs that can be done again quickly from what an export holds of the others."""
    cheap = [
        name
        for name, job in jobs.items()
        if job.needs
        and job.cost <= _CHEAP_SECONDS
        and not (job.job.is_simulation or job.outdated or tables_read(jobs, name))
    ]
    needed = {need for name in jobs.keys() - cheap for need in jobs_behind(jobs, name)}
    return [name for name in cheap if name not in needed]


def _awaited(jobs: Mapping[str, PinnedJob], name: str, point: ExportedPoint) -> bool:
    """Whether a task at the point has yet to read a table of this job."""
    return any(
        set(states) != {TaskState.DONE} and name in tables_read(jobs, reader)
        for reader, states in point.tasks.items()
    )


def _points(db: Db, tiers: Collection[int], left_out: Collection[str]) -> list[ExportedPoint]:
    states = task_states(db)
    points = {n: point for n, point in all_points(db).items() if not tiers or point.tier in tiers}
    if not points and not tiers:
        raise InputError("The campaign has no results to export; use 'emuherd run' first.")
    for tier in tiers:
        own = [states[number] for number, point in points.items() if point.tier == tier]
        if not own:
            raise InputError(f"The campaign has no tier {tier}; 'emuherd status' lists its tiers.")
        kept = (tasks[job] for tasks in own for job in tasks.keys() - left_out)
        if waiting := sum(state.unfinished for realisations in kept for state in realisations):
            raise InputError(
                f"Tier {tier} has {counted(waiting, 'unfinished task')}, and a piece must be "
                "final; finish or cancel them, or leave out --tier."
            )

    jobs = pinned_jobs(db)
    others: dict[int, dict[str, dict[int, dict[str, str]]]] = {number: {} for number in states}
    for result in accepted_results(db):
        pinned = jobs[result.job]
        if (versions := pinned.versions_behind(result.packages)) != pinned.packages:
            others[result.point].setdefault(result.job, {})[result.realisation] = versions

    def exported(job: str, state: TaskState) -> TaskState:
        redone = job in left_out and state == TaskState.DONE
        return TaskState.QUEUED if redone or state.unfinished else state

    return [
        ExportedPoint(
            number=number,
            name=point.name,
            tier=point.tier,
            origin=point.origin,
            values=point.values,
            packages=others[number],
            tasks={
                job: tuple(exported(job, s) for s in own) for job, own in states[number].items()
            },
        )
        for number, point in points.items()
    ]


def _header(folder: Folder, db: Db, points: list[ExportedPoint], precision: float) -> ExportHeader:
    space = stored_values.SPACE.get(db)
    assert space is not None  # It was recorded with the first point.
    jobs = {
        name: ExportedJob(
            **pinned.job.model_dump(exclude={"needs"}),
            needs=pinned.needs,
            packages=pinned.packages,
            also_accepted=pinned.also_accepted,
            description=(
                pinned.job.description
                if isinstance(pinned.job, OutdatedJob)
                else JobDescription.of(pinned.job, space.fixed)
            ),
        )
        for name, pinned in pinned_jobs(db).items()
    }
    return ExportHeader(
        emuherd=__version__,
        created=datetime.now(UTC),
        precision=precision,
        campaign=campaign_text.for_export((folder.path / CAMPAIGN_FILE).read_text("utf-8-sig")),
        space=space,
        design=stored_values.DESIGN.get(db),
        jobs=jobs,
        points=tuple(points),
    )


class _JobWriter:
    """Writes one job's results, block by block."""

    def __init__(
        self, name: str, job: Job, exported: ExportedJob, store: Store, writer: stream.StreamWriter
    ) -> None:
        self._name, self._job, self._store, self._writer = name, job, store, writer
        self._outputs, self._tables = exported.outputs()

    def blocks(self, runs: Sequence[_Source]) -> list[Sequence[_Source]]:
        """Divide the runs into blocks of about equal size."""
        if not runs:
            return []
        if values_in_a_run(self._job.outputs) > stream.MAX_VALUES:
            raise InputError(f"The results of '{self._name}' are too large; use 'emuherd backup'.")
        most = min(stream.MAX_VALUES // values_in_a_run(self._outputs), _MAX_BLOCK_RUNS)
        size = math.ceil(len(runs) / math.ceil(len(runs) / most))
        return [runs[start : start + size] for start in range(0, len(runs), size)]

    def write(self, runs: Sequence[_Source], precision: float) -> list[str]:
        """Write a block, and return notes on it. What a reader would refuse stays as it was."""
        values = {name: np.empty((*out.shape, len(runs))) for name, out in self._outputs.items()}
        for index, run in enumerate(runs):
            arrays = self._read(run)
            for name, array in values.items():
                array[..., index] = arrays[name]
        wanted = [bool(self._tables) and run.wants_tables and not run.bare for run in runs]
        possible = [bool(self._tables) and not run.bare for run in runs]
        for share, with_tables in ((precision, wanted), (0, wanted), (0, possible)):
            block = Block(self._outputs, parameter_columns([run.point.values for run in runs]))
            coded = round_block(block, values, share)
            if not (refusal := self._refusal(runs, block, with_tables)):
                self._write(runs, coded, with_tables)
                return self._notes(share != precision, with_tables != possible)
        raise InputError(
            f"The job '{self._name}' has a result that its own checks refuse {refusal}; export "
            "the other tiers with --tier."
        )

    def _notes(self, unrounded: bool, without_tables: bool) -> list[str]:
        notes = {
            f"Results of '{self._name}' stay exact, as its checks refuse rounded ones.": unrounded,
            f"The job '{self._name}' is without its {', '.join(self._tables)}.": without_tables,
        }
        notes[f"The job '{self._name}' is without its maps."] = (
            bool(self._job.maps) and not without_tables
        )
        return [note for note, holds in notes.items() if holds]

    def _refusal(self, runs: Sequence[_Source], block: Block, with_tables: list[bool]) -> str:
        """Say where and why a reader would refuse a result of this block, if it would."""
        for index, (run, whole) in enumerate(zip(runs, with_tables, strict=True)):
            arrays = dict(self._read(run)) if whole else {}
            arrays |= {name: values[..., index] for name, values in block.values.items()}
            try:
                checked_result(self._job, arrays, run.point.values, with_tables=whole)
            except BadResultError as error:
                return f"at {run.point.name} ({error})"
        return ""

    def _write(self, runs: Sequence[_Source], coded: list[Coded], with_tables: list[bool]) -> None:
        self._writer.record(BlockHeader(with_tables=tuple(with_tables)))
        for coding, arrays in coded:
            self._writer.record(coding)
            for array in arrays.values():
                self._writer.integers(array)
        for run, whole in zip(runs, with_tables, strict=True):
            for rows in map(self._read(run).__getitem__, self._tables) if whole else ():
                self._writer.record(TableHeader(rows=len(rows)))
                for column in rows.T if len(rows) else ():
                    self._writer.integers(stream.as_integers(column))

    def _read(self, run: _Source) -> Arrays:
        try:
            arrays = decode(self._store.get(run.digest), self._job.outputs)
        except DamagedResultError:
            raise InputError(
                f"The result of '{self._name}' at {run.point.name} is damaged or missing; restore "
                "it from a backup, or let 'emuherd run' compute it again."
            ) from None
        return arrays | {name: arrays[name][:0] for name in self._job.maps}  # No export has maps.
