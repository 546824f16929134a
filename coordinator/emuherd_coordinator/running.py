"""Drive a campaign from this machine: compute what is queued, and train a checked emulator."""

import shutil
import time
from collections.abc import Callable, Collection
from contextlib import closing
from functools import partial

from emuherd.errors import EmuherdError, counted
from emuherd_coordinator.ledger import points, stored_values, tasks
from emuherd_coordinator.ledger.crowd import hosts
from emuherd_coordinator.ledger.emulators import Version
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.states import Wants
from emuherd_coordinator.ledger.views import workload
from emuherd_coordinator.points import submission
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.results.revalidation import revalidate_results
from emuherd_coordinator.results.snapshot import withdraw_damaged
from emuherd_coordinator.scheduling.lease_expiry import due_after
from emuherd_coordinator.scheduling.local import LocalHost, TrialRunner, core_count
from emuherd_coordinator.scheduling.scheduler import Scheduler
from emuherd_coordinator.storage.folder import Folder, FolderBusyError
from emuherd_coordinator.storage.relocation import follow_move
from emuherd_coordinator.training.train import TrainingRun, up_to_date
from emuherd_coordinator.training.watch import saving_progress

#: Seconds of other work that a volunteer's core may hold when a replica is ordered.
_WORK_AHEAD = 20.0


def run(folder: Folder, cores: int, progress: Progress, tell: Callable[[object], None]) -> Version:
    """Compute what is queued, and train, for `emuherd run`. It needs the scheduler's lock.

    It queues tier 1 if no training point was ever submitted. With [analysis], it goes on in rounds
    until it has found the posterior.
    """
    if folder.campaign.imported:
        raise EmuherdError(
            f"{folder.path} computes nothing; use 'emuherd import', or 'emuherd train'."
        )
    _refuse_paused(folder)
    follow_move(folder.path)
    now = time.time()
    with folder.ledger.reading() as db:
        untrained = not points.last_tier(db)
    if untrained:
        for remark in folder.campaign.remarks:
            tell(remark)
        queued = submission.submit_tier(folder, 1, now)
    else:
        queued = submission.submit_holdout(folder, now)
    if queued.training or queued.holdout:
        tell(queued)
    Scheduler(folder.ledger).take_back()  # With no server, volunteers can't deliver theirs either.
    here = LocalHost(folder, cores)
    if findings := here.find_gpus(lambda: progress("Testing GPUs", 0, 1)):
        progress("Testing GPUs", 1, 1)
        tell(" ".join(findings))
    here.announce()  # So that a training computes its replicas here.
    revalidate_results(folder)
    withdraw_damaged(folder)
    _compute(folder, cores, progress, tell)
    if folder.campaign.settings.analysis:
        from emuherd_coordinator.feedback.search import Search  # Cobaya is an extra.

        for _ in Search(folder, progress, tell).rounds():
            _compute(folder, cores, progress, tell)
    while True:
        version = up_to_date(folder) or train_emulator(folder, progress)
        # Training may have caught a forger, or more may have been submitted meanwhile.
        if not _compute(folder, cores, progress, tell):
            # Any that are left are of tasks that volunteers finished, or that were cancelled.
            shutil.rmtree(folder.checkpoints, ignore_errors=True)
            folder.updated_emulator()
            return version


def train_emulator(folder: Folder, progress: Progress, *, adopt: bool = False) -> Version:
    """Train a new version, and get the checks that it orders computed on the way.

    With `adopt`, it becomes the current version even if it is clearly worse.
    """
    with (
        folder.training_lock(),
        saving_progress(folder, progress) as progress,
        closing(TrialRunner()) as trials,
    ):
        training = TrainingRun(folder, core_count(), progress, trials.run)
        for task_ids in training.checks():
            _await_checks(folder, task_ids, progress)
        return training.add_version(adopt=adopt)


def _await_checks(folder: Folder, task_ids: Collection[int], progress: Progress) -> None:
    """Under a server, volunteers compute the replicas. Otherwise this machine computes all.

    It stops waiting when none has arrived for as long as one should take.
    """
    with folder.ledger.reading() as db:
        here = hosts.find_host(db, hosts.LOCAL_HOST, time.time())
        served = Wants.REPLICA not in stored_values.LOCAL_WANTS.get(
            db
        ) and not stored_values.PAUSED.get(db)
        patience = due_after(_WORK_AHEAD + max(job.cost for job in pinned_jobs(db).values()))
    scheduled = folder.is_scheduled()
    cores = here.abilities.cores if here and here.abilities and scheduled else core_count()
    report = partial(_report_unfinished, folder, task_ids, progress, "Checking")
    if cores:
        LocalHost(folder, cores, checks_only=scheduled and served, only=task_ids).work(report)
    fewest, since = len(task_ids), time.monotonic()
    while (left := report()) and folder.is_scheduled() and time.monotonic() < since + patience:
        if left < fewest:
            fewest, since = left, time.monotonic()
        time.sleep(0.25)


def _report_unfinished(
    folder: Folder, task_ids: Collection[int], progress: Progress, stage: str
) -> int:
    """Report how many of these tasks have finished, and return how many haven't."""
    with folder.ledger.reading() as db:
        done = len(task_ids) - tasks.count_unfinished(db, task_ids)
    progress(stage, done, len(task_ids), f"{done}/{len(task_ids)} tasks")
    return len(task_ids) - done


def compute_or_await(
    folder: Folder,
    task_ids: Collection[int],
    cores: int,
    progress: Progress,
    tell: Callable[[object], None],
) -> None:
    """Wait for these tasks while the folder has a scheduler, and else compute them here."""
    report = partial(_report_unfinished, folder, task_ids, progress, "Computing")
    told = False
    while task_ids and report():
        _refuse_paused(folder)
        try:
            with folder.scheduling():
                Scheduler(folder.ledger).take_back()
                _work(LocalHost(folder, cores, only=task_ids), report)
        except FolderBusyError:
            if not told:
                tell(f"Waiting for the hosts; 'emuherd status {folder.path}' follows them.")
            told = True


def refuse_failures(folder: Folder, failed: int, product: str) -> None:
    """Raise an error if tasks failed, saying that the `product` ("emulator", say) lacks them."""
    if failed:
        raise EmuherdError(
            f"The {product} lacks {counted(failed, 'task')} that failed; mend the cause, and queue "
            f"them again with 'emuherd retry {folder.path}'."
        )


def _compute(
    folder: Folder, cores: int, progress: Progress, tell: Callable[[object], None]
) -> bool:
    """Compute every queued task, and wait out any pause. False if there was nothing to do."""
    with folder.ledger.reading() as db:
        tiers = workload.tier_progress(db)
        most = workload.cost_left(tiers, pinned_jobs(db))
    if not workload.total_counts(tiers).unfinished:
        return False

    def report() -> None:
        nonlocal most
        with folder.ledger.reading() as db:
            tiers = workload.tier_progress(db)
            left = workload.cost_left(tiers, pinned_jobs(db)) - workload.cost_under_way(db)
        most, counts = max(most, left), workload.total_counts(tiers)
        failed = f", {counts.failed} failed" if counts.failed else ""
        progress("Computing", most - left, most, f"{counts.done}/{counts.total} tasks{failed}")

    _work(LocalHost(folder, cores), report)
    if _is_paused(folder):
        tell(f"Paused, until 'emuherd resume {folder.path}'.")
        while _is_paused(folder):
            time.sleep(0.5)
        _compute(folder, cores, progress, tell)
    return True


def _work(host: LocalHost, report: Callable[[], object]) -> None:
    host.check_able()
    host.announce()
    host.work(report)


def _refuse_paused(folder: Folder) -> None:
    if _is_paused(folder):
        raise EmuherdError(f"The campaign is paused; 'emuherd resume {folder.path}' ends that.")


def _is_paused(folder: Folder) -> bool:
    with folder.ledger.reading() as db:
        return stored_values.PAUSED.get(db)
