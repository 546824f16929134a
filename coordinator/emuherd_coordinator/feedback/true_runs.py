"""Read the computed results at some points, under the names of the campaign's observables."""

from collections.abc import Iterable, Iterator

from emuherd.arrays import Arrays
from emuherd.jobs.results import decode
from emuherd_coordinator.results.snapshot import take_snapshot
from emuherd_coordinator.storage.folder import Folder


def true_runs(folder: Folder, names: Iterable[str]) -> Iterator[Arrays | None]:
    """For each named point: its arrays from the most accurate jobs, or None if it lacks any."""
    targets, snapshot = folder.campaign.targets, take_snapshot(folder)
    accepted = {job: snapshot.by_name(job) for job in {t.best_job for t in targets.values()}}
    for name in names:
        if not all(name in results for results in accepted.values()):
            yield None
            continue
        arrays = {
            job: decode(folder.store.get(results[name][0].digest), snapshot.jobs[job].job.outputs)
            for job, results in accepted.items()
        }
        yield {observable: arrays[t.best_job][t.output] for observable, t in targets.items()}
