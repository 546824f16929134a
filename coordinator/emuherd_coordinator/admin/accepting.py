"""`emuherd accept`: let hosts use another version of a pinned package, if it is shown to agree."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np

from emuherd.errors import EmuherdError, InputError, counted
from emuherd.jobs.results import decode
from emuherd_coordinator.admin.supported import check_supported
from emuherd_coordinator.ledger import jobs, leases
from emuherd_coordinator.ledger.crowd import events
from emuherd_coordinator.ledger.jobs import PinnedJob
from emuherd_coordinator.ledger.points import DesignPoint, all_points
from emuherd_coordinator.ledger.views.accepted import Accepted, accepted_results
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.results.replica_comparison import dispute_at, largest_difference
from emuherd_coordinator.scheduling.local import TrialRunner
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.storage.store import DamagedResultError

DEFAULT_POINTS = 5


@dataclass(frozen=True)
class _Reference:
    """A result of the pinned versions, with what is needed to compute it again."""

    point: DesignPoint
    result: Accepted
    inputs: tuple[str, ...]


def accept_installed(folder: Folder, points: int, progress: Progress) -> list[str]:
    """Accept the installed versions for every job that they reproduce, or for none.

    Each job's results at so many points are computed again, and must agree as replicas would.
    Returns a sentence for each job.
    """
    folder.check_writable()
    with folder.ledger.reading() as db:
        pinned = jobs.pinned_jobs(db)
    if not (changed := {name: job for name, job in pinned.items() if job.unaccepted_installed()}):
        raise InputError(
            "The campaign accepts the versions that are installed here; install the one to try, "
            "as with 'pip install camb==VERSION', and give this command again."
        )
    for job in changed.values():
        check_supported(job.unaccepted_installed())
    references = {name: _references(folder, name, job, points) for name, job in changed.items()}
    total, done, sentences = sum(map(len, references.values())), 0, []
    for name, job in changed.items():
        progress("Comparing", done, total)
        differences = []
        for difference in _differences(folder, name, job, references[name]):
            differences.append(difference)
            progress("Comparing", done := done + 1, total)
        sentences.append(
            f"Accepted {_listed(job.unaccepted_installed())} for '{name}', beside "
            f"{_listed(job.packages)}: at {counted(len(differences), 'point')} they agree within "
            f"tolerance, and differ by at most {100 * max(differences):.2g}%."
        )
    with folder.ledger.writing() as db:
        for name, job in changed.items():
            jobs.accept_versions(db, name, job.unaccepted_installed())
        for sentence in sentences:
            events.record(db, sentence)
    return sentences


def _references(folder: Folder, name: str, job: PinnedJob, count: int) -> list[_Reference]:
    """Choose results from all over the design, and those that a trusted host vouches for first.

    Only the pinned versions' count, so that small steps can't add up over several versions.
    """
    with folder.ledger.reading() as db:
        results = [
            result
            for result in accepted_results(db)
            if (result.job, result.realisation) == (name, 0)
            and job.versions_behind(result.packages) == job.packages
        ]
        if not results:
            raise InputError(
                f"The job '{name}' has no result from {_listed(job.packages)} to compare with; "
                f"compute some with that first, or {_move_on(folder, name)}."
            )
        verified = [result for result in results if result.verified]
        results = verified if len(verified) >= count else results
        places = np.linspace(0, len(results) - 1, min(count, len(results))).round().astype(int)
        points = all_points(db)
        return [
            _Reference(points[result.point], result, leases.input_digests(db, result.task))
            for result in (results[place] for place in places)
        ]


def _differences(
    folder: Folder, name: str, job: PinnedJob, references: list[_Reference]
) -> Iterator[float]:
    """Yield each reference's largest fractional difference, or raise an error past tolerance."""
    new, installed = _listed(job.unaccepted_installed()), {p: version(p) for p in job.packages}
    keep = f"keep to {_listed(job.packages)}"
    way_out = f"{keep}, or {_move_on(folder, name)}"
    with closing(TrialRunner()) as runner:
        for reference in references:
            try:
                stored, *inputs = map(
                    folder.store.get, (reference.result.digest, *reference.inputs)
                )
            except DamagedResultError as error:
                raise EmuherdError(
                    f"{folder.store.path(error.digest)} is damaged; restore it from a backup."
                ) from None
            point, at = reference.point.values, f"'{name}' at {reference.point.name}"
            outcome, payload = runner.attempt(job, point, inputs)
            if outcome.failure:
                raise EmuherdError(f"{new} is refused, as {at} failed ({outcome.failure}); {keep}.")
            if outcome.packages != installed:
                raise EmuherdError(
                    f"Python imports {_listed(outcome.packages)}, though {_listed(installed)} is "
                    "installed; take the other copy off its path (PYTHONPATH)."
                )
            old, fresh = decode(stored, job.job.outputs), decode(payload, job.job.outputs)
            if dispute := dispute_at(point, old, fresh, job.job):
                raise EmuherdError(
                    f"{new} is refused, as it changes {dispute.output} of {at} by "
                    f"{100 * dispute.difference:.2g}%, which is past its tolerance; {way_out}."
                )
            yield largest_difference(old, fresh, job.job.outputs)


def _move_on(folder: Folder, name: str) -> str:
    return f"move to the new version with 'emuherd recompute {folder.path} {name}'"


def _listed(versions: Mapping[str, str]) -> str:
    return " and ".join(f"{package} {number}" for package, number in versions.items())
