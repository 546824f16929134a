"""Cobaya's products from an emulator's observables, in Cobaya's conventions."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from emuherd.arrays import Array
from emuherd.cobaya.names import derivations
from emuherd.cobaya.needs import SPECTRUM_SUFFIXES, Needs
from emuherd.errors import AxisError, InputError
from emuherd.interpolation import Interpolator
from emuherd.jobs.boltzmann.camb_options import CAMB_DEFAULTS
from emuherd.jobs.boltzmann.extra_args import NEUTRINO_KEYWORDS
from emuherd.numerics.points import Points
from emuherd.physics.constants import HUBBLE_DISTANCE
from emuherd.prediction.emulator import Emulator

_T_FIRAS = CAMB_DEFAULTS["TCMB"]
_CL_UNITS = {"1": 1e-12 / _T_FIRAS**2, "muK2": 1, "FIRASmuK2": 1, "K2": 1e-12, "FIRASK2": 1e-12}
#: The spellings of each unit that Cobaya's products need, by a part of the observable's name.
_UNITS = {
    **dict.fromkeys(("tt", "te", "ee", "bb"), ("uK^2", "muK^2", "uK2", "muK2", "µK^2", "μK^2")),
    "hubble": ("km/s/Mpc",),
    "distance": ("Mpc",),
    "weyl": ("1/Mpc", "Mpc"),
    "pk": ("Mpc^3", "Mpc3"),
}
#: No universe that anybody samples has TT outside these limits at its first peak, in uK^2.
_FIRST_PEAK, _PEAK_HEIGHTS = 200, (500, 100_000)
#: In 1/Mpc: where Cobaya's `camb` begins. A spectrum that begins between the others goes on down.
_LOWEST_K, _LOW_ENOUGH_K, _BEFORE_PEAK_K = 5e-5, 1e-4, 2e-3
_WEYL_POWERS = {"_pk_matter_weyl": 1, "_pk_weyl": 2}


class Products:
    """What an emulator, or anything with its interface, gives at a point that has been checked."""

    def __init__(self, emulator: Any) -> None:
        self.emulator = emulator
        scalars = [name for name in emulator if not emulator[name].observable.axes]
        self._derivations = derivations(emulator.space.names, scalars)
        #: The derived parameters that it can give.
        self.derived = [*scalars, *self._derivations, *emulator.space.names]

    def check(self, needs: Needs) -> None:
        """Raise InputError unless it has all that is needed, and AxisError if it ends too soon."""
        for name in sorted(needs.scalars.difference(self.derived)):
            self.emulator[name]  # Its error names the nearest observable.
        settings = self.emulator.provenance.get("camb_settings", {})
        if "N_eff" in needs.scalars and (overwritten := NEUTRINO_KEYWORDS.keys() & settings):
            raise InputError(f"With {min(overwritten)}, N_eff isn't nnu; leave N_eff out.")
        for (name, axis_name), values in needs.axes.items():
            observable = self.emulator[self._source(name)[0]].observable
            self._check_units(observable)
            axis = {axis.name: axis for axis in observable.axes}.get(axis_name)
            if axis is None:
                raise InputError(f"{name} has no axis {axis_name}; import it with that axis.")
            for value in (values.min(), values.max()):
                if not axis.nodes[0] <= value <= axis.nodes[-1]:
                    raise AxisError(
                        f"A likelihood needs {name} at {axis.name} = {value:g}, and it is computed "
                        f"from {axis.nodes[0]:g} to {axis.nodes[-1]:g}."
                    )
        space = self.emulator.space
        if "unlensed_Cl" in needs.lmax and ("r" in space.varied or space.fixed.get("r")):
            for name in ("tt", "te", "ee", "bb"):
                self.emulator[f"{name}_tensor"]

    def _check_units(self, observable: Any) -> None:
        """Refuse an imported observable unless it is in the units that emuherd's own have."""
        words = observable.name.split("_")
        units = next((_UNITS[word] for word in _UNITS if word in words), (observable.unit,))
        wrong_k = any(axis.name == "k" and axis.unit != "1/Mpc" for axis in observable.axes)
        if observable.unit not in units or wrong_k:
            name, unit = ("k", "1/Mpc") if observable.unit in units else (observable.name, units[0])
            raise InputError(
                f"The emulator doesn't say that {name} is in {unit}, as Cobaya needs it; convert "
                f"it if need be, and import it again with --unit {name}={unit}."
            )
        if observable.name == "tt" and "camb_settings" not in self.emulator.provenance:
            self._check_factor_of_ell(observable.axes[0].values)

    def _check_factor_of_ell(self, ell: Array) -> None:
        if not isinstance(self.emulator, Emulator) or not ell[0] <= _FIRST_PEAK <= ell[-1]:
            return
        for point in self.emulator.space.sample(1, seed=0):
            height = self.emulator["tt"](point, ell=_FIRST_PEAK)
            if not _PEAK_HEIGHTS[0] < height < _PEAK_HEIGHTS[1]:
                raise InputError(
                    f"The emulator's tt is {height:.2g} at ell = {_FIRST_PEAK}, so it is not ell "
                    "(ell + 1) C / 2 pi in uK^2; convert the spectra, and import them again."
                )

    def scalar(self, name: str, point: Points) -> float:
        """Return a parameter or a derived one."""
        if name in point:
            return float(point[name])
        if name in self._derivations:
            arguments, function = self._derivations[name]
            return function(*(self.scalar(argument, point) for argument in arguments))
        return float(self.emulator[name].value_at(point, {}))

    def spectra(self, product: str, lmax: int, point: Points) -> dict[str, Array]:
        """Return all of a set's CMB spectra that reach `lmax`, from ell = 0, times ell's factor."""
        suffix, found = SPECTRUM_SUFFIXES[product], {}
        for name in ("tt", "ee", "bb", "te"):
            if self._reaches(name + suffix, lmax):
                found[name] = self._spectrum(name + suffix, lmax, point)
        if product == "unlensed_Cl":
            found.setdefault("bb", np.zeros(lmax + 1))
            for name, values in found.items() if point.get("r") else ():
                end = min(lmax, int(self.emulator[f"{name}_tensor"].observable.axes[0].nodes[-1]))
                values[: end + 1] += point["r"] * self._spectrum(f"{name}_tensor", end, point)
        elif self._reaches("pp", lmax):
            found["pp"] = self._spectrum("pp", lmax, point)
        return found

    def _reaches(self, name: str, lmax: int) -> bool:
        return name in self.emulator and self.emulator[name].observable.axes[0].nodes[-1] >= lmax

    def _spectrum(self, name: str, lmax: int, point: Points) -> Array:
        values = np.zeros(lmax + 1)
        values[2:] = self.emulator[name].value_at(point, {"ell": _multipoles(lmax)[0][2:]})
        return values

    def at_redshifts(self, name: str, z: Any, point: Points) -> Array:
        """Return an observable of z alone."""
        return np.atleast_1d(self.emulator[name].value_at(point, {"z": z}))

    def distances_between(self, z_pairs: Any, point: Points) -> Array:
        """Return the angular diameter distance from the first of each pair to the second."""
        z = np.atleast_2d(np.asarray(z_pairs, dtype=float))
        radial = np.diff(self.at_redshifts("comoving_distance", z, point))[:, 0].clip(0)
        root = np.emath.sqrt(-self.scalar("omk", point)) * self.scalar("H0", point) / 100
        transverse = radial * np.sinc(root * radial / HUBBLE_DISTANCE / np.pi).real
        return transverse / (1 + z[:, 1])

    def power(self, name: str, z: Array | None, point: Points) -> tuple[Array, Array, Array]:
        """Return k, z and a spectrum by z and k. Without `z`, it is on the emulator's own."""
        source, weyl_power = self._source(name)
        predictor = self.emulator[source]
        k, nodes = (axis.values for axis in predictor.observable.axes)
        z = nodes if z is None else z
        power = predictor.value_at(point, {"z": z})
        if k[0] > _LOW_ENOUGH_K and self._goes_on_down(source):
            k, power = _to_lowest_k(k, power, point["ns"])
        if weyl_power:  # Poisson's equation.
            density = self.scalar("omegam", point) * self.scalar("h", point) ** 2
            power = power * (1.5 * density * (1 + z) / HUBBLE_DISTANCE**2) ** weyl_power
        return k, z, -power.T if name.endswith(("matter_weyl", "cb_weyl")) else power.T

    def sigma(self, name: str, z: Array, radii: Array, point: Points) -> Array:
        """Return the rms linear contrast in spheres, by redshift and radius."""
        k, _, power = self.power(name, z, point)
        fine, interpolation = _finer_wavenumbers(k.tobytes())
        x = np.outer(fine, radii)
        window = np.where(x > 0.01, 3 * (np.sin(x) - x * np.cos(x)) / x**3, 1)
        weights = fine**3 * np.log(fine[1] / fine[0]) / (2 * np.pi**2)
        return np.sqrt(np.exp(np.log(power) @ interpolation) * weights @ window**2)

    def approximates_weyl(self, needs: Needs) -> bool:
        """Whether Poisson's equation is used where dark energy may cluster near the horizon."""
        space = self.emulator.space
        constant = not {"w", "w0", "wa"} & space.varied.keys() and space.fixed.get("w", -1) == -1
        return not constant and any(self._source(name)[1] for name, _ in needs.axes)

    def _source(self, name: str) -> tuple[str, int]:
        """The observable behind a spectrum, and how often Poisson's equation takes it there."""
        space = self.emulator.space
        flat = "omk" not in space.varied and not space.fixed.get("omk")
        for ending, power in _WEYL_POWERS.items():
            if name.endswith(ending) and name not in self.emulator and flat:
                return name.replace(ending, "_pk"), power
        return name, 0

    def _goes_on_down(self, name: str) -> bool:
        """Whether a spectrum of matter begins so far before its peak that it can be continued."""
        begins = self.emulator[name].observable.axes[0].nodes[0]
        return "weyl" not in name and "ns" in self.emulator.space.names and begins <= _BEFORE_PEAK_K


def _to_lowest_k(k: Array, power: Array, ns: float) -> tuple[Array, Array]:
    """Continue a spectrum as k^ns, times a transfer function that tends to 1 as k^2 tends to 0."""
    ratio, step = np.geomspace(_LOWEST_K / k[0], 1, 16)[:-1, None], k[2] / k[0]
    bend = (np.log(power[2] / power[0]) - ns * np.log(step)) / (step**2 - 1)
    below = power[0] * ratio**ns * np.exp(bend * (ratio**2 - 1))
    return np.append(k[0] * ratio, k), np.vstack([below, power])


def in_convention(
    spectra: Mapping[str, Array], t_cmb: float, *, ell_factor: bool, units: str
) -> dict[str, Array]:
    """Return copies of the spectra from `Products.spectra`, as `get_Cl` is asked for them."""
    if str(units) not in _CL_UNITS:
        raise InputError(f"The unit '{units}' is not known; use one of {', '.join(_CL_UNITS)}.")
    factor = _CL_UNITS[str(units)]
    if units not in ("muK2", "K2"):  # Only those are at the point's TCMB, as emulators are.
        factor *= (_T_FIRAS / t_cmb) ** 2
    ell, from_d_ell = _multipoles(len(next(iter(spectra.values()))) - 1)
    of_spectra, of_potential = (
        (factor, 1) if ell_factor else (factor * from_d_ell, from_d_ell**2 / (2 * np.pi))
    )
    found = {
        n: values * (of_potential if n == "pp" else of_spectra) for n, values in spectra.items()
    }
    return {"ell": ell.astype(int), **found, **({"et": found["te"]} if "te" in found else {})}


@lru_cache(8)
def _multipoles(lmax: int) -> tuple[Array, Array]:
    """The multipoles from 0, and 2 pi / ell (ell + 1) at each."""
    ell = np.arange(lmax + 1.0)
    return ell, 2 * np.pi / np.maximum(ell * (ell + 1), 1)


@lru_cache(4)
def _finer_wavenumbers(nodes: bytes) -> tuple[Array, Array]:
    """Wavenumbers in steps of 1%, and the matrix that interpolates to them from the nodes."""
    log_k = np.log(np.frombuffer(nodes))
    fine = np.arange(log_k[0], log_k[-1], 0.01)
    return np.exp(fine), Interpolator(log_k).matrix(fine).T
