"""Read a finished Cobaya chain from its text files. Its pickles are never opened."""

import glob
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from emuherd.arrays import Array, Arrays
from emuherd.cobaya.edges import Edges
from emuherd.errors import InputError
from emuherd_coordinator.inference.bridge import emulator_theory, read_yaml

# isort: split
from cobaya.model import LogPosterior, Model

#: This much of the start of each file is left out.
BURN_IN = 0.3
#: The chain's eight digits give back its own log-posterior to this.
_ROUNDING = 0.01
_TRIAL_STEPS = 1000
_GOLDEN = (np.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class Chain:
    #: Cobaya's input, with every default filled in.
    info: dict[str, Any]
    columns: Arrays

    def moments(self, name: str) -> tuple[float, float]:
        """The mean and the standard deviation."""
        values, weights = self.columns[name], self.columns["weight"]
        mean = np.average(values, weights=weights)
        return float(mean), float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))

    def varying(self, names: Iterable[str]) -> list[str]:
        """Of these parameters, the ones that are worth reporting."""
        moments = {name: self.moments(name) for name in names if not name.startswith("chi2")}
        return [name for name, (mean, std) in moments.items() if std > 1e-12 * abs(mean)]

    def repeat(self, model: Model, row: int) -> tuple[list[float], LogPosterior]:
        """A row's sampled values, and what the model makes of them, which must be the same."""
        sample = [self.columns[name][row] for name in model.parameterization.sampled_params()]
        found = model.logposterior(sample, cached=False)
        if not abs(found.logpost + self.columns["minuslogpost"][row]) < _ROUNDING:
            raise InputError(
                "The chain's own log-posterior doesn't come out again, so its emulator or a "
                "likelihood has changed since; put that back, or sample anew with --force."
            )
        return sample, found

    def cuts(self, model: Model) -> list[str]:
        """A sentence for each edge of the emulator's region that trial steps often cross."""
        if (theory := emulator_theory(model)) is None:
            return []
        rows = self.fair_rows(_TRIAL_STEPS)
        places = np.array([self.columns[n][rows] for n in model.parameterization.sampled_params()])
        theory.edges = Edges()
        for place in (places + np.roll(places, 1, axis=1) - np.roll(places, 2, axis=1)).T:
            model.logposterior(place, return_derived=False, cached=False)
        return list(theory.edges.cutting().values())

    def fair_rows(self, count: int) -> Array:
        """Rows by their weight, far apart. A larger count begins with the same ones."""
        total = np.cumsum(self.columns["weight"])
        return total.searchsorted(total[-1] * (_GOLDEN * np.arange(1, count + 1) % 1))


def read_chain(path: Path) -> Chain:
    """`path` is Cobaya's output prefix, or one of the files under it."""
    prefix = re.sub(r"\.(\d+\.txt|updated\.yaml|input\.yaml)$", "", str(path))
    files = [Path(each) for each in sorted(glob.glob(f"{glob.escape(prefix)}.[0-9]*.txt"))]  # noqa: PTH207
    if not files or not Path(f"{prefix}.updated.yaml").is_file():
        raise InputError(
            f"There is no chain at {prefix}; give Cobaya's 'output', as in chains/planck for "
            "chains/planck.1.txt and chains/planck.updated.yaml."
        )
    info = read_yaml(Path(f"{prefix}.updated.yaml"))
    if any((each or {}).get("temperature", 1) != 1 for each in info.get("sampler", {}).values()):
        raise InputError(f"{prefix} is a tempered chain; sample again at a temperature of 1.")
    tables = [_table(each) for each in files]
    return Chain(info, {name: np.concatenate([t[name] for t in tables]) for name in tables[0]})


def _table(path: Path) -> dict[str, Array]:
    try:
        with path.open(encoding="utf-8-sig") as file, warnings.catch_warnings(action="ignore"):
            names, rows = file.readline().lstrip("#").split(), np.loadtxt(file, ndmin=2)
        columns = dict(zip(names, rows[int(BURN_IN * len(rows)) :].T, strict=True))
        if columns.keys() >= {"weight", "minuslogpost"}:
            return columns
    except ValueError:
        pass
    raise InputError(
        f"{path} is empty, cut off or not a table as Cobaya writes it; sample anew with --force."
    )
