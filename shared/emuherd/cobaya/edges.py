"""Count the points that fall outside the trained region, and notice an edge that matters."""

from collections import Counter

from emuherd.errors import listed

#: A Metropolis chain steps past an edge this often if the edge lies within about 4 sigma.
_CUTTING_SHARE = 0.01
#: Evaluations are judged in windows of this many. The first also holds the burn-in.
_WINDOW = 2000


class EdgeCounter:
    """A count of a chain's evaluations, and of its rejections at each edge of the region."""

    def __init__(self) -> None:
        self.evaluations = 0
        self.rejections: Counter[str] = Counter()
        self._window: Counter[str] = Counter()
        self._last_window: Counter[str] = Counter()
        self._warned: set[str] = set()

    def count(self, edge: str | None) -> list[str]:
        """Count one evaluation, and return a warning for each edge that has begun to matter."""
        self.evaluations += 1
        if edge is not None:
            self.rejections[edge] += 1
            self._window[edge] += 1
        if self.evaluations % _WINDOW:
            return []
        self._last_window, self._window = self._window, Counter()
        new = self.edge_warnings().keys() - self._warned if self.evaluations > _WINDOW else set()
        self._warned |= new
        return [self.edge_warnings()[edge] for edge in sorted(new)]

    def edge_warnings(self) -> dict[str, str]:
        """Return a warning for each edge that 1% or more of the latest points went past."""
        latest = self._last_window + self._window
        count = min(self.evaluations, _WINDOW + self.evaluations % _WINDOW)
        return {
            edge: f"The edge of the trained region cuts the posterior: {rejected / count:.0%} of "
            f"trial steps land beyond it ({edge}). It acts as a prior; train a wider "
            "emulator, or state that prior."
            for edge, rejected in latest.items()
            if rejected >= max(_CUTTING_SHARE * count, 5)
        }

    def summary(self) -> str:
        """Return a sentence on all the rejections, which names the commonest edges."""
        edges = [f"{edge} ({count})" for edge, count in self.rejections.most_common()]
        return (
            f"{self.rejections.total()} of {self.evaluations} points lay outside the trained "
            f"region, and were rejected beyond {listed(edges, 3)}."
        )
