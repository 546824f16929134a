"""Design coordinates that take a parameter's place, so that a box can follow a physical limit."""

from dataclasses import dataclass
from typing import Any, Literal

CoordinateName = Literal["(-w0-wa)^(1/4)"]


@dataclass(frozen=True)
class Coordinate:
    """A root of minus the sum of two parameters, which keeps that sum negative."""

    #: The parameter whose place it takes, and the one that is added to that.
    parameter: str
    partner: str
    #: The coordinate is minus the sum, to one over this power.
    power: int

    @property
    def label(self) -> str:
        """The sum, as a constraint or a message writes it."""
        return f"{self.partner} + {self.parameter}"

    def of_sum(self, total: Any) -> Any:
        return (-total) ** (1 / self.power)

    def to_sum(self, coordinate: Any) -> Any:
        return -(coordinate**self.power)


COORDINATES: dict[CoordinateName, Coordinate] = {
    # Heitmann et al. (2016): it keeps w0 + wa below 0, where dark energy would dominate early.
    "(-w0-wa)^(1/4)": Coordinate("wa", "w0", power=4),
}
