"""Read a caller's parameters as an emulator's points, under its own names or under CAMB's."""

import logging
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from emuherd.arrays import Array, Values
from emuherd.baselines.derived import derived_quantity, missing_parameters
from emuherd.errors import ParameterError
from emuherd.numerics.formulas import constant, namespace, scalar
from emuherd.numerics.points import Points
from emuherd.parameters import ParameterSpace, Range
from emuherd.physics.aliases import aliases_for, takes_matter_parameters
from emuherd.physics.names import FEEDBACK
from emuherd.prediction.feedback import NOTICE

_log = logging.getLogger(__name__)

#: Predicts at points that have been checked, and at some values of the axes.
Formula = Callable[[Points, Values], Array]
#: Each cuts the error in the acoustic angle ten thousandfold, from three parts in 10^5.
_ANGLE_STEPS = 2


class ParameterReader:
    """Predictors that take the same parameters have one, and so share their work at a point."""

    def __init__(
        self,
        space: ParameterSpace,
        derived: Mapping[str, Formula],
        camb_names: bool = True,
        temperatures: Range | None = None,
        wider: ParameterSpace | None = None,
    ) -> None:
        """`derived` has the formulas of the observables As and H0, if the emulator has them.

        `camb_names` says that its parameters are known to mean what they do in emuherd's CAMB jobs.
        `temperatures` is the range of HMCode_logT_AGN, if that may be given beside them.
        `wider` has all the emulator's parameters, if other observables take more than these.
        """
        self.space: ParameterSpace = space
        self.temperatures, self._wider = temperatures, wider
        self._further = [name for name in (wider or space).names if name not in space.names]
        self._widened: dict[tuple[str, ...], ParameterReader] = {}
        self._derived, self._camb_names = derived, camb_names
        self._names = set(space.names)
        #: Names whose values, with the other parameters, set one of the emulator's.
        self.stand_ins = _stand_ins(space, derived) if camb_names else {}
        self.aliases = {
            name: alias
            for name, alias in aliases_for(space.names).items()
            if camb_names and (alias[0] in self._names or alias[0] in self.stand_ins)
        }
        if "TCMB" in space.names:  # It changes the density that a neutrino mass gives.
            self.aliases.pop("mnu", None)
        # What was last given, and what was made of it.
        self._latest_names: tuple[object, list[str]] = None, []
        self._latest_point: tuple[object, Any] = None, None
        self._latest_batch: tuple[object, list[Points]] = None, []
        #: JAX's compiled formulas, which hold copies of the models. They go when the emulator does.
        self.compiled: dict[Hashable, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        given = self.space, self._derived, self._camb_names, self.temperatures, self._wider
        return ParameterReader, given

    def for_parameters(self, parameters: Any) -> "ParameterReader":
        """Itself, or a reader that also takes the feedback or further parameters among these."""
        known = self._further and hasattr(parameters, "keys")
        if known and (further := tuple(name for name in self._further if name in parameters)):
            return self._also_taking(further).for_parameters(parameters)
        wanted = self.temperatures and hasattr(parameters, "keys") and FEEDBACK in parameters
        return self.with_feedback if wanted else self

    def _also_taking(self, names: tuple[str, ...]) -> "ParameterReader":
        if names not in self._widened:
            space = (self._wider or self.space).only((*self.space.names, *names))
            self._widened[names] = ParameterReader(
                space, self._derived, self._camb_names, self.temperatures
            )
        return self._widened[names]

    @cached_property
    def with_feedback(self) -> "ParameterReader":
        """The reader whose space varies HMCode_logT_AGN too. Its first use says what that does."""
        _log.warning(NOTICE)
        varied = self.space.varied | {FEEDBACK: self.temperatures}
        space = ParameterSpace.model_validate(self.space.model_dump() | {"varied": varied})
        return ParameterReader(space, self._derived, self._camb_names)

    def with_camb_names(self) -> "ParameterReader":
        """Itself, or one that takes CAMB's names, for a caller who vouches for their meaning."""
        return self if self._camb_names else ParameterReader(self.space, self._derived)

    def trained_names(self, names: Collection[str]) -> list[str]:
        """The parameter that each name sets. Raises ParameterError unless each is set once."""
        if (latest := self._latest_names)[0] == (given := list(names)):
            return latest[1]
        trained = [self._trained_name(name) for name in names]
        if len(set(trained)) < len(trained):
            twice = max(trained, key=trained.count)
            rivals = [name for name, own in zip(names, trained, strict=True) if own == twice]
            raise ParameterError(f"{' and '.join(rivals)} both set {twice}; give only one.")
        self.space.check_names(trained)
        self._latest_names = given, trained
        return trained

    def is_fixed(self, name: str) -> bool:
        """Whether this name sets a parameter that has only one value."""
        return self._trained_name(name) in self.space.fixed

    def _trained_name(self, name: str) -> str:
        plain = self.aliases[name][0] if name in self.aliases else name
        return self.stand_ins.get(plain, plain)

    def point(self, given: dict[str, Any]) -> Points:
        """One point from numbers. Raises ParameterError unless it is in the trained region."""
        latest, point = self._latest_point
        if given != latest and given != point:
            point = self.space.checked(self._in_own_terms(given, ()))
            self._latest_point = dict(given), point
        return point

    def kept_batch(self, given: Values, chunks: Iterable[Points]) -> list[Points]:
        """The latest batch's chunks if it had these values, and else the new ones."""
        key = [(name, np.shape(v), np.asarray(v).tobytes()) for name, v in given.items()]
        if (latest := self._latest_batch)[0] != key:
            latest = self._latest_batch = key, list(chunks)
        return latest[1]

    def points(self, given: Values, batch: tuple[int, ...] = ()) -> tuple[Points, Any]:
        """Points from scalars, moved into the box, and whether each was in it."""
        return self.space.clipped(self._in_own_terms(given, batch), batch)

    def _in_own_terms(self, given: Values, batch: tuple[int, ...]) -> Values:
        if self._names.issuperset(given):
            return given
        self.trained_names(given)
        values: dict[str, Any] = dict(self.space.fixed)
        for name, value in given.items():
            own, convert = self.aliases.get(name, (name, None))
            values[own] = convert(value) if convert else value
        if "omch2" in self.stand_ins.keys() & values.keys():
            values["omega_m"] = values.pop("omch2") + values["omega_b"] + values["omega_nu"]
        if "logA" in self.stand_ins.keys() & values.keys():
            values["sigma8"] = self._sigma8(values.pop("logA"), values, batch)
        if "H0" in self.stand_ins.keys() & values.keys():
            values["theta_MC_100"] = self._acoustic_angle(values.pop("H0"), values, batch)
        return values

    def _sigma8(self, log_amplitude: Any, values: Values, batch: tuple[int, ...]) -> Any:
        """In linear theory As goes as sigma8 squared, so one prediction of As is enough."""
        varied = self.space.varied.get("sigma8")
        trial = sum(varied.range) / 2 if varied else self.space.fixed["sigma8"]
        points = self.space.clipped({**values, "sigma8": trial}, batch)[0]
        amplitude = 1e-10 * namespace(log_amplitude).exp(log_amplitude)
        return trial * (amplitude / scalar(self._derived["As"](points, {}))) ** 0.5

    def _acoustic_angle(self, hubble: Any, values: Values, batch: tuple[int, ...]) -> Any:
        """The angle at which the emulator's own H0 has this value."""
        xp, lowest = namespace(hubble, *values.values()), self.space.varied["theta_MC_100"].range[0]
        others = self.space.clipped({**values, "theta_MC_100": lowest}, batch)[0]

        def rough_angle(hubble: Any) -> Any:
            return derived_quantity(
                "theta_MC_100",
                Points(
                    {n: v for n, v in others.items() if n != "theta_MC_100"} | {"H0": hubble},
                    xp,
                    batch,
                ),
            )

        angle = wanted = rough_angle(hubble)
        for _ in range(_ANGLE_STEPS):
            points, in_box = self.space.clipped({**values, "theta_MC_100": angle}, batch)
            emulated = scalar(self._derived["H0"](points, {}))
            angle = points["theta_MC_100"] + wanted - rough_angle(emulated)
        # A negative H0 has the angle of a positive one, and so may a huge one in an open universe.
        return angle * (1 - (in_box & (abs(constant(emulated - hubble)) > 0.01)))


def _stand_ins(space: ParameterSpace, derived: Collection[str]) -> dict[str, str]:
    if takes_matter_parameters(space.names):
        return {"omch2": "omega_m"} | ({"logA": "sigma8"} if "As" in derived else {})
    by_angle = "theta_MC_100" in space.varied and "H0" not in space.names
    solvable = by_angle and "H0" in derived and not missing_parameters("H0", space.names)
    return {"H0": "theta_MC_100"} if solvable else {}
