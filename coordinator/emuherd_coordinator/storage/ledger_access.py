"""Open a campaign's ledger on one machine at a time. Other machines get a copy to read.

A machine that finds another's claim leaves a request beside it. The holder answers with a copy of
the ledger, so that `emuherd status` works on a cluster's login node while a job computes.
"""

import atexit
import logging
import math
import os
import platform
import random
import shutil
import stat
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from emuherd.errors import EmuherdError
from emuherd.files import atomic_writer, write_atomically
from emuherd.files.locks import check_lockable, file_lock, is_locked
from emuherd.schema import Record
from emuherd_coordinator.ledger.database import Ledger
from emuherd_coordinator.storage import claims
from emuherd_coordinator.storage.claims import Claim

_log = logging.getLogger(__name__)

_RENEWAL_SECONDS = 1.0
#: Unless it is scheduling, a holder lets other machines wait this many seconds for it to end.
#: Otherwise a passing `status` could turn a batch job away.
_SHORT_COMMAND = 15.0
#: A request is made again this often, as an answer may have failed.
_ASKING_SECONDS = 20.0
_open_ledgers: "weakref.WeakSet[ClaimedLedger]" = weakref.WeakSet()


class OtherMachine(Record):
    """The machine that has the ledger open, and whether `run` or `serve` is at work there."""

    name: str
    slurm_job: str | None
    scheduled: bool

    def refusal(self, folder: Path) -> str:
        """A sentence on why the campaign can't be changed from here."""
        way = f", as with 'srun --overlap --jobid {self.slurm_job} emuherd ...'"
        return (
            f"{folder} is in use on {self.name}, and only one machine at a time may change it; "
            f"give this command there{way if self.slurm_job else ''}, or when that has ended."
        )


def open_ledger(path: Path, scheduler_lock: Path) -> tuple[Ledger, OtherMachine | None]:
    """Open the ledger, or else a private copy from the machine that has it open."""
    check_lockable(path.parent)
    request = claims.new_file(claims.claims_folder(path), ".request")
    copy, answer = request.with_suffix(".sqlite"), request.with_suffix(".json")
    started, asked, told = time.monotonic(), -math.inf, False
    try:
        while isinstance(held := _try_to_claim(path, scheduler_lock), Path):
            if time.monotonic() > asked + _ASKING_SECONDS:
                request.touch()
                asked = time.monotonic()
            if answer.exists():
                other = OtherMachine.model_validate_json(answer.read_bytes())
                return Ledger(copy, scratch=True), other
            waited, host = time.monotonic() - started, claims.host_name(held)
            if waited > claims.ABANDONED_AFTER + _SHORT_COMMAND:
                raise _no_answer(path.parent, held, request)
            if waited > 5 * _RENEWAL_SECONDS and not told:
                _log.warning("Waiting for %s, which had %s open a moment ago.", host, path.parent)
                told = True
            time.sleep(random.uniform(0.1, 0.5))  # Two that gave way to each other must part.
        return held, None
    finally:
        for file in (request, copy, answer):
            file.unlink(missing_ok=True)


def _no_answer(folder: Path, claim: Path, request: Path) -> EmuherdError:
    """Only a claim that is no longer renewed may be deleted, or two machines would write."""
    request.touch()
    if claims.is_fresh(claim, request.stat().st_mtime):
        way = "which sends no copy of the ledger; give this command there, or see its log"
    else:
        way = (
            f"which doesn't answer; resume or end the emuherd there, or delete {claim} if that "
            "machine is down"
        )
    return EmuherdError(f"{folder} is in use on {claims.host_name(claim)}, {way}.")


def open_read_only(path: Path) -> Ledger:
    """Open a private copy of the ledger, in a folder where no claim or request can be left."""
    for claim in claims.claims_folder(path).glob("*.claim"):
        if not claims.is_local(claim) and claims.is_in_use(claim, time.time()):
            raise EmuherdError(
                f"{path.parent} is in use on {claims.host_name(claim)}, and is read-only here; "
                "give this command there, or as a user who may write to the folder."
            )
    return Ledger(path, scratch=True)


def _try_to_claim(path: Path, scheduler_lock: Path) -> "ClaimedLedger | Path":
    """Return the open ledger, or another machine's claim on it."""
    with file_lock(path.with_name(".open.lock")):  # SQLite doesn't wait its turn to enter WAL mode.
        claim = Claim(claims.claims_folder(path))
        try:
            in_use, abandoned = claim.survey()
            if rival := next((file for file in in_use if not claims.is_local(file)), None):
                claim.withdraw()
                return rival
            foreign = (f for f in abandoned if f.suffix == ".claim" and not claims.is_local(f))
            if any(foreign) and not in_use:
                _cut_off_other_machines(path)
            for file in abandoned:
                file.unlink(missing_ok=True)
            return ClaimedLedger(path, claim, scheduler_lock)
        except BaseException:
            claim.withdraw()
            raise


def _cut_off_other_machines(path: Path) -> None:
    """Replace the ledger's files by copies, in case a silent machine was only suspended.

    If it wakes, it then writes to files that have no name. SQLite sees that they have moved, and
    leaves the new log alone on closing. A crash between these steps changes nothing.
    """
    path = path.resolve()
    with ExitStack() as stack:
        # The log is opened first and replaced last. If its holder closes meanwhile, the copy of the
        # main file may lack what the log held, and the log's name is gone.
        for file in (Path(f"{path}-wal"), path):
            with suppress(FileNotFoundError):
                stack.enter_context(_copying(file, file, stat.S_IMODE(file.stat().st_mode)))
    Path(f"{path}-shm").unlink(missing_ok=True)


@contextmanager
def _copying(source: Path, target: Path, mode: int) -> Iterator[None]:
    """Copy a file now, and put the copy in its place when the block ends."""
    with source.open("rb") as original, atomic_writer(target, mode) as draft:
        shutil.copyfileobj(original, draft)
        yield
    target.chmod(mode)  # Whatever the umask.


class _Keeper(threading.Thread):
    """Renews a claim, and answers other machines' requests. It keeps no ledger from being freed."""

    def __init__(
        self, ledger: Path, claim: Claim, scheduler_lock: Path, on_loss: Callable[[], object]
    ) -> None:
        super().__init__(name="claim", daemon=True)
        self._ledger, self._claim, self._on_loss = ledger.absolute(), claim, on_loss
        self._scheduler_lock = scheduler_lock.absolute()
        self._since = time.monotonic()
        self.ended = threading.Event()
        self.answering = threading.RLock()

    def run(self) -> None:
        threading.Thread(target=self._keep_answering, name="copies", daemon=True).start()
        while not self.ended.wait(_RENEWAL_SECONDS):
            if not (self._claim.renew() or self.ended.is_set()):
                self.ended.set()
                self._on_loss()

    def _keep_answering(self) -> None:
        """Apart from the renewals, as a large ledger takes long to copy."""
        while not self.ended.wait(_RENEWAL_SECONDS):
            try:
                with self.answering:
                    for request in self._claim.file.parent.glob("*.request"):
                        if not (claims.is_local(request) or self.ended.is_set()):
                            self._answer(request)
            except FileNotFoundError:
                pass  # Another holder has answered, or the visitor has gone.
            except (OSError, EmuherdError) as error:
                _log.warning("Couldn't send another machine a copy of the ledger: %s", error)

    def _answer(self, request: Path) -> None:
        scheduled = is_locked(self._scheduler_lock)
        if not scheduled and time.monotonic() - self._since < _SHORT_COMMAND:
            return
        request.unlink()  # Of this machine's holders, only one can.
        with TemporaryDirectory() as place, closing(Ledger(self._ledger)) as ledger:
            ledger.copy_to(draft := Path(place, "copy"))
            mode = stat.S_IMODE(self._ledger.stat().st_mode)
            with _copying(draft, request.with_suffix(".sqlite"), mode):
                pass
        job = os.environ.get("SLURM_JOB_ID")
        answer = OtherMachine(name=platform.node(), slurm_job=job, scheduled=scheduled)
        write_atomically(request.with_suffix(".json"), answer.model_dump_json().encode())


class ClaimedLedger(Ledger):
    """A ledger that no other machine opens until it is closed, or this process ends."""

    def __init__(self, path: Path, claim: Claim, scheduler_lock: Path) -> None:
        self._claim, refuse_writes = claim, weakref.WeakMethod(self.refuse_writes)

        def on_loss() -> None:
            if refuse := refuse_writes():
                refuse(
                    f"{path.parent} was taken over by another machine while this one was silent; "
                    "give the command again."
                )

        self._keeper = _Keeper(path, claim, scheduler_lock, on_loss)
        self._keeper.start()  # A migration may take long.
        try:
            super().__init__(path)
        except BaseException:
            self._keeper.ended.set()
            raise
        _open_ledgers.add(self)
        self._closed = False

    def close(self) -> None:
        """Close the connection, which may write to the files, and only then give them up."""
        self._closed = True
        self._keeper.ended.set()
        with self._keeper.answering:
            super().close()
            self._claim.withdraw()

    def expire_claim(self) -> None:
        """Let another machine in as soon as this process ends, even if it closes nothing."""
        self._keeper.ended.set()
        self._claim.expire()

    def __del__(self) -> None:
        if not getattr(self, "_closed", True):
            self.close()


def expire_claims() -> None:
    """Call this as a command ends, since Ctrl-C and a batch job's time limit exit at once."""
    for ledger in list(_open_ledgers):
        ledger.expire_claim()


@atexit.register
def _close_ledgers() -> None:
    for ledger in list(_open_ledgers):
        ledger.close()
