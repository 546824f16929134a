"""Read a YAML's parameters as an emulator's, and refuse whatever it would have to ignore."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

from emuherd.acoustic import expansion
from emuherd.errors import ParameterError
from emuherd.parameters import ParameterSpace, Point

#: Other names for a parameter, and how to get from their values to its own.
_ALIASES: dict[str, tuple[str, Callable[[float], float]]] = {
    "As": ("logA", lambda value: math.log(1e10 * value) if value > 0 else -1e9),
    "cosmomc_theta": ("theta_MC_100", lambda value: 100 * value),
    "omegak": ("omk", float),
    "omegabh2": ("ombh2", float),
    "omegach2": ("omch2", float),
}
#: What CAMB takes where a YAML is silent.
_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("omk", "r", "wa", "nrun", "nrunrun", "ntrun", "meffsterile"), 0.0),
    "w": -1.0,
    "mnu": 0.06,
    "Alens": 1.0,
    "cs2": 1.0,
    "standard_neutrino_neff": 3.044,
    "neutrino_hierarchy": "degenerate",
}
#: CAMB's other inputs. Claiming them is the way to say why they can't be used.
_OTHERS = ("nt", "nnu", "TCMB", "deltazrei")
_DERIVED_FROM = {
    **dict.fromkeys(("H0", "thetastar"), "theta_MC_100"),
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
    return [*space.names, *_ALIASES, *_DEFAULTS, *_DERIVED_FROM, *_OTHERS]


class Inputs:
    """Raises ParameterError unless the emulator can honour every input."""

    def __init__(
        self,
        space: ParameterSpace,
        settings: Mapping[str, Any],
        names: Collection[str],
        constants: Mapping[str, Any],
        extra_args: Mapping[str, Any],
    ) -> None:
        self._space = space
        self._trained = {**_DEFAULTS, **settings, **space.fixed}
        self._start = {name: _DEFAULTS[name] for name in space.varied if name in _DEFAULTS}
        self._sources: list[tuple[str, str, Callable[[float], float]]] = []
        given = set(self._start)
        stated = {**dict.fromkeys(names), **extra_args, **constants}
        #: CAMB finds no model outside it, so it is a prior.
        self._hubble_range = stated.pop("theta_H0_range", None)
        self._check_unstated(stated)
        if ("r" in names and "r" not in constants) or stated.get("r"):
            self._check_tensor_tilt(stated.get("nt"), "nt" in names and "nt" not in constants)
        elif "nt" not in names or "nt" in constants:
            stated.pop("nt", None)
        for name, value in stated.items():
            own, convert = _ALIASES.get(name, (name, float))
            fixed = name in constants or name not in names
            if own not in space.varied:
                self._check_fixed(
                    name, own, convert(value) if fixed and own != name else value, fixed
                )
                continue
            given.add(own)
            if fixed:
                self._check_range(own, convert(value))
            if name in names:
                self._sources.append((name, own, convert))
            else:
                self._start[own] = convert(value)
        for name in extra_args.keys() & set(names):
            if name not in constants or constants[name] != extra_args[name]:
                raise ParameterError(f"{name} is in both params and extra_args; keep one.")
        space.check_names(given)

    def point(self, values: Mapping[str, float]) -> Point:
        """The varied parameters, checked against the trained region."""
        found: Point = {}
        for name, own, convert in self._sources:
            value = convert(values[name])
            if not math.isclose(found.setdefault(own, value), value, rel_tol=1e-9):
                raise ParameterError(f"{own} is given under two names, which disagree; keep one.")
        point = self._space.check(self._start | found)
        return {name: point[name] for name in self._space.varied}

    def in_hubble_range(self, point: Point) -> bool:
        if not self._hubble_range or "theta_MC_100" not in self._space.names:
            return True
        low, high = self._hubble_range
        return bool(low <= 100 * expansion(self._space.fixed | point).h <= high)

    def _check_unstated(self, stated: Collection[str]) -> None:
        """What a YAML leaves out has a meaning too, which must be the emulator's."""
        own, fixed = {_ALIASES.get(name, (name,))[0] for name in stated}, self._space.fixed
        for name in sorted((fixed.keys() & _DEFAULTS.keys()) - own):
            if fixed[name] != _DEFAULTS[name]:
                raise ParameterError(
                    f"{name} is left out, so CAMB would take {_DEFAULTS[name]}, and the emulator "
                    f"was trained at {fixed[name]}; add '{name}: {fixed[name]}'."
                )

    def _check_tensor_tilt(self, value: float | None, varies: bool) -> None:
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
