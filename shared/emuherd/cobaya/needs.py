"""What Cobaya's likelihoods ask of a theory, as observables and stretches of their axes."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from emuherd.arrays import Array
from emuherd.errors import InputError
from emuherd.jobs.boltzmann.cmb_outputs import FIELDS

#: Cobaya's names for what varies with z, and the observables behind them.
OF_REDSHIFT = {
    "Hubble": "hubble",
    "angular_diameter_distance": "angular_diameter_distance",
    "comoving_radial_distance": "comoving_distance",
    "fsigma8": "fsigma8",
    **dict.fromkeys(("Omega_b", "Omega_cdm"), "hubble"),
}
#: Cobaya's names for sets of CMB spectra, and how the observables' names end.
SPECTRUM_SUFFIXES = {"Cl": "", "unlensed_Cl": "_unlensed", "lensed_scal_Cl": "_scalar"}
TOTAL = ("delta_tot", "delta_tot")
#: The spectrum counts for sigma8 up to here, in 1/Mpc. Less than 0.1% of it comes from beyond.
_SIGMA8_KMAX = 1.0


class Needs:
    """The requirements that a theory has been given so far.

    Attributes
    ----------
    axes
        For each observable and axis: the values that are asked for.
    scalars
        The derived parameters that likelihoods ask for, by Cobaya's names.
    lmax
        The highest multipole of each set of CMB spectra, by Cobaya's name for the set.
    redshifts, radii
        The values at which a grid is asked for, by its observable; and for sigma(R), by that of
        its spectrum, the redshifts and radii.
    """

    def __init__(self) -> None:
        self.axes: dict[tuple[str, str], Array] = {}
        self.scalars: set[str] = set()
        self.lmax: dict[str, int] = {}
        self.redshifts: dict[str, Array] = {}
        self.radii: dict[str, tuple[Array, Array]] = {}

    @property
    def observables(self) -> set[str]:
        """The names of the needed observables that have axes."""
        return {name for name, _ in self.axes}

    def highest(self, axis: str, among: Any = None) -> float:
        """Return the highest needed value of an axis, among some observables or all."""
        names = self.observables if among is None else among
        return max((self.axes[n, axis].max() for n in names if (n, axis) in self.axes), default=0)

    def add(self, name: str, wanted: Any) -> None:
        """Note one of Cobaya's requirements, or raise InputError if no emulator can meet it."""
        if name in SPECTRUM_SUFFIXES:
            self._add_spectra(name, wanted)
        elif name in OF_REDSHIFT:
            self._add(OF_REDSHIFT[name], z=wanted["z"])
            self.scalars |= {"ombh2", "omch2"} if name.startswith("Omega") else set()
        elif name == "angular_diameter_distance_2":
            self._add("comoving_distance", z=wanted["z_pairs"])
            self.scalars |= {"H0", "omk"}
        elif name in ("Pk_grid", "Pk_interpolator"):
            self._add_power(wanted)
        elif name == "sigma8_z":
            self._add("linear_pk", z=wanted["z"], k=_SIGMA8_KMAX)
            self.scalars.add("h")
        elif name == "sigma_R":
            self._add_variance(wanted)
        elif wanted is None and name != "CAMBdata":
            self.scalars.add(name)
        else:
            raise InputError(
                f"A likelihood needs {name}, which no emulator gives; use CAMB for it."
            )

    def _add(self, observable: str, **axes: Any) -> None:
        for axis, values in axes.items():
            self.axes[observable, axis] = np.union1d(self.axes.get((observable, axis), []), values)

    def _add_spectra(self, product: str, wanted: Mapping[str, int]) -> None:
        for spelled, lmax in wanted.items():
            if (name := spelled.lower().replace("et", "te")) not in ("tt", "te", "ee", "bb", "pp"):
                raise InputError(
                    f"A likelihood needs the spectrum {spelled}, and emulators give only tt, te, "
                    "ee, bb and pp; use CAMB for it."
                )
            self.lmax[product] = max(self.lmax.get(product, 2), int(lmax))
            observable = name + SPECTRUM_SUFFIXES[product] * (name != "pp")
            if observable != "bb_unlensed":  # Only tensors make any.
                self._add(observable, ell=max(lmax, 2))

    def _add_power(self, wanted: Mapping[str, Any]) -> None:
        if wanted.get("hubble_units") or wanted.get("k_hunit"):
            raise InputError(
                "A likelihood asks for the matter spectrum in h units, which Cobaya's camb refuses "
                "too; take it in 1/Mpc and Mpc^3, without hubble_units and k_hunit."
            )
        for pair in _pairs(wanted):
            for nonlinear in np.ravel(wanted.get("nonlinear", True)):
                name = power_name(pair, nonlinear)
                self._add(name, k=wanted["k_max"], z=wanted["z"])
                self.redshifts[name] = np.union1d(self.redshifts.get(name, []), wanted["z"])

    def _add_variance(self, wanted: Mapping[str, Any]) -> None:
        for pair in _pairs(wanted):
            if "weyl" in (name := power_name(pair, nonlinear=False)):
                raise InputError("Emulators give sigma_R of matter, and not of the Weyl potential.")
            self._add(name, z=wanted["z"], k=wanted.get("k_max", 2 / np.min(wanted["R"])))
            z, radii = self.radii.get(name, ([], []))
            self.radii[name] = np.union1d(z, wanted["z"]), np.union1d(radii, wanted["R"])


def power_name(pair: Any, nonlinear: bool) -> str:
    """Return the observable that is the spectrum of a pair of CAMB's variables."""
    for field, (*variables, _, _) in FIELDS.items():
        if sorted(variables) == sorted(pair):
            return f"nonlinear_{field}" if nonlinear else f"linear_{field}"
    raise InputError(
        f"A likelihood needs the spectrum of {pair[0]} and {pair[1]}, and emulators give only "
        "those of delta_tot, delta_nonu, Weyl and v_newtonian_cdm, and of either of the first two "
        "with either of the others."
    )


def _pairs(wanted: Mapping[str, Any]) -> Iterator[Any]:
    pairs = list(wanted.get("vars_pairs") or [TOTAL])  # Some give a set.
    return iter([pairs] if isinstance(pairs[0], str) else pairs)
