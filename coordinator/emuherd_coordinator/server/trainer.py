"""Train in a process of its own, so that a training never disturbs uploads."""

import logging
import math
import subprocess
import sys
import threading
import time

from emuherd.errors import InputError
from emuherd_coordinator.ledger import emulators, results
from emuherd_coordinator.ledger.points import VERIFICATION_TIER
from emuherd_coordinator.ledger.views.workload import tier_progress
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.training.train import nothing_new, up_to_date
from emuherd_coordinator.training.watch import TrainingState, save_training_state, training_state

_log = logging.getLogger(__name__)

#: Seconds before a training that failed is tried again. Each failure doubles them.
_FIRST_PAUSE, _LONGEST_PAUSE = 10.0, 3600.0


class Trainer:
    """Starts `emuherd train` for a server, on request or when there are new results."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._stopped = False
        self._seen: object = None
        self._pause, self._retry_at = _FIRST_PAUSE, math.inf

    def state(self) -> TrainingState | None:
        """The training's state. A process that was just started counts as running."""
        state = training_state(self._folder)
        if self._process and self._process.poll() is None and not (state and state.running):
            return TrainingState(running=True)
        return state

    def is_busy(self) -> bool:
        """Whether a training is under way, in any process."""
        return bool((state := self.state()) and state.running)

    def start(self, *, adopt: bool = False) -> bool:
        """Start a training. Returns False if one is under way already.

        Without `adopt`, it raises InputError if that would only repeat the latest version.
        """
        if not (adopt or self.is_busy()) and (latest := up_to_date(self._folder)):
            raise InputError(nothing_new(latest))
        return self._launch(adopt=adopt)

    def _launch(self, *, adopt: bool = False) -> bool:
        with self._lock:
            if self.is_busy():
                return False
            command = [sys.executable, "-P", "-m", "emuherd_coordinator", "train"]
            self._process = subprocess.Popen(
                [*command, *(["--adopt"] if adopt else []), str(self._folder.path.resolve())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            )
            threading.Thread(target=self._await, args=(self._process,), daemon=True).start()
            return True

    def follow(self) -> None:
        """Start a training when a tier completes or results were withdrawn."""
        self._folder.reread()
        with self._folder.ledger.reading() as db:
            tiers = [row for row in tier_progress(db) if row.tier != VERIFICATION_TIER]
            current = emulators.current_version(emulators.all_versions(db))
            withdrawn = results.withdrawn_count(db)
        unfinished = {row.tier for row in tiers if row.tasks.unfinished}
        # Tiers complete from the hold-out upwards. Work may be withdrawn and redone between looks.
        complete = [row for row in tiers if row.tier < min(unfinished, default=sys.maxsize)]
        seen = (complete, withdrawn, current and current.rests_on_withdrawn and current.number)
        if self.is_busy():
            # A training that orders replicas may go on without some, which arrive before it ends.
            self._seen = self._seen if seen == self._seen else None
            return
        if seen == self._seen and time.monotonic() < self._retry_at:
            return
        self._seen, self._retry_at = seen, math.inf
        due = any(row.tier and row.tasks.done for row in complete)
        automatic = self._folder.campaign.settings.training.automatic
        if automatic and due and not up_to_date(self._folder):
            self._launch()

    def stop(self) -> None:
        """End the training that was started here."""
        self._stopped = True
        if self._process:
            self._process.terminate()

    def _await(self, process: "subprocess.Popen[bytes]") -> None:
        """Wait for a training to end, plan any retry, and record why it failed."""
        errors = process.communicate()[1].decode(errors="replace").strip().splitlines()
        self._retry_at = time.monotonic() + self._pause if process.returncode else math.inf
        self._pause = min(2 * self._pause, _LONGEST_PAUSE) if process.returncode else _FIRST_PAUSE
        if process.returncode == 1 and errors:
            failure = errors[-1][:1000]
            _log.warning("A training failed. %s", failure)
            save_training_state(self._folder, TrainingState(failure=failure))
        elif process.returncode and not self._stopped:
            _log.warning("A training was killed, perhaps for lack of memory; it is tried again.")
        else:
            _log.info("A training %s.", "was stopped" if process.returncode else "has finished")
