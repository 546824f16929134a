"""The campaign's jobs as the ledger pins them. Schedulers read these, not the campaign file."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from importlib.metadata import version

from pydantic import Field

from emuherd.jobs import results
from emuherd.protocol.work import device_megabytes
from emuherd_coordinator.campaign.description import JobDescription
from emuherd_coordinator.campaign.job_graph import CampaignJob
from emuherd_coordinator.campaign.outdated import OutdatedJob, why_outdated
from emuherd_coordinator.ledger.database import Db

#: For another package's job in an early ledger, once neither its kind nor results.h5 is there.
_UNDESCRIBED = JobDescription(outputs=(), takes=(), cost=1, megabytes=1)


class PinnedJob(CampaignJob):
    """A job as the ledger holds it.

    `packages` has the versions that were installed when the job was first submitted. Those and
    `job` are fixed from then on. The limits and other controls may change, as they alter no result.
    `also_accepted` has the other versions of each package that `emuherd accept` found to agree.
    """

    packages: dict[str, str]
    also_accepted: dict[str, tuple[str, ...]] = Field({}, exclude_if=lambda versions: not versions)

    def accepts(self, package: str, version: str | None) -> bool:
        """Whether this version of a pinned package may compute the job."""
        return version in (self.packages[package], *self.also_accepted.get(package, ()))

    def versions_behind(self, named: Mapping[str, str]) -> dict[str, str]:
        """The versions that computed a result. An early one names none, and had the pinned ones."""
        return {package: named.get(package, pin) for package, pin in self.packages.items()}

    def unaccepted_installed(self) -> dict[str, str]:
        """The versions that are installed here, and that the job doesn't accept."""
        installed = {} if self.outdated else {name: version(name) for name in self.packages}
        return {name: found for name, found in installed.items() if not self.accepts(name, found)}

    @property
    def outdated(self) -> str | None:
        """A sentence on why the installed kind can't add to its results, if it can't."""
        return self.job.why if isinstance(self.job, OutdatedJob) else None

    @cached_property
    def cost(self) -> float:
        return self.job.cost

    @cached_property
    def megabytes(self) -> int:
        return self.job.spec.memory()

    @cached_property
    def device_megabytes(self) -> int | None:
        """The GPU memory that one of its tasks needs, or None if it can't use a GPU."""
        return device_megabytes(self.job)

    @cached_property
    def disk_megabytes(self) -> int:
        return self.job.spec.disk()

    @cached_property
    def result_bytes(self) -> int:
        """The largest size that one of its results can have."""
        return results.size_limit(self.job.outputs)


def pinned_jobs(db: Db) -> dict[str, PinnedJob]:
    """Return the submitted jobs, each after those that it needs.

    An outdated one answers from its stored description.
    """
    rows = db.execute("SELECT name, definition, description FROM jobs ORDER BY rowid")
    return dict(_parse(tuple(map(tuple, rows))))


@lru_cache(16)
def _parse(rows: tuple[tuple[str, str, str | None], ...]) -> dict[str, PinnedJob]:
    jobs: dict[str, PinnedJob] = {}
    for name, definition, stored in rows:
        pinned = PinnedJob.model_validate_json(definition)
        description = JobDescription.model_validate_json(stored) if stored else None
        needs = {need: jobs[need].job for need in pinned.needs}
        if why := why_outdated(name, pinned.job, needs, description):
            outdated = OutdatedJob(
                **pinned.job.model_dump(exclude={"needs"}),
                needs=tuple(needs[need] for need in pinned.needs),
                description=description or _UNDESCRIBED,
                why=why,
            )
            pinned = pinned.model_copy(update={"job": outdated})
        jobs[name] = pinned
    return jobs


def jobs_behind(jobs: Mapping[str, PinnedJob], name: str) -> set[str]:
    """Return the names of a job and of all the jobs that it depends on."""
    return {name}.union(*(jobs_behind(jobs, need) for need in jobs[name].needs))


def pin_job(db: Db, name: str, job: CampaignJob, fixed: Mapping[str, float]) -> None:
    """Record a job. One that is there already keeps its kind, revision and settings."""
    pinned = as_pinned(job, pinned_jobs(db).get(name))
    db.execute(
        "INSERT INTO jobs VALUES (?1, ?2, NULL) ON CONFLICT (name) DO UPDATE SET definition = ?2",
        [name, pinned.model_dump_json()],
    )
    if not pinned.outdated:
        describe_job(db, name, JobDescription.of(pinned.job, fixed))


def as_pinned(job: CampaignJob, before: PinnedJob | None = None) -> PinnedJob:
    """Return the job with today's package versions, or with those and the settings of `before`."""
    if before:
        kept = {key: getattr(before, key) for key in ("job", "packages", "also_accepted")}
        return PinnedJob(**dict(job) | kept)
    return PinnedJob(**dict(job), packages={p: version(p) for p in job.job.spec.packages})


def accept_versions(db: Db, name: str, versions: Mapping[str, str]) -> None:
    """Let these versions of its packages compute a job, beside those that already may."""
    job = pinned_jobs(db)[name]
    added = {
        package: (*job.also_accepted.get(package, ()), number)
        for package, number in versions.items()
        if not job.accepts(package, number)
    }
    job = job.model_copy(update={"also_accepted": job.also_accepted | added})
    db.execute("UPDATE jobs SET definition = ? WHERE name = ?", [job.model_dump_json(), name])


def describe_job(db: Db, name: str, description: JobDescription) -> None:
    """Store a job's description."""
    query = "UPDATE jobs SET description = ? WHERE name = ?"
    db.execute(query, [description.model_dump_json(), name])


def undescribed_jobs(db: Db) -> list[str]:
    """Return the names of the jobs from before the ledger stored descriptions."""
    query = "SELECT name FROM jobs WHERE description IS NULL ORDER BY rowid"
    return [name for (name,) in db.execute(query)]
