"""Count the points that fall outside the trained region, and notice an edge that matters."""

from collections import Counter

#: A Metropolis chain steps past an edge this often once it lies within about 4 sigma.
_CUTTING = 0.01
#: Evaluations are judged in windows of this many. The first also holds the burn-in.
_WINDOW = 2000


class Edges:
    def __init__(self) -> None:
        self.evaluations = 0
        self.rejections: Counter[str] = Counter()
        self._window: Counter[str] = Counter()
        self._recent: Counter[str] = Counter()
        self._told: set[str] = set()

    def note(self, edge: str | None) -> list[str]:
        """Count one evaluation. Returns a sentence for each edge that has newly come to matter."""
        self.evaluations += 1
        if edge is not None:
            self.rejections[edge] += 1
            self._window[edge] += 1
        if self.evaluations % _WINDOW:
            return []
        self._recent, self._window = self._window, Counter()
        new = self.cutting().keys() - self._told if self.evaluations > _WINDOW else set()
        self._told |= new
        return [self.cutting()[edge] for edge in sorted(new)]

    def cutting(self) -> dict[str, str]:
        """A sentence for each edge that a share of the latest points went past."""
        latest = self._recent + self._window
        count = min(self.evaluations, _WINDOW + self.evaluations % _WINDOW)
        return {
            edge: f"The edge of the trained region cuts the posterior: {rejected / count:.0%} of "
            f"trial steps land beyond it ({edge}). It acts as a prior; train a wider "
            "emulator, or state that prior."
            for edge, rejected in latest.items()
            if rejected >= max(_CUTTING * count, 5)
        }

    def total(self) -> str:
        return (
            f"{self.rejections.total()} of {self.evaluations} points lay outside the trained "
            "region, and were rejected."
        )
