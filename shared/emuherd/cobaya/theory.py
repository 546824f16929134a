"""The theory that stands in for `camb` in a Cobaya YAML."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from cobaya.log import LoggedError
from cobaya.theories.cosmo import PowerSpectrumInterpolator
from cobaya.theory import Provider, Theory

import emuherd
from emuherd.arrays import Array
from emuherd.cobaya.edges import EdgeCounter
from emuherd.cobaya.inputs import ParameterMapping, claimed_names
from emuherd.cobaya.names import RENAMED, derived_from_point
from emuherd.errors import EmuherdError, InputError, OutsideError
from emuherd.jobs.boltzmann.camb_options import CAMB_DEFAULTS
from emuherd.numerics.points import Points
from emuherd.physics.constants import HUBBLE_DISTANCE

#: Cobaya's names for what varies with z, and emuherd's.
_OF_REDSHIFT = {
    "Hubble": "hubble",
    "angular_diameter_distance": "angular_diameter_distance",
    "comoving_radial_distance": "comoving_distance",
    "fsigma8": "fsigma8",
}
_TOTAL = ("delta_tot", "delta_tot")
_FIELDS = {_TOTAL: "pk", ("delta_nonu", "delta_nonu"): "pk_cb"}
_T_FIRAS = CAMB_DEFAULTS["TCMB"]
_CL_UNITS = {"1": 1e-12 / _T_FIRAS**2, "muK2": 1, "FIRASmuK2": 1, "K2": 1e-12, "FIRASK2": 1e-12}
_HUBBLE_UNITS = {"km/s/Mpc": 1.0, "1/Mpc": 0.01 / HUBBLE_DISTANCE}


class EmulatorTheory(Theory):  # type: ignore[misc]
    """Cobaya theory that stands in for ``camb``, and serves an emulator's predictions.

    It takes the emulator's parameters, also under CAMB's names such as ``As``, ``H0`` and
    ``cosmomc_theta``. A parameter that is left out means what it does to CAMB. As far as the
    emulator has them, it gives the lensed ``Cl``, ``Pk_grid``, ``Pk_interpolator``, ``Hubble``,
    ``angular_diameter_distance``, ``comoving_radial_distance`` and ``fsigma8``, and every
    observable without an axis as a derived parameter.

    A point outside the trained region is rejected and counted. The theory warns if an edge of that
    region cuts the posterior. The attributes below are its options in the YAML.

    Attributes
    ----------
    emulator : str, path or callable
        A ready-made emulator's name, an emulator file or a campaign's folder; or a function that
        returns an emulator.
    extra_args : dict, optional
        CAMB's keywords, left over from the YAML. They must agree with the emulator's training, but
        may ask for less accuracy.
    extend : bool, default False
        Whether to go on past the stored k and z, where the emulator has no error bars.

    Raises
    ------
    cobaya.log.LoggedError
        When the model is built: if a parameter varies that the emulator lacks, if a fixed value
        differs from its training, or if a likelihood needs more than it has.

    Examples
    --------
    >>> from cobaya.model import get_model
    >>> params = {"ombh2": 0.0224, "omch2": 0.12, "theta_MC_100": 1.0409, "tau": [0.03, 0.08],
    ...           "logA": 3.045, "ns": 0.965, "H0": None}
    >>> model = get_model({
    ...     "theory": {"emuherd.cobaya.EmulatorTheory": {"emulator": "planck"}},
    ...     "likelihood": {"one": None},
    ...     "params": params,
    ... }, debug=40)
    >>> model.add_requirements({"Cl": {"tt": 2500}})
    >>> round(model.logposterior({"tau": 0.054}).derived[0])  # H0 in km/s/Mpc
    67
    >>> model.provider.get_Cl(ell_factor=True)["tt"].shape
    (2501,)
    """

    emulator: Any = None
    extra_args: dict[str, Any] | None = None
    extend: bool = False
    speed = 3000
    stop_at_error = True

    def initialize(self) -> None:
        """Load the emulator, and log its known limits."""
        with self._logging_errors():
            if self.emulator is None:
                raise InputError("Name an emulator, as in 'emulator: planck'.")
            source = self.emulator
            self.emulator = source() if callable(source) else emuherd.load(str(source))
            self.emulator = self.emulator.extended() if self.extend else self.emulator
        for limit in self.emulator.limits:
            self.log.info("%s", limit)
        #: It checks each point. Computed results may take the emulator's place, and this stays.
        self.reader = next(iter(self.emulator.values())).reader.with_camb_names()
        self.edges = EdgeCounter()
        self._spectra: set[str] = set()
        self._ell = self._from_d_ell = np.zeros(0)
        self._required: set[str] = set()
        self._axis_needs: list[tuple[str, str, Any]] = []  # Observable, axis and values.
        self._pk_redshifts: dict[str, Array] = {}
        self._point_derived = derived_from_point(self.emulator.space)

    def get_version(self) -> str:
        """Return emuherd's version."""
        return emuherd.__version__

    def get_can_support_params(self) -> list[str]:
        """Return the input parameters that the theory takes."""
        return claimed_names(self.emulator.space, self.reader.stand_ins)

    def get_can_provide_params(self) -> list[str]:
        """Return the derived parameters that the theory can give."""
        scalars = [name for name in self.emulator if not self.emulator[name].observable.axes]
        renamed = [alias for alias, name in RENAMED.items() if name in scalars]
        return [*scalars, *renamed, *self._point_derived]

    def initialize_with_provider(self, provider: Provider) -> None:
        """Check the YAML's parameters and ``extra_args`` against the emulator's training."""
        super().initialize_with_provider(provider)
        constants = provider.model.parameterization.constant_params()
        with self._logging_errors():
            self._inputs = ParameterMapping(
                self.emulator.space,
                self.emulator.provenance.get("camb_settings", {}),
                self.input_params,
                {name: constants[name] for name in self.input_params if name in constants},
                self.extra_args or {},
                self.reader.stand_ins,
            )

    def must_provide(self, **requirements: Any) -> None:
        """Note what a likelihood needs, and check that the emulator has it."""
        super().must_provide(**requirements)
        with self._logging_errors():
            for name, wanted in requirements.items():
                if name == "Cl":
                    for spectrum, lmax in wanted.items():
                        spectrum = spectrum.lower().replace("et", "te")
                        self._axis_needs.append((spectrum, "ell", lmax))
                        self._spectra.add(spectrum)
                        self._ell = np.arange(max(lmax + 1, len(self._ell)), dtype=float)
                    self._from_d_ell = 2 * np.pi / (self._ell[2:] * (self._ell[2:] + 1))
                elif name in _OF_REDSHIFT:
                    self._axis_needs.append((_OF_REDSHIFT[name], "z", wanted["z"]))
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
                self._axis_needs += [(name, "k", wanted["k_max"]), (name, "z", wanted["z"])]
                self._pk_redshifts[name] = np.union1d(self._pk_redshifts.get(name, []), wanted["z"])

    def check_served_by(self, emulator: Any) -> None:
        """Raise ``InputError`` unless this emulator has all that the model asks of the theory."""
        for name in sorted(self._required.union(self.output_params) - self._point_derived.keys()):
            emulator[RENAMED.get(name, name)]  # Its error names the nearest observable.
        for name, axis_name, values in self._axis_needs:
            axis = {axis.name: axis for axis in emulator[name].observable.axes}[axis_name]
            hint = (
                "" if axis_name == "ell" or self.extend else ", or give the theory 'extend: true'"
            )
            for value in np.ravel(values):
                if not axis.nodes[0] <= value <= axis.nodes[-1]:
                    raise InputError(
                        f"A likelihood needs {name} at {axis.name} = {value:g}, and it is computed "
                        f"from {axis.nodes[0]:g} to {axis.nodes[-1]:g}; use a campaign that goes "
                        f"further{hint}."
                    )

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **values: float) -> bool:
        """Predict at one point, and return whether it lies in the trained region."""
        edge = None
        try:
            point = state["point"] = self.reader.point(self._inputs.given(values))
            if not self._inputs.in_hubble_range(point):
                return False
            names = self._required.union(self.output_params if want_derived else ())
            state["scalars"] = {name: self._scalar(name, point) for name in names}
            ell = {"ell": self._ell[2:]}
            state["Cl"] = {name: self.emulator[name].value_at(point, ell) for name in self._spectra}
        except OutsideError as error:
            edge = error.edge
            if not self.edges.rejections:
                self.log.info("Rejecting a first point outside the trained region: %s", error)
        except EmuherdError as error:
            raise LoggedError(self.log, "%s", error) from None
        for sentence in self.edges.count(edge):
            self.log.warning(sentence)
        if edge is None and want_derived:
            state["derived"] = {name: state["scalars"][name] for name in self.output_params}
        return edge is None

    def close(self, *args: Any) -> None:
        """Log how many points were rejected, and warn of any edge that cuts the posterior."""
        if self.edges.rejections:
            self.log.info(self.edges.summary())
        for sentence in self.edges.edge_warnings().values():
            self.log.warning(sentence)

    def get_param(self, p: str) -> float:
        """Return the derived parameter named `p`, at the current point."""
        return self.current_state["scalars"][p]

    def get_Cl(self, ell_factor: bool = False, units: str = "FIRASmuK2") -> dict[str, Array]:
        """Return the lensed spectra that likelihoods asked for, as Cobaya's ``camb`` does.

        Parameters
        ----------
        ell_factor : bool, default False
            Whether to multiply by ell (ell + 1) / 2 pi, or for "pp" by [ell (ell + 1)]^2 / 2 pi.
        units : {"FIRASmuK2", "muK2", "FIRASK2", "K2", "1"}
            The unit of all but "pp", which has none. "FIRAS" means at a temperature of 2.7255 K.

        Returns
        -------
        dict of str to ndarray, shape (lmax + 1,)
            "ell", and each spectrum from ell = 0. Its first two values are 0.
        """
        spectra = {"ell": self._ell.astype(int)}
        factor = _CL_UNITS[str(units)]
        if units not in ("muK2", "K2"):  # Only those are at the point's TCMB, as emulators are.
            factor *= (_T_FIRAS / self.current_state["point"].get("TCMB", _T_FIRAS)) ** 2
        for name, values in self.current_state["Cl"].items():
            if not ell_factor:
                values = values * self._from_d_ell
                values = values * self._from_d_ell / (2 * np.pi) if name == "pp" else values
            spectra[name] = np.zeros(len(self._ell))
            spectra[name][2:] = values if name == "pp" else factor * values
        return spectra | ({"et": spectra["te"]} if "te" in spectra else {})

    def get_Hubble(self, z: Any, units: str = "km/s/Mpc") -> Array:
        """Return the expansion rate at the current point.

        Parameters
        ----------
        z : float or array_like
            Redshifts within the emulator's range.
        units : {"km/s/Mpc", "1/Mpc"}
            The unit of the result.

        Returns
        -------
        ndarray, shape (redshifts,)
            H(z), in that unit.
        """
        return self._at_redshift("Hubble", z) * _HUBBLE_UNITS[units]

    def get_angular_diameter_distance(self, z: Any) -> Array:
        """Return the angular diameter distance at the current point.

        Parameters
        ----------
        z : float or array_like
            Redshifts within the emulator's range.

        Returns
        -------
        ndarray, shape (redshifts,)
            The distances, in Mpc.
        """
        return self._at_redshift("angular_diameter_distance", z)

    def get_comoving_radial_distance(self, z: Any) -> Array:
        """Return the comoving radial distance at the current point.

        Parameters
        ----------
        z : float or array_like
            Redshifts within the emulator's range.

        Returns
        -------
        ndarray, shape (redshifts,)
            The distances, in Mpc.
        """
        return self._at_redshift("comoving_radial_distance", z)

    def get_fsigma8(self, z: Any) -> Array:
        """Return the growth rate times sigma8 at the current point.

        Parameters
        ----------
        z : float or array_like
            Redshifts within the emulator's range.

        Returns
        -------
        ndarray, shape (redshifts,)
            The values of f sigma8.
        """
        return self._at_redshift("fsigma8", z)

    def get_Pk_grid(
        self, var_pair: Sequence[str] = _TOTAL, nonlinear: bool = True
    ) -> tuple[Array, Array, Array]:
        """Return a matter power spectrum on a grid, at the current point.

        Parameters
        ----------
        var_pair : (str, str)
            Twice "delta_tot" for all matter, or twice "delta_nonu" for matter without neutrinos.
        nonlinear : bool, default True
            Whether to give the nonlinear spectrum or the linear one.

        Returns
        -------
        k : ndarray, shape (wavenumbers,)
            The emulator's wavenumbers, in 1/Mpc.
        z : ndarray, shape (redshifts,)
            The redshifts that likelihoods asked for.
        power : ndarray, shape (redshifts, wavenumbers)
            The power, in Mpc^3.

        Raises
        ------
        cobaya.log.LoggedError
            If no likelihood has this spectrum among its requirements.
        """
        with self._logging_errors():
            if (name := _power_name(var_pair, nonlinear)) not in self._pk_redshifts:
                raise InputError(f"No likelihood has {name} among its requirements; add it there.")
            return self._power(name, self._pk_redshifts[name])

    def get_Pk_interpolator(
        self,
        var_pair: Sequence[str] = _TOTAL,
        nonlinear: bool = True,
        extrap_kmin: float | None = None,
        extrap_kmax: float | None = None,
    ) -> PowerSpectrumInterpolator:
        """Return a spline of a matter power spectrum over the emulator's whole grid.

        Parameters
        ----------
        var_pair : (str, str)
            Twice "delta_tot" for all matter, or twice "delta_nonu" for matter without neutrinos.
        nonlinear : bool, default True
            Whether to give the nonlinear spectrum or the linear one.
        extrap_kmin, extrap_kmax : float, optional
            Wavenumbers in 1/Mpc, to which Cobaya extends the spectrum as a power law.

        Returns
        -------
        cobaya.theories.cosmo.PowerSpectrumInterpolator
            Its method ``P(z, k)`` takes k in 1/Mpc, and gives the power in Mpc^3.

        Raises
        ------
        cobaya.log.LoggedError
            If the emulator lacks this spectrum.
        """
        with self._logging_errors():
            name = _power_name(var_pair, nonlinear)
            if (key := (name, extrap_kmin, extrap_kmax)) not in self.current_state:
                k, z, power = self._power(name, self.emulator[name].observable.axes[1].values)
                self.current_state[key] = PowerSpectrumInterpolator(
                    z, k, np.log(power), extrap_kmin, extrap_kmax, logP=True
                )
        return self.current_state[key]

    def _power(self, name: str, z: Array) -> tuple[Array, Array, Array]:
        power = self.emulator[name].value_at(self.current_state["point"], {"z": z})
        return self.emulator[name].observable.axes[0].values, z, power.T

    def _at_redshift(self, name: str, z: Any) -> Array:
        predictor = self.emulator[_OF_REDSHIFT[name]]
        return np.atleast_1d(predictor.value_at(self.current_state["point"], {"z": z}))

    def _scalar(self, name: str, point: Points) -> float:
        if name in self._point_derived:
            return self._point_derived[name](point)
        return float(self.emulator[RENAMED.get(name, name)].value_at(point, {}))

    @contextmanager
    def _logging_errors(self) -> Iterator[None]:
        """Turn emuherd's errors into Cobaya's, which it shows without a traceback."""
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
    return f"nonlinear_{field}" if nonlinear else f"linear_{field}"
