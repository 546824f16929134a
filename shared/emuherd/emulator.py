"""An emulator: the predictors trained in one campaign, and the record of how they were made."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from emuherd.errors import UnknownObservableError, suggest
from emuherd.parameters import ParameterSpace
from emuherd.predictor import Predictor


class Emulator(Mapping[str, Predictor]):
    """Maps each observable's name to its predictor."""

    def __init__(
        self, space: ParameterSpace, predictors: Iterable[Predictor], provenance: Mapping[str, Any]
    ) -> None:
        self.space = space
        self.provenance = provenance
        self._predictors = {each.observable.name: each for each in predictors}

    def __getitem__(self, name: str) -> Predictor:
        if name not in self._predictors:
            raise UnknownObservableError(
                f"This emulator has no observable '{name}'; {suggest(name, self)}"
            )
        return self._predictors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._predictors)

    def __len__(self) -> int:
        return len(self._predictors)

    def __repr__(self) -> str:
        return f"<Emulator of {', '.join(self)} over {', '.join(self.space.varied)}>"
