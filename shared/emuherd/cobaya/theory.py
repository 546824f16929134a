"""The theory that stands in for `camb` in a Cobaya YAML."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from cobaya.log import LoggedError
from cobaya.theories.cosmo import PowerSpectrumInterpolator
from cobaya.theory import Provider, Theory

import emuherd
from emuherd.arrays import Array
from emuherd.cobaya.edges import EdgeCounter
from emuherd.cobaya.inputs import ParameterMapping, claimed_names
from emuherd.cobaya.names import RENAMED
from emuherd.cobaya.needs import OF_REDSHIFT, TOTAL, Needs, power_name
from emuherd.cobaya.products import Products, in_convention
from emuherd.errors import AxisError, EmuherdError, InputError, OutsideError
from emuherd.jobs.boltzmann.camb_options import HMCODE_VERSIONS, idle_inputs
from emuherd.jobs.boltzmann.extra_args import plain_keywords
from emuherd.numerics.points import Points
from emuherd.physics.aliases import takes_matter_parameters
from emuherd.physics.constants import HUBBLE_DISTANCE
from emuherd.physics.names import FEEDBACK
from emuherd.prediction.loading import WITH_ONE_NEUTRINO

_HUBBLE_UNITS = {"km/s/Mpc": 1.0, "1/Mpc": 0.01 / HUBBLE_DISTANCE}
(_WITH_FEEDBACK,) = HMCODE_VERSIONS[FEEDBACK]


class EmulatorTheory(Theory):  # type: ignore[misc]
    """Cobaya theory that stands in for ``camb``, and serves an emulator's predictions.

    It takes the emulator's parameters, also under CAMB's names such as ``As``, ``H0`` and
    ``cosmomc_theta``. A parameter that is left out means what it does to CAMB. As far as the
    emulator has the observables behind them, it gives the products of Cobaya's ``camb``, under the
    same names, and every observable without an axis as a derived parameter.

    A point outside the trained region is rejected and counted. The theory warns if an edge of that
    region cuts the posterior. The attributes below are its options in the YAML.

    Attributes
    ----------
    emulator : str, path or callable
        A ready-made emulator's name, an emulator file or a campaign's folder; or a function that
        returns an emulator. "beyond-lcdm" has as many massive neutrinos as the YAML, 1 or 3.
    extra_args : dict, optional
        CAMB's keywords, left over from the YAML. They must agree with the emulator's training, but
        may ask for less accuracy.
    extend : bool, default False
        Whether to go on past the stored k and z, where the emulator has no error bars.
    path, ignore_obsolete, use_renames, renames, external_primordial_pk, use_non_linear_ratio
        Options of ``camb``, which may stay in the YAML. The last three are refused if they would
        change anything.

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
    path: str | None = None
    ignore_obsolete: bool = False
    use_renames: bool = False
    renames: dict[str, str] | None = None
    external_primordial_pk: bool = False
    use_non_linear_ratio: bool = False
    speed = 3000
    stop_at_error = True

    def initialize(self) -> None:
        """Load the emulator."""
        with self._logging_errors():
            self._check_options()
            self._source = self.emulator
            self._load(self._source)
        self.edges, self._needs = EdgeCounter(), Needs()

    def _load(self, source: Any) -> None:
        emulator = source() if callable(source) else emuherd.load(str(source))
        self.serve(emulator.extended() if self.extend else emulator)

    def _check_options(self) -> None:
        if self.emulator is None:
            raise InputError("Name an emulator, as in 'emulator: planck'.")
        for name in ("external_primordial_pk", "use_non_linear_ratio"):
            if getattr(self, name):
                raise InputError(f"No emulator takes a spectrum by {name}; use CAMB for that.")
        if other := min((self.renames or {}).items() - RENAMED.items(), default=None):
            raise InputError(f"'{other[0]}' can't be renamed here; call it {other[1]} in params.")

    def serve(self, emulator: Any, *, same_region: bool = False) -> None:
        """Answer from another emulator with the same parameters, or from computed results."""
        self.emulator, self._products = emulator, Products(emulator)
        if not same_region:
            self._reader = emulator.reader.with_camb_names()

    def get_version(self) -> str:
        """Return emuherd's version."""
        return emuherd.__version__

    def get_can_support_params(self) -> list[str]:
        """Return the input parameters that the theory takes."""
        return claimed_names(self.emulator.space, self._reader.stand_ins)

    def get_can_provide_params(self) -> list[str]:
        """Return the derived parameters that the theory can give."""
        return self._products.derived

    def initialize_with_provider(self, provider: Provider) -> None:
        """Check the YAML's inputs against the emulator's training, and log its known limits."""
        super().initialize_with_provider(provider)
        constants = provider.model.parameterization.constant_params()
        neutrinos = (constants | (self.extra_args or {})).get("num_massive_neutrinos", 1)
        if neutrinos == 1 and (twin := WITH_ONE_NEUTRINO.get(str(self._source))):
            self._load(twin)
            self.log.info("With one massive neutrino this is %s; load that in Python.", twin)
        settings = self.emulator.provenance.get("camb_settings", {})
        idle = idle_inputs(self.emulator)
        if "nonlinear_pk" in self.emulator and "physics" in self.emulator.provenance:
            settings = settings | self._simulated_spectrum(constants)
            idle |= {"halofit_version"}
        for limit in self.emulator.limits:
            self.log.info("%s", limit)
        if "H0" in self.input_params_extra:  # Another theory has used the angle to find it.
            idle |= {"theta_MC_100", "thetastar_100"}
        with self._logging_errors():
            self._inputs = ParameterMapping(
                self.emulator.space,
                settings,
                [*self.input_params, *self.input_params_extra],
                {name: constants[name] for name in self.input_params if name in constants},
                self.extra_args or {},
                self._reader.stand_ins,
                idle,
            )

    def _simulated_spectrum(self, constants: Mapping[str, Any]) -> dict[str, str]:
        """Apply any feedback that the YAML asks for, and return the settings that go with that.

        A spectrum from simulations has no version of Halofit. One that is named only says which of
        HMcode's parameters the YAML means to have an effect.
        """
        stated = {**dict.fromkeys(self.input_params), **constants, **(self.extra_args or {})}
        version = stated.get("halofit_version")
        if version:
            self.log.warning(
                "The nonlinear spectrum is from simulations, and not from %s.", version
            )
        with self._logging_errors():
            if name := min(stated.keys() & HMCODE_VERSIONS.keys() - {FEEDBACK}, default=""):
                raise InputError(f"Simulations have no {name}; give {FEEDBACK} for feedback.")
            if FEEDBACK not in stated and version != _WITH_FEEDBACK:
                return {}
            self.serve(self.emulator.with_feedback())
        return {"halofit_version": _WITH_FEEDBACK}

    def must_provide(self, **requirements: Any) -> None:
        """Note what a likelihood needs, and check that the emulator has it."""
        super().must_provide(**requirements)
        with self._logging_errors():
            for name, wanted in requirements.items():
                self._needs.add(name, wanted)
            self.check_served_by(self.emulator)
        if self._products.approximates_weyl(self._needs):
            self.log.warning(
                "The Weyl spectrum is from Poisson's equation. Unless w is -1, that errs by "
                "several percent below k = 0.001/Mpc; 'emuherd accelerate' gives CAMB's own."
            )

    def check_served_by(self, emulator: Any) -> None:
        """Raise ``InputError`` unless this emulator has all that the model asks of the theory."""
        try:
            Products(emulator).check(self._needs)
        except AxisError as error:
            way_out = "give your YAML, with camb as its theory, to 'emuherd accelerate'"
            if isinstance(emulator, emuherd.Emulator):
                with suppress(InputError):
                    Products(emulator.extended()).check(self._needs)
                    way_out = f"give the theory 'extend: true', or {way_out}"
            raise AxisError(f"{str(error)[:-1]}; {way_out}.") from None

    def point_at(self, values: Mapping[str, float]) -> Points:
        """Return the emulator's point at Cobaya's input parameters, or raise ``OutsideError``."""
        return self._reader.point(self._inputs.given(values))

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **values: float) -> bool:
        """Predict at one point, and return whether it lies in the trained region."""
        edge = None
        try:
            point = state["point"] = self.point_at(values)
            if not self._inputs.in_hubble_range(point):
                return False
            state["scalars"] = {n: self._products.scalar(n, point) for n in self._needs.scalars}
            for product, lmax in self._needs.lmax.items():
                state[product] = self._products.spectra(product, lmax, point)
        except OutsideError as error:
            if self._inputs.camb_refuses(edge := error.edge):
                return False
            if not self.edges.rejections:
                self.log.warning("Rejecting a first point outside the trained region: %s", error)
                for name, target in self._reader.stand_ins.items():
                    if edge.endswith(target) and name in self._inputs.given(values):
                        self.log.warning("%s follows from %s and the rest.", target, name)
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
        """Return all the lensed spectra, as Cobaya's ``camb`` does.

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
        return self._spectra("Cl", ell_factor, units)

    def get_unlensed_Cl(
        self, ell_factor: bool = False, units: str = "FIRASmuK2"
    ) -> dict[str, Array]:
        """Return the unlensed spectra, with any tensors, in the same form as `get_Cl`."""
        return self._spectra("unlensed_Cl", ell_factor, units)

    def get_lensed_scal_Cl(
        self, ell_factor: bool = False, units: str = "FIRASmuK2"
    ) -> dict[str, Array]:
        """Return the lensed spectra without tensors, in the same form as `get_Cl`."""
        return self._spectra("lensed_scal_Cl", ell_factor, units)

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

    def get_angular_diameter_distance_2(self, z_pairs: Any) -> Array:
        """Return the angular diameter distance between two redshifts, at the current point.

        Parameters
        ----------
        z_pairs : array_like, shape (pairs, 2)
            The redshifts of each lens and its source.

        Returns
        -------
        ndarray, shape (pairs,)
            The distances, in Mpc. They are 0 where the source lies before the lens.
        """
        return self._products.distances_between(z_pairs, self.current_state["point"])

    def get_Omega_b(self, z: Any) -> Array:
        """Return the baryons' share of the critical density, at each of the redshifts `z`."""
        return self._density_share("ombh2", z)

    def get_Omega_cdm(self, z: Any) -> Array:
        """Return cold dark matter's share of the critical density, at each of the redshifts `z`."""
        return self._density_share("omch2", z)

    def get_sigma8_z(self, z: Any) -> Array:
        """Return sigma8 at the current point, from the linear spectrum of all matter.

        Parameters
        ----------
        z : float or array_like
            Redshifts within the emulator's range.

        Returns
        -------
        ndarray, shape (redshifts,)
            The rms contrast in spheres of radius 8/h Mpc.
        """
        radius, point = np.array([8 / self.get_param("h")]), self.current_state["point"]
        return self._products.sigma("linear_pk", np.atleast_1d(z), radius, point)[:, 0]

    def get_sigma_R(self, var_pair: Sequence[str] = TOTAL) -> tuple[Array, Array, Array]:
        """Return the rms linear contrast in spheres, at the current point.

        Parameters
        ----------
        var_pair : (str, str)
            Twice "delta_tot" for all matter, or twice "delta_nonu" for matter without neutrinos.

        Returns
        -------
        z, R : ndarray
            The redshifts, and the radii in Mpc, that likelihoods asked for.
        sigma : ndarray, shape (redshifts, radii)
            The contrast.

        Raises
        ------
        cobaya.log.LoggedError
            If no likelihood has it among its requirements.
        """
        with self._logging_errors():
            name = power_name(var_pair, nonlinear=False)
            z, radii = _required(self._needs.radii, name, f"sigma_R of {var_pair[0]}")
            return z, radii, self._products.sigma(name, z, radii, self.current_state["point"])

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
        self, var_pair: Sequence[str] = TOTAL, nonlinear: bool = True
    ) -> tuple[Array, Array, Array]:
        """Return a matter power spectrum on a grid, at the current point.

        Parameters
        ----------
        var_pair : (str, str)
            Twice "delta_tot" for all matter, twice "delta_nonu" for matter without neutrinos,
            twice "Weyl" for k^2 times the Weyl potential, or twice "v_newtonian_cdm". Either of the
            first two may also be paired with either of the others.
        nonlinear : bool, default True
            Whether to give the nonlinear spectrum or the linear one.

        Returns
        -------
        k : ndarray, shape (wavenumbers,)
            The emulator's wavenumbers, in 1/Mpc, and more below them if they begin above 0.0001.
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
            name = power_name(var_pair, nonlinear)
            z = _required(self._needs.redshifts, name, name)
            if name not in self.current_state:
                self.current_state[name] = self._products.power(
                    name, z, self.current_state["point"]
                )
        return self.current_state[name]

    def get_Pk_interpolator(
        self,
        var_pair: Sequence[str] = TOTAL,
        nonlinear: bool = True,
        extrap_kmin: float | None = None,
        extrap_kmax: float | None = None,
    ) -> PowerSpectrumInterpolator:
        """Return a spline of a matter power spectrum over the emulator's whole grid.

        Parameters
        ----------
        var_pair : (str, str)
            Twice "delta_tot" for all matter, twice "delta_nonu" for matter without neutrinos,
            twice "Weyl" for k^2 times the Weyl potential, or twice "v_newtonian_cdm". Either of the
            first two may also be paired with either of the others.
        nonlinear : bool, default True
            Whether to give the nonlinear spectrum or the linear one.
        extrap_kmin, extrap_kmax : float, optional
            Wavenumbers in 1/Mpc, to which Cobaya extends the spectrum as a power law. A spectrum
            of CAMB's is extended from where ``camb`` would end it.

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
            name = power_name(var_pair, nonlinear)
            if (key := (name, extrap_kmin, extrap_kmax)) not in self.current_state:
                k, z, power = self._products.power(name, None, self.current_state["point"])
                end = k.searchsorted(self._cambs_kmax()) + 1 if extrap_kmax else None
                k, power, sign = k[:end], power[:, :end], int(np.sign(power[0, 0]))
                self.current_state[key] = PowerSpectrumInterpolator(
                    z, k, np.log(sign * power), extrap_kmin, extrap_kmax, logP=True, logsign=sign
                )
        return self.current_state[key]

    def _cambs_kmax(self) -> float:
        """Where `camb` would end the matter spectra; infinite where the emulator needn't agree."""
        if self._needs.lmax or takes_matter_parameters(self.emulator.space.names):
            return np.inf  # Lensing takes CAMB further, and simulations are not CAMB's.
        stated = plain_keywords(self.extra_args or {}).get("kmax", 0)
        return max(self._needs.highest("k"), stated) or np.inf

    def _spectra(self, product: str, ell_factor: bool, units: str) -> dict[str, Array]:
        with self._logging_errors():
            spectra = _required(self.current_state, product, product)
            t_cmb = self._products.scalar("TCMB", self.current_state["point"])
            return in_convention(spectra, t_cmb, ell_factor=ell_factor, units=units)

    def _at_redshift(self, name: str, z: Any) -> Array:
        return self._products.at_redshifts(OF_REDSHIFT[name], z, self.current_state["point"])

    def _density_share(self, density: str, z: Any) -> Array:
        return (
            self.get_param(density) * (1 + np.atleast_1d(z)) ** 3 / (self.get_Hubble(z) / 100) ** 2
        )

    @contextmanager
    def _logging_errors(self) -> Iterator[None]:
        """Turn emuherd's errors into Cobaya's, which it shows without a traceback."""
        try:
            yield
        except EmuherdError as error:
            raise LoggedError(self.log, "%s", error) from None


def _required(kept: Mapping[str, Any], key: str, words: str) -> Any:
    if key not in kept:
        raise InputError(f"No likelihood has {words} among its requirements; add it there.")
    return kept[key]
