"""`emuherd import`: results from elsewhere go into a campaign by the path that all results take."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tomlkit

from emuherd.errors import InputError
from emuherd.fitting.datasets.dataset import Dataset, make_dataset, plain_name
from emuherd.fitting.datasets.holdout import check_holdout
from emuherd.jobs import results
from emuherd.jobs.imported import ImportedJob
from emuherd.models.model import MIN_POINTS
from emuherd.protocol.work import MAX_LEASE_TASKS, Outcome
from emuherd_coordinator.campaign.campaign import Campaign
from emuherd_coordinator.ledger import attempts
from emuherd_coordinator.ledger.crowd.hosts import LOCAL_HOST
from emuherd_coordinator.ledger.states import Wants
from emuherd_coordinator.points import submission
from emuherd_coordinator.points.duplicates import first_duplicates
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.results.intake import Intake
from emuherd_coordinator.results.snapshot import take_snapshot, withdraw_damaged
from emuherd_coordinator.scheduling.local import LocalHost
from emuherd_coordinator.scheduling.scheduler import Scheduler
from emuherd_coordinator.storage.folder import CAMPAIGN_FILE, Folder, create_folder
from emuherd_coordinator.tables.results import PairedResults, read_results

_JOB = "imported"
_ROUNDING = 1e-4  # Of the same result, saved twice.


@dataclass(frozen=True)
class ImportOptions:
    """The arguments and options of `emuherd import`."""

    parameters: Path
    outputs: Path
    name: str | None
    axes: Sequence[str]
    ranges: Mapping[str, Sequence[float]]
    units: Mapping[str, str]
    log10: bool
    holdout: int | None
    real_values: Sequence[float] = ()


def import_results(
    path: Path, options: ImportOptions, progress: Progress, tell: Callable[[object], None]
) -> Folder:
    """Import into a new campaign, or into one that an import made. A bad table leaves no trace."""
    folder = Folder(path) if (path / CAMPAIGN_FILE).exists() else None
    if folder and not folder.campaign.imported:
        raise InputError(f"{path} computes its own results; import into a new folder.")
    if folder:
        _check_options(folder.campaign, options)
    files = options.parameters, options.outputs
    tables = read_results(
        *files, options.name, options.axes, log10=options.log10, units=options.units
    )
    data = make_dataset(
        tables.points.parameters,
        tables.arrays,
        tables.axes,
        ranges=options.ranges,
        units=options.units,
        log10=options.log10,
        real_values=options.real_values,
        space=folder.campaign.space if folder else None,
        place=tables.place,
    )
    for note in (*tables.notes, *data.notes, _understood(data)):
        tell(note)
    if folder:
        _check_alike(folder, data)
        check_holdout(options.holdout, len(data.points))
        withdraw_damaged(folder)
        _check_agreement(folder, data, tables)
    else:
        check_holdout(options.holdout, len(data.points) - MIN_POINTS)
        create_folder(path, _campaign_text(data, options))
        folder = Folder(path)
    given = list(map(tables.points.row, data.rows, data.points))
    wanted = submission.submit_imported(folder, given, options.holdout, time.time())
    if known := len(given) - len(wanted):
        tell(f"The campaign has {known} of these results already.")
    _deliver(folder, data, wanted, progress)
    return folder


def _campaign_text(data: Dataset, options: ImportOptions) -> str:
    job = ImportedJob(of=data.space.names, gives=tuple(data.observables), log10=options.log10)
    ranges = {name: list(p.range) for name, p in data.space.varied.items()}
    return tomlkit.dumps(
        {
            "title": f"Imported from {options.outputs.name}"[:200],
            "parameters": ranges | data.space.fixed,
            "observables": {obs.name: tomlkit.inline_table() for obs in data.observables},
            "jobs": {_JOB: job.model_dump(mode="json")},
        }
    )


def _understood(data: Dataset) -> str:
    """Say what was read, as a table can be misread in ways that only its owner would notice."""
    outputs = [
        observable.name
        + "".join(
            f" at {len(a.nodes)} values of {a.name} from {a.nodes[0]:g} to {a.nodes[-1]:g}"
            for a in observable.axes
        )
        for observable in data.observables
    ]
    parameters = ", ".join(data.space.names)
    return f"Read {len(data.points)} points in {parameters}, with {'; '.join(outputs)}."


def _check_options(campaign: Campaign, options: ImportOptions) -> None:
    """Refuse options that differ from the first import's. Units and ranges may be left out."""
    job = campaign.jobs[_JOB].job
    if job.settings["log10"] != options.log10:
        way_out = "leave it out" if options.log10 else "give it again"
        raise InputError(
            f"The first import {'had no' if options.log10 else 'had'} --log10; {way_out}."
        )
    units = {a.name: a.unit for output in job.outputs.values() for a in output.axes}
    units |= {name: output.unit for name, output in job.outputs.items()}
    ranges = {name: list(p.range) for name, p in campaign.space.varied.items()}
    given = {plain_name(name): list(ends) for name, ends in options.ranges.items()}
    changed = [name for name, unit in options.units.items() if units.get(plain_name(name)) != unit]
    changed += [name for name, ends in given.items() if ranges.get(name) != ends]
    if changed:
        raise InputError(
            f"The campaign has another unit or range for {changed[0]}, or no such name; give the "
            "first import's, or import all the points together into a new folder."
        )


def _check_alike(folder: Folder, data: Dataset) -> None:
    outputs = folder.campaign.jobs[_JOB].job.outputs
    if outputs.keys() != data.values.keys():
        raise InputError(
            f"The campaign has {', '.join(outputs)}, and these tables {', '.join(data.values)}; "
            "give the options of the first import."
        )
    for new in data.observables:
        old = outputs[new.name]
        if [(a.name, a.nodes) for a in old.axes] != [(a.name, a.nodes) for a in new.axes]:
            raise InputError(f"{new.name} has other axes than the campaign's; use a new folder.")
        if old.positive and not new.positive:
            raise InputError(
                f"{new.name} isn't positive here, as it was so far; import all "
                "the points together into a new folder."
            )


def _check_agreement(folder: Folder, data: Dataset, tables: PairedResults) -> None:
    snapshot, outputs = take_snapshot(folder), folder.campaign.jobs[_JOB].job.outputs
    known = [point.values for point in snapshot.points]
    firsts = first_duplicates([*known, *data.points], data.space)
    for index, first in enumerate(firsts[len(known) :]):
        for accepted in snapshot.accepted.get(_JOB, {}).get(first, ()):
            for name, old in results.decode(folder.store.get(accepted.digest), outputs).items():
                if not np.allclose(data.values[name][index], old, rtol=_ROUNDING, atol=0):
                    raise InputError(
                        f"The campaign has the point in row {tables.place(data.rows[index])}, with "
                        f"another {name}; import corrected results into a new folder."
                    )


def _deliver(folder: Folder, data: Dataset, rows: Mapping[int, int], progress: Progress) -> None:
    """Deliver the results as this machine's. `rows` has the dataset's row for each task."""
    scheduler, intake = Scheduler(folder.ledger), Intake(folder.ledger, folder.store)
    scheduler.take_back(LOCAL_HOST)  # Of an import that was stopped.
    abilities, ids = LocalHost(folder, 1).abilities(), list(rows)
    for start in range(0, len(ids), MAX_LEASE_TASKS):
        batch = ids[start : start + MAX_LEASE_TASKS]
        while lease := scheduler.lease_here(abilities, tuple(Wants), batch):
            for assignment in lease.assignments:
                with folder.ledger.reading() as db:
                    attempt = attempts.find_attempt(db, assignment.attempt, LOCAL_HOST)
                assert attempt is not None
                arrays = {name: data.values[name][rows[attempt.task_id]] for name in data.values}
                outcome = Outcome(seconds=0, elapsed=0)
                intake.deliver(LOCAL_HOST, attempt.id, outcome, results.encode(arrays))
        progress("Importing", start + len(batch), len(ids))
