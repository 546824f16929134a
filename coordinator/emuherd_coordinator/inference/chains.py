"""Read a finished Cobaya chain from its text files. Its pickles are never opened."""

import glob
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from emuherd.arrays import Array, Arrays
from emuherd.cobaya.edges import EdgeCounter
from emuherd.errors import InputError
from emuherd_coordinator.inference.cobaya_calls import emulator_theory, read_yaml, try_sample

# isort: split
from cobaya.model import LogPosterior, Model

BURN_IN = 0.3  # The share of each file, from its start, that is left out.
_LOGPOST_TOLERANCE = 0.01  # What the eight digits in a chain's file allow.
_TRIAL_STEPS = 1000
#: So many steps of this length cross an edge that lies 3.3 sigma from a Gaussian's mean.
_SHORT_STEP, _NEAR_AN_EDGE = 0.4, 2
_GOLDEN_SECTION = (np.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class Chain:
    """A chain's `columns` after burn-in, and `info`: Cobaya's input, with every default set."""

    info: dict[str, Any]
    columns: Arrays

    def moments(self, name: str) -> tuple[float, float]:
        """A parameter's weighted mean and standard deviation."""
        values, weights = self.columns[name], self.columns["weight"]
        mean = np.average(values, weights=weights)
        return float(mean), float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))

    def varying(self, names: Iterable[str]) -> list[str]:
        """Those of these parameters that are worth reporting: not constants, and not a chi^2."""
        moments = {name: self.moments(name) for name in names if not name.startswith("chi2")}
        return [name for name, (mean, std) in moments.items() if std > 1e-12 * abs(mean)]

    def reevaluate(self, model: Model, row: int) -> tuple[list[float], LogPosterior]:
        """A row's sampled values, and the model's log-posterior there, which must match the row."""
        sample = [self.columns[name][row] for name in model.parameterization.sampled_params()]
        result = model.logposterior(sample, cached=False)
        if not abs(result.logpost + self.columns["minuslogpost"][row]) < _LOGPOST_TOLERANCE:
            raise InputError(
                "The chain's own log-posterior doesn't come out again, so its emulator or a "
                "likelihood has changed since; put that back, or sample anew with --force."
            )
        return sample, result

    def cuts(self, model: Model) -> list[str]:
        """A sentence for each edge of the emulator's region that cuts off the posterior.

        The chain itself never crosses an edge. So trial steps are taken from its samples, each by
        the difference of two others, and the theory counts those that leave its region. Such steps
        also leave a bent posterior sideways, so an edge counts only if short ones cross it too.
        """
        if (theory := emulator_theory(model)) is None:
            return []
        rows = self.weighted_rows(_TRIAL_STEPS)
        x = np.array([self.columns[name][rows] for name in model.parameterization.sampled_params()])

        def edges_crossed(length: float) -> EdgeCounter:
            theory.edges = EdgeCounter()
            for trial in (x + length * (np.roll(x, 1, axis=1) - np.roll(x, 2, axis=1))).T:
                try_sample(model, trial)
            return theory.edges

        if not (warnings := edges_crossed(1).edge_warnings()):
            return []
        near = edges_crossed(_SHORT_STEP).rejections
        return [sentence for edge, sentence in warnings.items() if near[edge] >= _NEAR_AN_EDGE]

    def weighted_rows(self, count: int) -> Array:
        """Rows drawn in proportion to their weights, and spread evenly along the chain.

        They follow a golden-ratio sequence, so a larger count begins with the same rows.
        """
        total = np.cumsum(self.columns["weight"])
        return total.searchsorted(total[-1] * (_GOLDEN_SECTION * np.arange(1, count + 1) % 1))


def read_chain(path: Path) -> Chain:
    """Read all the files of a chain. `path` is Cobaya's output prefix, or one of those files."""
    prefix = re.sub(r"\.(\d+\.txt|updated\.yaml|input\.yaml)$", "", str(path))
    files = sorted(glob.glob(f"{glob.escape(prefix)}.[0-9]*.txt"))  # noqa: PTH207
    if not files or not Path(f"{prefix}.updated.yaml").is_file():
        raise InputError(
            f"There is no chain at {prefix}; give Cobaya's 'output', as in chains/planck for "
            "chains/planck.1.txt and chains/planck.updated.yaml."
        )
    info = read_yaml(Path(f"{prefix}.updated.yaml"))
    if any((s or {}).get("temperature", 1) != 1 for s in info.get("sampler", {}).values()):
        raise InputError(f"{prefix} is a tempered chain; sample again at a temperature of 1.")
    tables = [_read_file(Path(file)) for file in files]
    return Chain(info, {name: np.concatenate([t[name] for t in tables]) for name in tables[0]})


def _read_file(path: Path) -> dict[str, Array]:
    with suppress(ValueError):
        with path.open(encoding="utf-8-sig") as file, warnings.catch_warnings(action="ignore"):
            names, rows = file.readline().lstrip("#").split(), np.loadtxt(file, ndmin=2)
        columns = dict(zip(names, rows[int(BURN_IN * len(rows)) :].T, strict=True))
        if columns.keys() >= {"weight", "minuslogpost"}:
            return columns
    raise InputError(
        f"{path} is empty, cut off or not a table as Cobaya writes it; sample anew with --force."
    )
