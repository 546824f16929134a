"""The theory that stands in for `camb` in a Cobaya YAML."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from cobaya.log import LoggedError
from cobaya.theories.cosmo import PowerSpectrumInterpolator
from cobaya.theory import Provider, Theory

import emuherd
from emuherd.arrays import Array
from emuherd.cobaya import matter
from emuherd.cobaya.edges import Edges
from emuherd.cobaya.inputs import Inputs, claimed_names
from emuherd.cobaya.names import RENAMED
from emuherd.errors import EmuherdError, InputError, OutsideError
from emuherd.jobs.boltzmann.camb_options import CAMB_DEFAULTS
from emuherd.physics.constants import HUBBLE_DISTANCE

#: Cobaya's names for what varies with z, and ours.
_OF_REDSHIFT = {
    "Hubble": "hubble",
    "angular_diameter_distance": "angular_diameter_distance",
    "comoving_radial_distance": "comoving_distance",
    "fsigma8": "fsigma8",
}
_FIELDS = {("delta_tot", "delta_tot"): "pk", ("delta_nonu", "delta_nonu"): "pk_cb"}
_TOTAL = ("delta_tot", "delta_tot")
_FIRAS = CAMB_DEFAULTS["TCMB"]
_SPECTRUM_UNITS = {"1": 1e-12 / _FIRAS**2, "muK2": 1, "FIRASmuK2": 1, "K2": 1e-12, "FIRASK2": 1e-12}
_HUBBLE_UNITS = {"km/s/Mpc": 1.0, "1/Mpc": 0.01 / HUBBLE_DISTANCE}


class EmulatorTheory(Theory):  # type: ignore[misc]
    """Serves spectra, distances and derived values. A point outside its region is rejected."""

    #: A ready-made name, an emulator file or a campaign's folder; or a function that gives one.
    emulator: Any = None
    #: CAMB's, left over from the YAML. They must agree with the emulator's training.
    extra_args: dict[str, Any] | None = None
    #: Whether to go on past the stored k and z, where the emulator has no error bars.
    extend: bool = False
    speed = 3000
    stop_at_error = True

    def initialize(self) -> None:
        with self._refusing():
            if self.emulator is None:
                raise InputError("Name an emulator, as in 'emulator: planck'.")
            source = self.emulator
            self.emulator = source() if callable(source) else emuherd.load(str(source))
            self.emulator = self.emulator.extended() if self.extend else self.emulator
        for limit in self.emulator.limits:
            self.log.info("%s", limit)
        self.edges = Edges()
        self._spectra: set[str] = set()
        self._ell = np.zeros(0)
        self._required: set[str] = set()
        self._reaches: list[tuple[str, str, Any]] = []
        #: The redshifts of each matter spectrum.
        self._powers: dict[str, Array] = {}
        self._of_point = matter.DERIVED if matter.suits(self.emulator.space) else {}

    def get_version(self) -> str:
        return emuherd.__version__

    def get_can_support_params(self) -> list[str]:
        return claimed_names(self.emulator.space)

    def get_can_provide_params(self) -> list[str]:
        scalars = [name for name, each in self.emulator.items() if not each.observable.axes]
        renamed = [theirs for theirs, ours in RENAMED.items() if ours in scalars]
        return [
            *scalars,
            *renamed,
            *self._of_point,
            *(["As"] if "logA" in self.emulator.space.names else []),
        ]

    def initialize_with_provider(self, provider: Provider) -> None:
        super().initialize_with_provider(provider)
        constants = provider.model.parameterization.constant_params()
        with self._refusing():
            self._inputs = Inputs(
                self.emulator.space,
                self.emulator.provenance.get("camb_settings", {}),
                self.input_params,
                {name: constants[name] for name in self.input_params if name in constants},
                self.extra_args or {},
                self.emulator,
            )

    def must_provide(self, **requirements: Any) -> None:
        super().must_provide(**requirements)
        with self._refusing():
            for name, wanted in requirements.items():
                if name == "Cl":
                    for spectrum, lmax in wanted.items():
                        spectrum = spectrum.lower().replace("et", "te")
                        self._reaches.append((spectrum, "ell", lmax))
                        self._spectra.add(spectrum)
                        self._ell = np.arange(max(lmax + 1, len(self._ell)), dtype=float)
                elif name in _OF_REDSHIFT:
                    self._reaches.append((_OF_REDSHIFT[name], "z", wanted["z"]))
                elif name in ("Pk_grid", "Pk_interpolator"):
                    self._require_power(wanted)
                else:
                    self._required.add(name)
            self.check_served_by(self.emulator)

    def _require_power(self, wanted: Mapping[str, Any]) -> None:
        pairs = wanted.get("vars_pairs") or [_TOTAL]
        for pair in [pairs] if isinstance(pairs[0], str) else pairs:
            for nonlinear in np.ravel(wanted.get("nonlinear", True)):
                name = _power_name(pair, nonlinear)
                self._reaches += [(name, "k", wanted["k_max"]), (name, "z", wanted["z"])]
                self._powers[name] = np.union1d(self._powers.get(name, []), wanted["z"])

    def check_served_by(self, emulator: Any) -> None:
        """Raises InputError unless it has all that the likelihoods and derived parameters need."""
        for name in sorted(self._required.union(self.output_params) - {"As", *self._of_point}):
            emulator[RENAMED.get(name, name)]
        for name, along, values in self._reaches:
            axis = {each.name: each for each in emulator[name].observable.axes}[along]
            extend = "" if along == "ell" or self.extend else ", or give the theory 'extend: true'"
            for value in np.ravel(values):
                if not axis.nodes[0] <= value <= axis.nodes[-1]:
                    raise InputError(
                        f"A likelihood needs {name} at {axis.name} = {value:g}, and it is computed "
                        f"from {axis.nodes[0]:g} to {axis.nodes[-1]:g}; use a campaign that goes "
                        f"further{extend}."
                    )

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **values: float) -> bool:
        edge = None
        try:
            point = state["point"] = self._inputs.point(values)
            if not self._inputs.in_hubble_range(point):
                return False
            names = self._required.union(self.output_params if want_derived else ())
            state["scalars"] = {name: self._scalar(name, point) for name in names}
            state["Cl"] = {
                name: self.emulator[name](point, ell=self._ell[2:]) for name in self._spectra
            }
        except OutsideError as error:
            edge = error.edge
            if not self.edges.rejections:
                self.log.info("Rejecting a first point outside the trained region: %s", error)
        except EmuherdError as error:
            raise LoggedError(self.log, "%s", error) from None
        for sentence in self.edges.note(edge):
            self.log.warning(sentence)
        if edge is None and want_derived:
            state["derived"] = {name: state["scalars"][name] for name in self.output_params}
        return edge is None

    def close(self, *args: Any) -> None:
        if self.edges.rejections:
            self.log.info(self.edges.total())
        for sentence in self.edges.cutting().values():
            self.log.warning(sentence)

    def get_param(self, p: str) -> float:
        return self.current_state["scalars"][p]

    def get_Cl(self, ell_factor: bool = False, units: str = "FIRASmuK2") -> dict[str, Array]:
        """The lensed spectra that were asked for, from ell = 0, as Cobaya's `camb` gives them."""
        spectra = {"ell": self._ell.astype(int)}
        factor = _SPECTRUM_UNITS[str(units)]
        if units not in (
            "muK2",
            "K2",
        ):  # Only those are at the point's own temperature, as ours are.
            point = self.emulator.space.fixed | self.current_state["point"]
            factor *= (_FIRAS / point.get("TCMB", _FIRAS)) ** 2
        for name, values in self.current_state["Cl"].items():
            if not ell_factor:
                ell = self._ell[2:]
                values = 2 * np.pi * values / (ell * (ell + 1)) ** (2 if name == "pp" else 1)
            spectra[name] = np.zeros(len(self._ell))
            spectra[name][2:] = values if name == "pp" else factor * values
        return spectra | ({"et": spectra["te"]} if "te" in spectra else {})

    def get_Hubble(self, z: Any, units: str = "km/s/Mpc") -> Array:
        return self._at("Hubble", z) * _HUBBLE_UNITS[units]

    def get_angular_diameter_distance(self, z: Any) -> Array:
        return self._at("angular_diameter_distance", z)

    def get_comoving_radial_distance(self, z: Any) -> Array:
        return self._at("comoving_radial_distance", z)

    def get_fsigma8(self, z: Any) -> Array:
        return self._at("fsigma8", z)

    def get_Pk_grid(
        self, var_pair: Sequence[str] = _TOTAL, nonlinear: bool = True
    ) -> tuple[Array, Array, Array]:
        """k in 1/Mpc, the redshifts that were asked for, and P(z, k) in Mpc^3."""
        with self._refusing():
            if (name := _power_name(var_pair, nonlinear)) not in self._powers:
                raise InputError(f"No likelihood has {name} among its requirements; add it there.")
            return self._power(name, self._powers[name])

    def get_Pk_interpolator(
        self,
        var_pair: Sequence[str] = _TOTAL,
        nonlinear: bool = True,
        extrap_kmin: float | None = None,
        extrap_kmax: float | None = None,
    ) -> PowerSpectrumInterpolator:
        """Over the whole stored grid, however few redshifts were asked for."""
        with self._refusing():
            name = _power_name(var_pair, nonlinear)
            if (key := (name, extrap_kmin, extrap_kmax)) not in self.current_state:
                k, z, power = self._power(name, self.emulator[name].observable.axes[1].values)
                self.current_state[key] = PowerSpectrumInterpolator(
                    z, k, np.log(power), extrap_kmin, extrap_kmax, logP=True
                )
        return self.current_state[key]

    def _power(self, name: str, z: Array) -> tuple[Array, Array, Array]:
        predictor = self.emulator[name]
        return predictor.observable.axes[0].values, z, predictor(self.current_state["point"], z=z).T

    def _at(self, name: str, z: Any) -> Array:
        return np.atleast_1d(self.emulator[_OF_REDSHIFT[name]](self.current_state["point"], z=z))

    def _scalar(self, name: str, point: dict[str, float]) -> float:
        if name in self._of_point:
            return self._of_point[name](self.emulator.space.fixed | point)
        if name == "As" and name not in self.emulator:
            return 1e-10 * math.exp((self.emulator.space.fixed | point)["logA"])
        return float(self.emulator[RENAMED.get(name, name)](point))

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        """Cobaya shows its own kind of error without a traceback."""
        try:
            yield
        except EmuherdError as error:
            raise LoggedError(self.log, "%s", error) from None


def _power_name(pair: Sequence[str], nonlinear: bool) -> str:
    if (field := _FIELDS.get((pair[0], pair[1]))) is None:
        raise InputError(
            f"A likelihood needs the spectrum of {pair[0]} and {pair[1]}, and emulators give only "
            "those of delta_tot and of delta_nonu."
        )
    return f"{'non' * bool(nonlinear)}linear_{field}"
