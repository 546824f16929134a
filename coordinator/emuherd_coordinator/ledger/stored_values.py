"""Single values that the ledger keeps about the whole campaign."""

from functools import lru_cache
from typing import Any, Generic, TypeVar

from pydantic import JsonValue, TypeAdapter

from emuherd.parameters import ParameterSpace
from emuherd_coordinator.campaign.design import DesignState
from emuherd_coordinator.campaign.search_state import SearchState
from emuherd_coordinator.campaign.settings import Replication
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.states import Wants

T = TypeVar("T")


class StoredValue(Generic[T]):
    """One typed value in the `facts` table, with the default that holds until it is set."""

    def __init__(self, key: str, kind: Any, default: T) -> None:
        self._key = key
        self._adapter: TypeAdapter[T] = TypeAdapter(kind)
        self._parse = lru_cache(1)(self._adapter.validate_json)
        self._default = default

    def get(self, db: Db) -> T:
        """Read the value."""
        row = db.execute("SELECT value FROM facts WHERE key = ?", [self._key]).fetchone()
        return self._parse(row[0]) if row else self._default

    def set(self, db: Db, value: T) -> None:
        """Store the value."""
        text = self._adapter.dump_json(value).decode()
        db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", [self._key, text])


SPACE: StoredValue[ParameterSpace | None] = StoredValue("space", ParameterSpace, None)
SEARCH = StoredValue("search", SearchState, SearchState())
DESIGN: StoredValue[DesignState | None] = StoredValue("design", DesignState, None)
REPLICATION = StoredValue("replication", Replication, Replication())
#: What the machine that holds the folder computes: all under `run`, only checks under `serve`.
LOCAL_WANTS: StoredValue[tuple[Wants, ...]] = StoredValue("local_wants", tuple[Wants, ...], ())
#: The tables of the last campaign file that was accepted, for use while an edit is refused.
ACCEPTED_FILE: StoredValue[dict[str, JsonValue] | None] = StoredValue(
    "file", dict[str, JsonValue], None
)
#: The version of the checks that the stored results have passed.
PASSED_CHECKS_VERSION = StoredValue("reviewed", int, 0)
#: The last attempt that was leased before results named the packages that computed them.
#: Such a result may still wait in a volunteer's outbox.
LAST_ATTEMPT_WITHOUT_PACKAGES = StoredValue("last_early_attempt", int, 0)
#: The digests of the result files that the last backup found damaged or missing.
DAMAGED: StoredValue[tuple[str, ...]] = StoredValue("damaged", tuple[str, ...], ())
#: Sentences that wait for the server's log, each with how often it was recorded.
UNLOGGED: StoredValue[dict[str, int]] = StoredValue("unlogged", dict[str, int], {})
PAUSED = StoredValue("paused", bool, False)


def is_widened(db: Db, space: ParameterSpace) -> bool:
    """Whether this space has a wider range than the design's first points were drawn in."""
    design, recorded = DESIGN.get(db), SPACE.get(db) or space
    return bool(design and (design.widened or recorded.varied != space.varied))
