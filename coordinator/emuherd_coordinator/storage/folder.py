"""A campaign's folder: its files, its locks, and keeping the ledger in step with its file."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from emuherd.errors import EmuherdError, InputError
from emuherd.files import remove_unfinished, write_atomically
from emuherd.files.locks import file_lock, is_locked
from emuherd.jobs.job import Job
from emuherd.schema import read_toml
from emuherd_coordinator.campaign.campaign import Campaign, read_campaign, resolve_campaign
from emuherd_coordinator.campaign.changes import check_unchanged
from emuherd_coordinator.campaign.settings import errors_under
from emuherd_coordinator.ledger import emulators, jobs, points, stored_values, tasks
from emuherd_coordinator.ledger.database import Db, Ledger
from emuherd_coordinator.ledger.exports.restored_rows import refuse_reading_left_out
from emuherd_coordinator.ledger.migrations.describe_jobs import describe_early_jobs
from emuherd_coordinator.ledger.views import workload
from emuherd_coordinator.storage.ledger_access import OtherMachine, open_ledger, open_read_only
from emuherd_coordinator.storage.publishing import EmulatorFiles
from emuherd_coordinator.storage.store import Store

CAMPAIGN_FILE = "campaign.toml"
LEDGER_FILE = "ledger.sqlite"
SUPERSEDED = "superseded"
_SCHEDULER_LOCK = ".scheduler.lock"


class FolderBusyError(EmuherdError):
    """Another scheduler is at work in the folder."""


def refuse_campaign_in(path: Path) -> None:
    """Raise InputError if the folder holds a campaign already."""
    if (path / CAMPAIGN_FILE).exists() or (path / LEDGER_FILE).exists():
        raise InputError(f"{path} already holds a campaign; choose another folder.")


def create_folder(path: Path, campaign: str) -> None:
    """Make a campaign's folder, with this text as its campaign file."""
    refuse_campaign_in(path)
    path.mkdir(parents=True, exist_ok=True)
    write_atomically(path / CAMPAIGN_FILE, campaign.encode())


def server_folder(campaign: Path) -> Path:
    """Return the campaign's private `server/` folder, and make it if it is missing."""
    folder = campaign / "server"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


class Folder:
    """An open campaign. Opening it checks its campaign file against what has been submitted.

    Attributes
    ----------
    accepted
        The last campaign that was accepted. Only a refused edit can leave none.
    problem
        What is wrong with the campaign file as it stands.
    other_machine
        The one that has the ledger open. This one then has a copy, and is `read_only`.
    """

    def __init__(self, path: Path, *, despite_edits: bool = False) -> None:
        """Open the folder. With `despite_edits`, a refused campaign file only sets `problem`."""
        self.path = path
        self.results_table = path / "results.h5"
        self.emulator_files = EmulatorFiles(path)
        self.emulator = self.emulator_files.current
        self.checkpoints = path / "checkpoints"
        self.store = Store(path / "results")
        ledger = path / LEDGER_FILE
        if not (path / CAMPAIGN_FILE).is_file() and not (despite_edits and ledger.exists()):
            raise InputError(
                f"{path} holds no {CAMPAIGN_FILE}; make a campaign with 'emuherd init {path}'."
            )
        if not ledger.exists():
            read_campaign(path / CAMPAIGN_FILE)  # Leave no ledger beside a file that is refused.
            if not self.store.is_empty():
                raise InputError(
                    f"{path} has results but no {LEDGER_FILE}; restore it from a backup."
                )
        own_files = (path, *path.glob(f"{LEDGER_FILE}*"))
        self.read_only = any(file.exists() and not os.access(file, os.W_OK) for file in own_files)
        self.other_machine: OtherMachine | None = None
        self.ledger = self._open_ledger()
        self.accepted: Campaign | None = None
        self.problem: str | None = None
        self._read_at: object = None
        self.reread()
        if self.problem and not despite_edits:
            raise InputError(self.problem)
        if self.problem:
            self._load_accepted_campaign()

    @property
    def campaign(self) -> Campaign:
        """The accepted campaign. Raises InputError if there is none."""
        if self.accepted is None:
            raise InputError(self.problem)
        return self.accepted

    @property
    def title(self) -> str:
        """The accepted campaign's title. Before there is one, a refused file may still give it."""
        if self.accepted:
            return self.accepted.settings.title
        with suppress(InputError, OSError, KeyError):
            return str(read_toml(self.path / CAMPAIGN_FILE)["title"])
        return self.path.resolve().name

    def reread(self) -> None:
        """Take in any edit of the campaign file. After a bad one, the last good campaign stays."""
        try:
            with self.ledger.reading() as db:
                pinned = _pinned(db)
            state = (self.path / CAMPAIGN_FILE).stat().st_mtime_ns, pinned
            if state != self._read_at or self.problem:
                self._read_at = state
                campaign = read_campaign(self.path / CAMPAIGN_FILE, pinned)
                with self.ledger.reading() as db:
                    _check(db, campaign)
                self.accepted, self.problem = campaign, None
        except InputError as error:
            self.problem = str(error)
        except FileNotFoundError:
            self.problem = f"{self.path / CAMPAIGN_FILE} is missing; put it back."

    def _open_ledger(self) -> Ledger:
        path = self.path / LEDGER_FILE
        if self.read_only:
            ledger = open_read_only(path)
        else:
            ledger, self.other_machine = open_ledger(path, self.path / _SCHEDULER_LOCK)
            self.read_only = self.other_machine is not None
        with ledger.reading() as db:
            early = jobs.undescribed_jobs(db)
        if early:
            with ledger.writing() as db:
                describe_early_jobs(db, self.results_table, self.emulator)
        if self.read_only:
            other = self.other_machine
            ledger.refuse_writes(other.refusal(self.path) if other else None)
            return ledger
        ledger.after_write = self.emulator_files.follow
        self.emulator_files.follow(ledger, looking=True)
        return ledger

    def _load_accepted_campaign(self) -> None:
        with self.ledger.reading() as db:
            tables, pinned = stored_values.ACCEPTED_FILE.get(db), _pinned(db)
        with suppress(InputError), errors_under():
            self.accepted = resolve_campaign(tables, pinned) if tables else None

    def versions(self) -> list[emulators.Version]:
        """Every trained version, oldest first."""
        with self.ledger.reading() as db:
            return emulators.all_versions(db)

    def updated_emulator(self) -> Path:
        """Make `emulator.h5` the current version, if there is one, and return its path.

        Raises EmuherdError if it can't be written.
        """
        if not self.read_only:
            self.emulator_files.require_current(self.ledger)
        return self.emulator

    def version_folder(self, number: int) -> Path:
        """The folder of a version's emulator file and report."""
        return self.emulator_files.path(number).parent

    def record_campaign(self, db: Db, now: float) -> None:
        """Pin the campaign file as it stands, and give each point the tasks that it lacks."""
        _check(db, self.campaign)
        rules = (jobs.pinned_jobs(db), stored_values.REPLICATION.get(db))
        design = stored_values.DESIGN.get(db)
        if design and stored_values.is_widened(db, self.campaign.space):
            stored_values.DESIGN.set(db, design.model_copy(update={"widened": True}))
        stored_values.SPACE.set(db, self.campaign.space)
        stored_values.REPLICATION.set(db, self.campaign.settings.replication)
        typed = self.campaign.settings.model_dump(mode="json", exclude_unset=True)
        stored_values.ACCEPTED_FILE.set(db, typed)
        for name, job in self.campaign.jobs.items():
            jobs.pin_job(db, name, job, self.campaign.space.fixed)
        if rules != (jobs.pinned_jobs(db), stored_values.REPLICATION.get(db)):
            tasks.resettle_unfinished(db, now)
        with self.within_map_budget(db):
            points.add_missing_tasks(db, now)
        refuse_reading_left_out(db)

    @contextmanager
    def within_map_budget(self, db: Db) -> Iterator[None]:
        """Raise InputError if the block queues more maps than the budget has room for."""
        before = self._queued_map_bytes(db)
        yield
        if (queued := self._queued_map_bytes(db)) > before:
            settings = self.campaign.settings
            needed = (self.store.maps.stored_bytes() + queued * settings.replication.quorum) / 1e9
            if needed > settings.storage.maps_gb:
                raise InputError(
                    f"With their replicas, the maps would take {needed:.3g} GB, over the budget of "
                    f"{settings.storage.maps_gb:g}; raise maps_gb under [storage] in "
                    "campaign.toml, or keep fewer maps."
                )

    def _queued_map_bytes(self, db: Db) -> int:
        sizes = {name: entry.job.map_bytes for name, entry in self.campaign.jobs.items()}
        tiers = workload.tier_progress(db) if any(sizes.values()) else ()
        return sum(sizes.get(tier.job, 0) * tier.tasks.unfinished for tier in tiers)

    @contextmanager
    def scheduling(self) -> Iterator[None]:
        """Hold the lock of the folder's one scheduler. It is freed however the process ends."""
        self.check_writable()
        lock = file_lock(self.path / _SCHEDULER_LOCK, thread_local=False)
        try:
            lock.acquire(timeout=1)  # Long enough to outwait somebody who is only looking.
        except Timeout:
            raise FolderBusyError(
                f"Another emuherd is already computing in {self.path}; 'emuherd status' follows it."
            ) from None
        try:
            for place in (self.path, self.path / "results"):
                remove_unfinished(place, time.time())
            yield
        finally:
            lock.release()

    def check_writable(self) -> None:
        """Raise an error with the way out, if the folder is read-only."""
        if self.other_machine:
            raise EmuherdError(self.other_machine.refusal(self.path))
        if self.read_only:
            raise EmuherdError(
                f"{self.path} is read-only; change its permissions, or work in a copy from "
                "'emuherd backup'."
            )

    def is_scheduled(self) -> bool:
        """Whether `run` or `serve` is at work in the folder."""
        if self.other_machine:
            return self.other_machine.scheduled
        return is_locked(self.path / _SCHEDULER_LOCK)

    def training_lock(self) -> FileLock:
        """The lock to hold while results.h5 is built and used, and a version is added."""
        self.check_writable()
        return file_lock(self.path / ".training.lock")

    def simulating_lock(self) -> FileLock:
        """The lock to hold while this machine may be running the campaign's simulations."""
        return file_lock(self.path / ".simulating.lock")


def _pinned(db: Db) -> dict[str, Job]:
    return {name: pinned.job for name, pinned in jobs.pinned_jobs(db).items()}


def _check(db: Db, campaign: Campaign) -> None:
    if space := stored_values.SPACE.get(db):
        check_unchanged(campaign, space, _pinned(db), stored_values.DESIGN.get(db))
