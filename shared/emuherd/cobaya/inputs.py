"""Read a YAML's parameters as an emulator's, and refuse whatever it would have to ignore."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

from emuherd.arrays import Values
from emuherd.baselines.cmb.expansion import expansion
from emuherd.errors import ParameterError
from emuherd.jobs.boltzmann.camb_options import CAMB_DEFAULTS, constraints_on, idle_at_settings
from emuherd.jobs.boltzmann.cmb import FLUID_CONSTRAINTS, CmbJob
from emuherd.jobs.boltzmann.extra_args import KEYWORDS, lenses_nonlinearly, plain_keywords
from emuherd.parameters import ParameterSpace, Point
from emuherd.physics.aliases import aliases_for, takes_matter_parameters
from emuherd.physics.constants import DENSITY_PER_EV

_MATTER_DEFAULTS = {"w0": -1.0, "omega_nu": DENSITY_PER_EV * CAMB_DEFAULTS["mnu"]}
#: Inputs of CAMB that an emulator may derive instead, each with what it derives them from.
_DERIVED_FROM = {"H0": "theta_MC_100", "zrei": "tau", "sigma8": "logA", "YHe": "nucleosynthesis"}
#: For each setting of accuracy, 1 if a higher value is finer and -1 if a lower one is. An emulator
#: that was trained at a finer value serves too.
_FINER = {name: keyword.finer for name, keyword in KEYWORDS.items() if keyword.finer}
_FINER |= dict.fromkeys(
    ("lens_potential_accuracy", "AccuracyBoost", "lAccuracyBoost", "lSampleBoost"), 1
)
_DEFAULTS = CAMB_DEFAULTS | {
    n: keyword.default for n, keyword in KEYWORDS.items() if n not in _FINER
}
#: These only guide CAMB's output, or are checked as part of the lensing.
_IGNORED = ("lens_output_margin", "lens_margin", "NonLinear", "WantTensors")
_LOWEST_ANGLE = CmbJob.constraints["H0_at_least_30"]
_HIGHEST_ANGLE = CmbJob.constraints["H0_at_most_100"]
#: The job's other constraints beyond which CAMB raises an error.
_CAMBS_LIMITS = (
    *(CmbJob.constraints[name] for name in ("dark_energy", "reionised_after_z_50")),
    *constraints_on(("wa",)).values(),
    *FLUID_CONSTRAINTS.values(),
)


def claimed_names(space: ParameterSpace, stand_ins: Collection[str] = ()) -> list[str]:
    """Return the parameters that the theory takes from Cobaya, even if only to refuse them."""
    cambs = (*CmbJob.parameters, *CmbJob.optional, *_DEFAULTS, *aliases_for(space.names))
    return [*space.names, *stand_ins, *cambs]


class ParameterMapping:
    """The mapping from a YAML's parameters to an emulator's.

    Parameters
    ----------
    space, settings
        The emulator's parameter space, and the CAMB keywords that it was trained with.
    names
        The parameters that Cobaya passes to the theory.
    constants
        The values of those among them that the YAML fixes.
    extra_args
        The YAML's keywords for CAMB.
    stand_ins
        Those of the emulator's `ParameterReader`: names that set another parameter.
    idle
        CAMB's inputs that change nothing which the emulator gives.

    Raises
    ------
    ParameterError
        Unless the emulator can honour every input.
    """

    def __init__(
        self,
        space: ParameterSpace,
        settings: Mapping[str, Any],
        names: Collection[str],
        constants: Mapping[str, Any],
        extra_args: Mapping[str, Any],
        stand_ins: Mapping[str, str] | None = None,
        idle: Collection[str] = (),
    ) -> None:
        self._space, self._aliases = space, aliases_for(space.names)
        self._stand_ins, self._of_matter = stand_ins or {}, takes_matter_parameters(space.names)
        self._defaults = _DEFAULTS | (_MATTER_DEFAULTS if self._of_matter else {})
        usual = {name: keyword.default for name, keyword in KEYWORDS.items()}
        usual["max_eta_k"] = 18_000 * settings.get("lens_potential_accuracy", 0)
        usual["max_l"] = settings.get("lmax", 0)
        self._trained = {**usual, **self._defaults, **settings, **space.fixed}
        # Without tensors nt does nothing, so 0 serves. With them it must be stated.
        defaults = self._defaults | {"nt": 0}
        self._constants = {name: value for name, value in defaults.items() if name in space.varied}
        self._sources: list[tuple[str, str, Callable[[float], float]]] = []
        extra_args = plain_keywords(extra_args)
        stated = {**dict.fromkeys(names), **extra_args, **constants}
        self._hubble_range = stated.pop("theta_H0_range", None)
        varying = set(names) - constants.keys()
        self._idle = self._idle_inputs(stated, varying).union(idle) - space.varied.keys()
        stated = {n: v for n, v in stated.items() if self._own_name(n) not in self._idle}
        self._check_unstated(stated)
        self._check_physics(stated)
        if "r" in stated and ("r" in varying or stated["r"]):
            self._check_tensor_tilt(stated.get("nt"), "nt" in varying)
        if stated.get("nt") is None and "nt" not in varying:
            stated.pop("nt", None)
        for name, value in stated.items():
            passed = name in names
            self._add_input(name, value, passed=passed, fixed=name in constants or not passed)
        for name in extra_args.keys() & set(names):
            if name not in constants or constants[name] != extra_args[name]:
                raise ParameterError(f"{name} is in both params and extra_args; keep one.")
        given = {*self._constants, *(target for _, target, _ in self._sources)}
        for name, target in self._stand_ins.items():
            if name in given and target in given:
                raise ParameterError(f"{target} is given, and follows from {name} too; keep one.")
        space.check_names({self._stand_ins.get(name, name) for name in given})
        if not given.union(space.fixed) & {"theta_MC_100", "thetastar_100"}:
            self._hubble_range = None  # CAMB searches for H0 only when it is given an angle.

    def _own_name(self, name: str) -> str:
        return self._aliases.get(name, (name,))[0]

    def _idle_inputs(self, stated: Mapping[str, Any], varying: Collection[str]) -> set[str]:
        """Return the inputs that CAMB itself would ignore, beside the other stated ones."""

        def moves(name: str, rest: float) -> bool:
            return name in varying or stated.get(name, rest) != rest

        dynamic = moves("w", -1) or moves("w0", -1) or moves("wa", 0)
        fluid = dynamic and self._trained.get("dark_energy_model", "fluid") == "fluid"
        idle = idle_at_settings(
            self._trained["halofit_version"], tensors=moves("r", 0), fluid=fluid
        )
        return {*idle, *(() if dynamic else ("dark_energy_model",))}

    def camb_refuses(self, edge: str) -> bool:
        """Return whether CAMB too computes nothing beyond this edge of the emulator's region."""
        low, high = self._hubble_range or (10, 100)
        if edge in (_LOWEST_ANGLE, _HIGHEST_ANGLE):
            return low >= 30 if edge == _LOWEST_ANGLE else high <= 100
        return edge in _CAMBS_LIMITS

    def given(self, values: Mapping[str, float]) -> Point:
        """Return Cobaya's values as the emulator's reader takes them, with each name once."""
        point: Point = {}
        for alias, name, convert in self._sources:
            value = float(convert(values[alias]))
            if not math.isclose(point.setdefault(name, value), value, rel_tol=1e-9):
                raise ParameterError(f"{name} is given under two names, which disagree; keep one.")
        return self._constants | point

    def _add_input(self, name: str, value: Any, *, passed: bool, fixed: bool) -> None:
        """Check one input, and note where its value comes from. Cobaya gives a `passed` one."""
        target, convert = self._aliases.get(name, (name, float))
        stands_in = target in self._stand_ins and not (fixed and value is None)
        if target not in self._space.varied and not stands_in:
            converted = convert(value) if fixed and target != name else value
            self._check_fixed(name, target, converted, fixed)
            return
        if fixed and target in self._space.varied:
            self._check_range(target, convert(value))
        if passed:
            self._sources.append((name, target, convert))
        else:
            self._constants[target] = convert(value)

    def in_hubble_range(self, point: Values) -> bool:
        """Return whether H0 is in `theta_H0_range`. CAMB finds no model outside that."""
        if not self._hubble_range:
            return True
        low, high = self._hubble_range
        return bool(low <= 100 * expansion(point).h <= high)

    def _check_unstated(self, stated: Mapping[str, Any]) -> None:
        """Refuse to leave out a parameter whose default in CAMB differs from the training's."""
        covered = {*map(self._own_name, stated), *self._idle}
        unstated = self._defaults.keys() - covered - self._space.varied.keys()
        # omega_nu is the emulator's name, and implies its three massive neutrinos.
        if "omega_nu" in stated or stated.get("mnu") == 0:
            unstated.discard("num_massive_neutrinos")
        if self._of_matter:  # Its settings repeat its fixed values under CAMB's names.
            unstated -= self._aliases.keys()
        for name in sorted(unstated):
            if (trained := self._trained[name]) != self._defaults[name]:
                where = "to extra_args" if name not in self._space.fixed else "to params"
                raise ParameterError(
                    f"{name} is left out, so CAMB would take {self._defaults[name]}, and the "
                    f"emulator was trained at {trained}; add '{name}: {trained}' {where}."
                )
        if "YHe" in self._space.fixed and "YHe" not in covered:
            raise ParameterError(
                f"YHe is left out, so CAMB would work it out; add 'YHe: {self._trained['YHe']}'."
            )

    def _check_physics(self, stated: Mapping[str, Any]) -> None:
        """Refuse inputs that would mean other physics to CAMB than to the emulator."""
        nonlinear = lenses_nonlinearly(stated)
        lensed = "lmax" not in self._idle and self._trained["DoLensing"]
        trained = lenses_nonlinearly(
            {"NonLinear": self._trained.get("NonLinear", "NonLinear_lens")}
        )
        if lensed and nonlinear != trained:
            here, way_out = ("nonlinear", "0") if nonlinear else ("linear", "1 or more")
            raise ParameterError(
                f"CAMB's lensing would be {here} here, and the emulator's is not; set "
                f"lens_potential_accuracy to {way_out}, or train one at yours."
            )
        evolves = stated.get("wa", 0) != 0 and "w0" not in stated
        unnamed = "dark_energy_model" not in stated
        if evolves and unnamed and self._trained.get("dark_energy_model") == "ppf":
            raise ParameterError(
                "dark_energy_model is left out, so CAMB would take a fluid, whose w can't cross "
                "-1, and the emulator's is PPF; add 'dark_energy_model: ppf' to extra_args."
            )
        by_mass = not stated.keys() & {"omega_nu", "omnuh2_active"} and stated.get("mnu") != 0
        if self._of_matter and by_mass and "TCMB" in self._space.names:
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
        low, high = self._space.varied[name].range
        if not self._space.varied[name].coordinate and not low <= value <= high:
            raise ParameterError(f"{name} = {value:g} is outside its range, {low:g} to {high:g}.")

    def _check_fixed(self, name: str, target: str, value: Any, fixed: bool) -> None:
        """Refuse an input that the emulator doesn't vary, unless it has the training's value."""
        way_out = f"its parameters are {', '.join(self._space.varied)}"
        if name in _IGNORED:
            return
        if name in _DERIVED_FROM and target not in self._space.names:
            if fixed and value is None:
                return
            raise ParameterError(
                f"{name} is {'fixed' if fixed else 'varied'} here, and this emulator works it out "
                f"from {_DERIVED_FROM[name]}; give it no prior or value."
            )
        if self._of_matter and target in ("theta_MC_100", "thetastar_100"):
            raise ParameterError(
                f"This emulator takes H0, and not {name}; give H0, or let another theory derive it "
                "and add 'requires: [H0]' to this one."
            )
        if not fixed:
            raise ParameterError(f"{name} varies, and this emulator can't vary it; {way_out}.")
        if target not in self._trained:
            raise ParameterError(f"This emulator has no setting {name}; remove it ({way_out}).")
        trained = self._trained[target]
        if isinstance(value, int | float) and isinstance(trained, int | float):
            same = math.isclose(value, trained) or _FINER.get(target, 0) * (trained - value) > 0
        else:
            same = value == trained
        if not same:
            raise ParameterError(
                f"{target} is {value} here, and the emulator was trained at {trained}; use that "
                "value, or train one at yours."
            )
