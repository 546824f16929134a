"""The owner's interventions. Each returns a sentence that says what it did."""

import shutil

from emuherd.errors import InputError
from emuherd_coordinator.ledger import points, stored_values, tasks
from emuherd_coordinator.ledger.crowd import hosts
from emuherd_coordinator.ledger.views.workload import tier_progress, total_counts
from emuherd_coordinator.storage.folder import Folder


def retry(folder: Folder, now: float) -> str:
    """Queue the failed tasks again."""
    with folder.ledger.writing() as db:
        if points.last_tier(db) is not None:
            folder.record_campaign(db, now)  # A limit may have been raised.
        count = tasks.retry_failed(db, now)
        hosts.end_rests(db)  # The failures that they rest for may have been the campaign's.
    return f"Queued {count} failed tasks again." if count else "No task has failed."


def cancel(folder: Folder, tier: int, now: float) -> str:
    """Cancel a tier's unfinished tasks."""
    with folder.ledger.writing() as db:
        if tier > (points.last_tier(db) or 0):
            raise InputError(
                f"Tier {tier} hasn't been submitted; 'emuherd status' lists the tiers."
            )
        count = tasks.cancel_tier(db, tier, now)
        idle = not total_counts(tier_progress(db)).unfinished
    if idle and not folder.is_scheduled():
        shutil.rmtree(folder.checkpoints, ignore_errors=True)
    return f"Cancelled {count} unfinished tasks of tier {tier}."


def pause(folder: Folder, *, paused: bool) -> str:
    """Stop handing out work, or go on."""
    with folder.ledger.writing() as db:
        stored_values.PAUSED.set(db, paused)
    return "Paused: no more work is handed out." if paused else "Work is handed out again."
