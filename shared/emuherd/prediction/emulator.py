"""An emulator: the predictors trained in one campaign, and the record of how they were made."""

import io
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from emuherd.errors import InputError, UnknownObservableError, suggest
from emuherd.files import replacing
from emuherd.parameters import ParameterSpace
from emuherd.prediction import emulator_file
from emuherd.prediction.extension import extended
from emuherd.prediction.h_units import in_h_units
from emuherd.prediction.notebook import emulator_html
from emuherd.prediction.predictor import Predictor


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

    @property
    def limits(self) -> list[str]:
        """Sentences on where it is known to be wrong, and on what `std` leaves out."""
        return list(self.provenance.get("limits", ()))

    @property
    def withdrawn(self) -> bool:
        """Whether its campaign has withdrawn a result that it was trained on."""
        return bool(self.provenance.get("withdrawn"))

    def in_h_units(self) -> "Emulator":
        """The same, but it takes and gives Mpc/h, h/Mpc and solar masses/h, at each point's h."""
        units = {"units": "Mpc/h, h/Mpc and solar masses/h"}
        return Emulator(self.space, in_h_units(self.space, self), {**self.provenance, **units})

    def extended(self) -> "Emulator":
        """The same, but its spectra and distances go on past their k and z, with no error bars."""

        return Emulator(self.space, extended(self.values()), self.provenance)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a file for `emuherd.load`."""

        with replacing(Path(path)) as file:
            file.write(self.to_bytes())

    def to_bytes(self) -> bytes:
        """The contents of the file that `save` writes."""
        if any(type(each) is not Predictor for each in self.values()):
            raise InputError("Save the emulator itself, and not its extension or its h units.")
        contents = emulator_file.Contents(self.space, list(self.values()), self.provenance)
        emulator_file.write(contents, buffer := io.BytesIO())
        return buffer.getvalue()

    def with_provenance(self, **entries: Any) -> "Emulator":
        """The same, with these entries set in its provenance."""
        return Emulator(self.space, self.values(), {**self.provenance, **entries})

    def _repr_html_(self) -> str:
        observables = (each.observable for each in self.values())
        return emulator_html(self.space, observables, self.provenance)

    def __repr__(self) -> str:
        return f"<Emulator of {', '.join(self)} over {', '.join(self.space.varied)}>"
