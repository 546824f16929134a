"""Show a long list a page at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar
from urllib.parse import urlencode

from flask import request

T = TypeVar("T")

_ROWS = 50
_LAST_START = 10**9


@dataclass(frozen=True)
class Page(Generic[T]):
    """The rows to show, and the links to the pages before and after, if there are any."""

    rows: Sequence[T]
    earlier: str | None
    later: str | None


class Pager:
    """Which rows of a list the request asks for, by its argument `key`.

    Attributes
    ----------
    start, most
        The rows to read. That is one more than a page, to learn whether another follows.
    """

    def __init__(self, key: str, anchor: str = "") -> None:
        self._key, self._anchor = key, anchor
        self.start = min(max(request.args.get(key, 0, type=int), 0), _LAST_START)
        self.most = _ROWS + 1

    def page(self, rows: Sequence[T]) -> Page[T]:
        """Make the page from the rows that were read."""
        earlier = self._link(max(self.start - _ROWS, 0)) if self.start else None
        later = self._link(self.start + _ROWS) if len(rows) > _ROWS else None
        return Page(rows[:_ROWS], earlier, later)

    def _link(self, start: int) -> str:
        query = urlencode({**request.args, self._key: start})
        return f"{request.path}?{query}" + (f"#{self._anchor}" if self._anchor else "")
