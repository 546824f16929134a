"""How long work reports its progress to whoever is watching."""

from typing import Protocol


class Progress(Protocol):
    """Called with the stage's name, how much of its total is done, and any words to show."""

    def __call__(self, stage: str, done: float, total: float, detail: str = "") -> None: ...
