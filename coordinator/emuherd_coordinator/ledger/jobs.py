"""The campaign's jobs as the ledger pins them. Schedulers read these, not the campaign file."""

from functools import cached_property, lru_cache
from importlib.metadata import version

from emuherd.jobs import results
from emuherd.jobs.job import Job
from emuherd.protocol import Limits
from emuherd.schema import Record
from emuherd_coordinator.campaign.settings import Share
from emuherd_coordinator.campaign.steps import Step
from emuherd_coordinator.ledger.database import Db


class PinnedJob(Record):
    job: Job
    needs: tuple[str, ...]
    #: The versions that were installed when the job was first submitted.
    packages: dict[str, str]
    # The rest may change, as they alter no result.
    attempts: int
    limits: Limits
    only: Share | None = None
    corrects: str | None = None

    @cached_property
    def cost(self) -> float:
        return self.job.spec.cost()

    @cached_property
    def megabytes(self) -> int:
        return self.job.spec.memory()

    @cached_property
    def disk_megabytes(self) -> int:
        return self.job.spec.disk()

    @cached_property
    def result_bytes(self) -> int:
        return results.size_limit(self.job.outputs)


_parse = lru_cache(64)(PinnedJob.model_validate_json)


def pinned_jobs(db: Db) -> dict[str, PinnedJob]:
    """Each after those that it needs."""
    rows = db.execute("SELECT name, definition FROM jobs ORDER BY rowid")
    return {name: _parse(definition) for name, definition in rows}


def pin_job(db: Db, name: str, step: Step) -> None:
    before = pinned_jobs(db).get(name)
    packages = before.packages if before else {p: version(p) for p in step.job.spec.packages}
    job = PinnedJob(
        job=before.job if before else step.job,
        needs=step.needs,
        packages=packages,
        attempts=step.attempts,
        limits=step.limits,
        only=step.only,
        corrects=step.corrects,
    )
    db.execute(
        "INSERT INTO jobs VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET definition = ?2",
        [name, job.model_dump_json()],
    )
