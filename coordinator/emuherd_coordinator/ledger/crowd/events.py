"""Strikes, bans, withdrawals and accepted versions that wait for the server's log.

They pass through the ledger, so that the log has those of commands and trainings too, and none
of a transaction that was rolled back.
"""

from emuherd_coordinator.ledger.database import Db, Ledger
from emuherd_coordinator.ledger.stored_values import UNLOGGED

#: While no server takes them, only this many different sentences are kept.
_MOST_KEPT = 200
_DROPPED = "Left out an earlier strike, ban or withdrawal."


def record(db: Db, sentence: str) -> None:
    """Keep a sentence for the log. One that is waiting already is counted, and moves to the end."""
    waiting = dict(UNLOGGED.get(db))
    waiting[sentence] = waiting.pop(sentence, 0) + 1
    if len(waiting) > _MOST_KEPT:
        dropped = waiting.pop(_DROPPED, 0)
        dropped += waiting.pop(next(iter(waiting)))
        waiting = {_DROPPED: dropped} | waiting
    UNLOGGED.set(db, waiting)


def take(ledger: Ledger) -> list[str]:
    """Return the waiting sentences, oldest first, and forget them. Without any, it only reads."""
    with ledger.reading() as db:
        if not UNLOGGED.get(db):
            return []
    with ledger.writing_unsynced() as db:
        waiting = UNLOGGED.get(db)
        UNLOGGED.set(db, {})
    return [
        sentence if times == 1 else f"{sentence.removesuffix('.')} ({times:,} times)."
        for sentence, times in waiting.items()
    ]
