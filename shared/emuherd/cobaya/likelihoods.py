"""Likelihoods that Cobaya doesn't ship."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.likelihood import Likelihood
from cobaya.log import LoggedError

_FILES = {"tt": "lognormal_fit_2bins_TT.txt", "ee": "lognormal_fit_3bins_EE.txt"}
_LMAX = 29


class EmulatedLikelihood(Likelihood):  # type: ignore[misc]
    """The emulator's own `loglike`: its campaign's likelihoods and priors, with no spectra."""

    def get_requirements(self) -> dict[str, None]:
        return {"loglike": None}

    def logp(self, **_: Any) -> float:
        return self.provider.get_param("loglike")


class PlanckLowEll(Likelihood):  # type: ignore[misc]
    """Planck's TT and EE below ell = 30, in five log-normal bins (Prince and Dunkley 2022)."""

    type = "CMB"
    #: The folder of its two files. By default, data/planck-low-ell in Cobaya's packages path.
    path: str | None = None

    def initialize(self) -> None:
        folder = Path(self.path or Path(self.packages_path or "") / "data" / "planck-low-ell")
        self._bins = []
        for spectrum, name in _FILES.items():
            try:
                rows = np.loadtxt(folder / name, ndmin=2, encoding="utf-8-sig")
                for first, last, mu, sigma, *shift in rows.tolist():
                    self._bins.append(
                        (spectrum, slice(int(first), int(last) + 1), mu, sigma, sum(shift))
                    )
                whole = rows[:, 0].tolist() == [2, *(rows[:-1, 1] + 1)] and rows[-1, 1] == _LMAX
            except (OSError, ValueError, IndexError):
                whole = False
            if not whole or rows.shape[1] != (4 if spectrum == "tt" else 5):
                raise LoggedError(
                    self.log,
                    "%s is missing, or is not Prince and Dunkley's table; give the folder 'data' "
                    "of their planck-low-py as 'path', or as --low-ell to 'emuherd sample'.",
                    folder / name,
                )

    def get_requirements(self) -> dict[str, Any]:
        return {"Cl": dict.fromkeys(_FILES, _LMAX)}

    def logp(self, **_: Any) -> float:
        spectra, total = self.provider.get_Cl(ell_factor=True), 0.0
        for spectrum, ells, mu, sigma, shift in self._bins:
            if (x := spectra[spectrum][ells].mean() - shift) <= 0:
                return -math.inf
            total -= math.log(x) + ((math.log(x) - mu) / sigma) ** 2 / 2
        return total
