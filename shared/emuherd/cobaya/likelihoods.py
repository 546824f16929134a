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
    """Cobaya likelihood that returns an emulator's direct fit of the log-likelihood.

    It is the observable ``loglike`` of the emulator that `EmulatorTheory` serves: the likelihoods
    and priors of that emulator's campaign. It needs no data and no spectra, and has no options.
    The nuisance parameters are fixed, so the posterior of the amplitude is too narrow.

    Raises
    ------
    cobaya.log.LoggedError
        When the model is built, if the emulator has no ``loglike``.

    Examples
    --------
    >>> from cobaya.model import get_model
    >>> params = {"ombh2": 0.0224, "omch2": 0.12, "theta_MC_100": 1.0409, "tau": [0.03, 0.08],
    ...           "logA": 3.045, "ns": 0.965}
    >>> model = get_model({
    ...     "theory": {"emuherd.cobaya.EmulatorTheory": {"emulator": "planck"}},
    ...     "likelihood": {"emuherd.cobaya.EmulatedLikelihood": None},
    ...     "params": params,
    ... }, debug=40)
    >>> bool(model.logpost({"tau": 0.054}) > model.logpost({"tau": 0.07}))
    True
    """

    def get_requirements(self) -> dict[str, None]:
        """Ask the theory for ``loglike``."""
        return {"loglike": None}

    def logp(self, **_: Any) -> float:
        """Return the emulated log-likelihood at the current point."""
        return self.provider.get_param("loglike")


class PlanckLowEll(Likelihood):  # type: ignore[misc]
    """Planck's TT and EE below ell = 30, in five log-normal bins, as a Cobaya likelihood.

    The compression is that of Prince and Dunkley (2022), whose two tables it reads. It takes the
    spectra from any theory, and has no nuisance parameters.

    Attributes
    ----------
    path : str, optional
        An option in the YAML: the folder with ``lognormal_fit_2bins_TT.txt`` and
        ``lognormal_fit_3bins_EE.txt``. The default is ``data/planck-low-ell`` in Cobaya's packages
        folder.

    Raises
    ------
    cobaya.log.LoggedError
        When the model is built, if a table is missing or doesn't cover ell = 2 to 29.

    Examples
    --------
    Each row of a table has a bin's first and last multipole, the mean and the standard deviation
    of the logarithm of its power in uK^2, and for EE an offset. These made-up tables have one bin
    each. For an analysis, give the folder ``data`` of Prince and Dunkley's planck-low-py.

    >>> import pathlib, tempfile
    >>> from emuherd.cobaya import PlanckLowEll
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "lognormal_fit_2bins_TT.txt").write_text("2 29 6.8 0.1")
    ...     _ = pathlib.Path(folder, "lognormal_fit_3bins_EE.txt").write_text("2 29 -4.8 0.3 0")
    ...     likelihood = PlanckLowEll({"path": folder})
    >>> likelihood.get_requirements()
    {'Cl': {'tt': 29, 'ee': 29}}
    """

    type = "CMB"
    path: str | None = None

    def initialize(self) -> None:
        """Read the two tables."""
        folder = Path(self.path or Path(self.packages_path or "") / "data" / "planck-low-ell")
        self._bins = []
        for spectrum, name in _FILES.items():
            try:
                rows = np.loadtxt(folder / name, ndmin=2, encoding="utf-8-sig")
                for first, last, mu, sigma, *shift in rows.tolist():
                    ells = slice(int(first), int(last) + 1)
                    self._bins.append((spectrum, ells, mu, sigma, sum(shift)))
                valid = rows[:, 0].tolist() == [2, *(rows[:-1, 1] + 1)] and rows[-1, 1] == _LMAX
            except (OSError, ValueError, IndexError):
                valid = False
            if not valid or rows.shape[1] != (4 if spectrum == "tt" else 5):
                raise LoggedError(
                    self.log,
                    "%s is missing, or is not Prince and Dunkley's table; give the folder 'data' "
                    "of their planck-low-py as 'path', or as --low-ell to 'emuherd sample'.",
                    folder / name,
                )

    def get_requirements(self) -> dict[str, Any]:
        """Ask the theory for TT and EE up to ell = 29."""
        return {"Cl": dict.fromkeys(_FILES, _LMAX)}

    def logp(self, **_: Any) -> float:
        """Return the log-likelihood at the current point, up to a constant."""
        spectra, total = self.provider.get_Cl(ell_factor=True), 0.0
        for spectrum, ells, mu, sigma, shift in self._bins:
            if (x := spectra[spectrum][ells].mean() - shift) <= 0:
                return -math.inf
            total -= math.log(x) + ((math.log(x) - mu) / sigma) ** 2 / 2
        return total
