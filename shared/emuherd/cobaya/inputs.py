"""Read a YAML's parameters as an emulator's, and refuse whatever it would have to ignore."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

from emuherd.baselines.cmb.expansion import expansion
from emuherd.cobaya import matter
from emuherd.cobaya.names import CMB_ALIASES, MATTER_ALIASES, Aliases
from emuherd.errors import ParameterError
from emuherd.jobs.boltzmann.camb_options import CAMB_DEFAULTS
from emuherd.parameters import ParameterSpace, Point
from emuherd.physics.constants import DENSITY_PER_EV

_MATTER_DEFAULTS = {"w0": -1.0, "omega_nu": DENSITY_PER_EV * CAMB_DEFAULTS["mnu"]}
#: CAMB's other inputs. Claiming them is the way to say why they can't be used.
_OTHERS = ("nt",)
_DERIVED_FROM = {
    "H0": "theta_MC_100",
    "zrei": "tau",
    "sigma8": "logA",
    "YHe": "nucleosynthesis",
}
#: In `extra_args`, an emulator that was trained on more serves too. 0 would turn physics off.
_ACCURACIES = (
    *("lmax", "kmax", "lens_potential_accuracy", "max_l_tensor"),
    *("AccuracyBoost", "lAccuracyBoost", "lSampleBoost"),
)
#: These only guide CAMB's output.
_HARMLESS = ("lens_output_margin", "lens_margin")


def claimed_names(space: ParameterSpace) -> list[str]:
    own = matter.STAND_INS if matter.suits(space) else ()
    return [*space.names, *own, *_aliases(space), *CAMB_DEFAULTS, *_DERIVED_FROM, *_OTHERS]


def _aliases(space: ParameterSpace) -> Aliases:
    known = MATTER_ALIASES if matter.suits(space) else CMB_ALIASES
    return {name: each for name, each in known.items() if name not in space.names}


class Inputs:
    """Raises ParameterError unless the emulator can honour every input."""

    def __init__(
        self,
        space: ParameterSpace,
        settings: Mapping[str, Any],
        names: Collection[str],
        constants: Mapping[str, Any],
        extra_args: Mapping[str, Any],
        emulator: Any = None,
    ) -> None:
        """The emulator turns As into sigma8, for those that take that."""
        self._emulator = emulator
        self._space, self._aliases = space, _aliases(space)
        self._stand_ins = matter.STAND_INS if matter.suits(space) else {}
        self._defaults = CAMB_DEFAULTS | (_MATTER_DEFAULTS if self._stand_ins else {})
        self._trained = {**self._defaults, **settings, **space.fixed}
        #: Without tensors their tilt does nothing, and with them it must be stated.
        self._start = {n: v for n, v in (self._defaults | {"nt": 0}).items() if n in space.varied}
        self._sources: list[tuple[str, str, Callable[[float], float]]] = []
        stated = {**dict.fromkeys(names), **extra_args, **constants}
        #: CAMB finds no model outside it, so it is a prior.
        self._hubble_range = stated.pop("theta_H0_range", None)
        self._check_unstated(stated)
        self._check_physics(stated)
        if ("r" in names and "r" not in constants) or stated.get("r"):
            self._check_tensor_tilt(stated.get("nt"), "nt" in names and "nt" not in constants)
        elif "nt" not in names or "nt" in constants:
            stated.pop("nt", None)
        for name, value in stated.items():
            self._take(
                name, value, passed=name in names, fixed=name in constants or name not in names
            )
        for name in extra_args.keys() & set(names):
            if name not in constants or constants[name] != extra_args[name]:
                raise ParameterError(f"{name} is in both params and extra_args; keep one.")
        given = {*self._start, *(own for _, own, _ in self._sources)}
        for name, own in self._stand_ins.items():
            if name in given and own in given:
                raise ParameterError(f"{own} is given, and follows from {name} too; keep one.")
        space.check_names({self._stand_ins.get(name, name) for name in given})

    def point(self, values: Mapping[str, float]) -> Point:
        """The varied parameters, checked against the trained region."""
        found: Point = {}
        for name, own, convert in self._sources:
            value = convert(values[name])
            if not math.isclose(found.setdefault(own, value), value, rel_tol=1e-9):
                raise ParameterError(f"{own} is given under two names, which disagree; keep one.")
        found = self._start | found
        point = self._space.check(
            matter.in_own_terms(found, self._emulator) if self._stand_ins else found
        )
        return {name: point[name] for name in self._space.varied}

    def _take(self, name: str, value: Any, *, passed: bool, fixed: bool) -> None:
        own, convert = self._aliases.get(name, (name, float))
        if own not in self._space.varied and own not in self._stand_ins:
            self._check_fixed(name, own, convert(value) if fixed and own != name else value, fixed)
            return
        if fixed and own in self._space.varied:
            self._check_range(own, convert(value))
        if passed:
            self._sources.append((name, own, convert))
        else:
            self._start[own] = convert(value)

    def in_hubble_range(self, point: Point) -> bool:
        if not self._hubble_range or not {"theta_MC_100", "thetastar_100"} & set(self._space.names):
            return True
        low, high = self._hubble_range
        return bool(low <= 100 * expansion(self._space.fixed | point).h <= high)

    def _check_unstated(self, stated: Mapping[str, Any]) -> None:
        """What a YAML leaves out has a meaning too, which must be the emulator's."""
        own = {self._aliases.get(name, (name,))[0] for name in stated}
        unstated = self._defaults.keys() - own - self._space.varied.keys()
        # omega_nu is the emulator's own name, and means its own three neutrinos.
        if "omega_nu" in stated or stated.get("mnu") == 0:
            unstated.discard("num_massive_neutrinos")
        if self._stand_ins:  # Its settings repeat its fixed values under CAMB's names.
            unstated -= self._aliases.keys()
        for name in sorted(unstated):
            if (trained := self._trained[name]) != self._defaults[name]:
                where = "to extra_args" if name not in self._space.fixed else "to params"
                raise ParameterError(
                    f"{name} is left out, so CAMB would take {self._defaults[name]}, and the "
                    f"emulator was trained at {trained}; add '{name}: {trained}' {where}."
                )
        if "YHe" in self._space.fixed and "YHe" not in own:
            raise ParameterError(
                f"YHe is left out, so CAMB would work it out; add 'YHe: {self._trained['YHe']}'."
            )

    def _check_physics(self, stated: Mapping[str, Any]) -> None:
        """CAMB's names must mean to the emulator what they would to CAMB."""
        evolves = stated.get("wa", 0) != 0 and "w0" not in stated
        unnamed = "dark_energy_model" not in stated
        if evolves and unnamed and self._trained.get("dark_energy_model") == "ppf":
            raise ParameterError(
                "dark_energy_model is left out, so CAMB would take a fluid, whose w can't cross "
                "-1, and the emulator's is PPF; add 'dark_energy_model: ppf' to extra_args."
            )
        by_mass = not stated.keys() & {"omega_nu", "omnuh2_active"} and stated.get("mnu") != 0
        if self._stand_ins and by_mass and "TCMB" in self._space.names:
            raise ParameterError(
                "With another TCMB, mnu is another density; give omnuh2_active in its place."
            )

    def _check_tensor_tilt(self, value: float | None, varies: bool) -> None:
        if value is None and not varies and "nt" in self._space.varied:
            raise ParameterError("With no value for nt, CAMB would tie it to r; give it one.")
        if value is None and not varies and "nt" in self._trained:
            raise ParameterError(
                "With no value for nt, CAMB would tie the tensors' tilt to r, and the emulator was "
                f"trained at {self._trained['nt']}; add 'nt: {self._trained['nt']}' to params."
            )

    def _check_range(self, name: str, value: float) -> None:
        each = self._space.varied[name]
        if not each.coordinate and not each.range[0] <= value <= each.range[1]:
            raise ParameterError(
                f"{name} = {value:g} is outside its range, {each.range[0]:g} to {each.range[1]:g}."
            )

    def _check_fixed(self, name: str, own: str, value: Any, fixed: bool) -> None:
        way_out = f"its parameters are {', '.join(self._space.varied)}"
        if name in _HARMLESS:
            return
        if name in _DERIVED_FROM and own not in self._space.names:
            if fixed and value is None:
                return
            raise ParameterError(
                f"{name} is {'fixed' if fixed else 'varied'} here, and this emulator works it out "
                f"from {_DERIVED_FROM[name]}; give it no prior or value."
            )
        if not fixed:
            raise ParameterError(f"{name} varies, and this emulator can't vary it; {way_out}.")
        if own not in self._trained:
            raise ParameterError(f"This emulator has no setting {name}; remove it ({way_out}).")
        trained = self._trained[own]
        if isinstance(value, int | float) and isinstance(trained, int | float):
            same = 0 < value <= trained if own in _ACCURACIES else math.isclose(value, trained)
        else:
            same = value == trained
        if not same:
            raise ParameterError(
                f"{own} is {value} here, and the emulator was trained at {trained}; use that "
                "value, or train one at yours."
            )
