"""An emulator: the predictors trained in one campaign, and the record of how they were made."""

import copy
import io
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from emuherd.arrays import Values
from emuherd.errors import InputError, UnknownObservableError, suggest
from emuherd.files import atomic_writer
from emuherd.observables import UNITS
from emuherd.parameters import ParameterSpace, Range
from emuherd.physics.names import FEEDBACK, FEEDBACK_RATIO
from emuherd.prediction import emulator_file, evaluation
from emuherd.prediction.feedback import NOTICE, FeedbackResponse, refuses_feedback
from emuherd.prediction.notebook import emulator_html
from emuherd.prediction.parameter_reader import ParameterReader
from emuherd.prediction.predictor import Predictor
from emuherd.prediction.views.extension import extended
from emuherd.prediction.views.h_units import in_h_units


class Emulator(Mapping[str, Predictor]):
    """A mapping from each observable's name to its `Predictor`. `load` and `fit` give one.

    Parameters
    ----------
    space : ParameterSpace
        The trained region, in which it answers.
    predictors : iterable of Predictor
        One for each observable.
    provenance : mapping of str to JSON values
        The record of how it was made, with its measured errors under ``"validation"``.

    Examples
    --------
    >>> import emuherd
    >>> emulator = emuherd.load("planck")
    >>> emulator["tt"].unit
    'uK^2'
    >>> list(emulator.space.varied)
    ['ombh2', 'omch2', 'theta_MC_100', 'tau', 'logA', 'ns']
    """

    def __init__(
        self, space: ParameterSpace, predictors: Iterable[Predictor], provenance: Mapping[str, Any]
    ) -> None:
        self.space = space
        self.provenance = provenance
        self._predictors = {predictor.observable.name: predictor for predictor in predictors}
        # Plain copies, as a reader and its own predictors would hold each other.
        derived = {
            name: Predictor(own.observable, space, own.parts).value_at
            for name, own in self._predictors.items()
            if name in ("As", "H0") and not own.observable.axes
        }
        # A user's omega_m may be Omega_m, and a user's logA a logarithm to another base.
        from_camb = any("camb_settings" in job for job in provenance.get("jobs", {}).values())
        ratio = self._predictors.get(FEEDBACK_RATIO)
        axes = {axis.name: axis.nodes for axis in ratio.observable.axes} if ratio else {}
        optional = list(axes) == ["k", "z", FEEDBACK] and FEEDBACK not in space.names
        self._ratio = ratio.parts[0] if ratio and optional else None
        temperatures = Range(range=(axes[FEEDBACK][0], axes[FEEDBACK][-1])) if optional else None
        reader = partial(ParameterReader, derived=derived, camb_names=from_camb)
        self.reader = reader(space, temperatures=temperatures)
        # A job's own parameters are only for its observables, and feedback is for none of those.
        self._readers: dict[tuple[str, ...], ParameterReader] = {}
        for own in (predictor.space for predictor in self._predictors.values()):
            heated = ratio is None or own.names == ratio.space.names
            if own.names != space.names or not heated:
                feedback = temperatures if heated else None
                self._readers.setdefault(own.names, reader(own, temperatures=feedback, wider=space))
        self._attach()

    def _attach(self) -> None:
        """Give the predictors what they share."""
        for predictor in self._predictors.values():
            predictor.reader = self._readers.get(predictor.space.names, self.reader)
            if self._ratio:
                predictor.feedback = FeedbackResponse.of(predictor.observable, self._ratio)

    def __getitem__(self, name: str) -> Predictor:
        if name not in self._predictors:
            raise UnknownObservableError(
                f"This emulator has no observable '{name}'; {suggest(name, self)}"
            )
        return self._predictors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._predictors)

    def __len__(self) -> int:
        return len(self._predictors)

    @property
    def limits(self) -> list[str]:
        """Sentences on where it is known to be wrong, and on what `std` leaves out."""
        return list(self.provenance.get("limits", ()))

    @property
    def withdrawn(self) -> bool:
        """Whether its campaign has withdrawn a result that it was trained on."""
        return bool(self.provenance.get("withdrawn"))

    def contains(self, parameters: Values, /) -> Any:
        """Whether points lie in the trained region, and so may be asked for.

        Parameters
        ----------
        parameters : mapping of str to float or array_like
            A value for each varied parameter, under its own name or CAMB's. Arrays of one length
            ``n`` make a batch of points. Any value may be JAX's.

        Returns
        -------
        bool or numpy.ndarray of bool
            For a batch, of shape ``(n,)``. A point with a value that isn't finite is outside.
            For JAX's values it is JAX's array.

        Raises
        ------
        ParameterError
            If a parameter is unknown or missing.

        Examples
        --------
        >>> import emuherd
        >>> cosmo = dict(ombh2=0.02237, omch2=0.12, theta_MC_100=1.04092, tau=0.0544, logA=3.044)
        >>> emuherd.load("planck").contains(cosmo | {"ns": [0.9, 0.96, 0.99]})
        array([False,  True,  True])
        """
        return evaluation.contains(self.reader, parameters)

    def in_h_units(self) -> "Emulator":
        """A view that takes and gives Mpc/h, h/Mpc and solar masses/h, at each point's own h.

        The stored grid moves with h, so its predictors must be given values of ``k`` or ``mass``.
        Parameters stay as they are, so an HOD's masses still have no h.

        Returns
        -------
        Emulator
            Observables that have no length or mass stay as they are.

        Raises
        ------
        ValueError
            If no unit can be converted, or the emulator neither takes nor gives h or H0.

        Examples
        --------
        >>> import emuherd
        >>> emulator = emuherd.load("mira-titan-linear")
        >>> cosmo = dict(omega_m=0.1335, omega_b=0.02258, sigma8=0.8, h=0.71, ns=0.963)
        >>> cosmo |= dict(w0=-1, wa=0, omega_nu=0)
        >>> pk = emulator.in_h_units()["linear_pk"]
        >>> print(f"{pk(cosmo, k=0.1, z=0):.2g} {pk.unit}")
        5.4e+03 (Mpc/h)^3
        """
        units = {"units": "Mpc/h, h/Mpc and solar masses/h"}
        own_jobs = self.provenance.get("units") == UNITS
        return self._with(in_h_units(self.space, self, all_stated=own_jobs), units)

    def extended(self) -> "Emulator":
        """A view whose spectra and distances go on past the stored grid, for integrals' tails.

        It reaches k = 1e-5 to 1000/Mpc and z = 10, by following each observable's baseline from
        the grid's edge. It has no error bars there, and `Predictor.std` refuses those values.

        Returns
        -------
        Emulator
            Observables with other axes, or with no baseline to follow, stay as they are.

        Raises
        ------
        ValueError
            If no observable can be extended, or this is a view in h units.

        Examples
        --------
        >>> import emuherd
        >>> emulator = emuherd.load("mira-titan-linear")
        >>> cosmo = dict(omega_m=0.1335, omega_b=0.02258, sigma8=0.8, h=0.71, ns=0.963)
        >>> cosmo |= dict(w0=-1, wa=0, omega_nu=0)
        >>> emulator.extended()["linear_pk"](cosmo, k=[50, 100], z=4).shape
        (2,)
        """

        return self._with(extended(self.values()), {})

    @property
    def takes_feedback(self) -> bool:
        """Whether ``HMCode_logT_AGN`` may be given, though it isn't one of the parameters."""
        return self.reader.temperatures is not None

    @property
    def _is_heated(self) -> bool:
        """Whether it is the view that `with_feedback` gives."""
        return self._ratio is not None and not self.takes_feedback

    def with_feedback(self) -> "Emulator":
        """A view in which ``HMCode_logT_AGN`` is one more varied parameter.

        It multiplies the nonlinear spectra by HMcode 2020's ratio of the power with feedback to
        that without. Any predictor does so if it is given that name. This view is for tools that
        go by `space`, such as samplers. It has no observable of halos, as those are gravity-only.

        Returns
        -------
        Emulator
            Its `limits` say what it does.

        Raises
        ------
        ValueError
            Unless `takes_feedback` holds.
        """
        if self._is_heated:
            return self
        if not self.takes_feedback:
            raise InputError(f"This emulator has no {FEEDBACK_RATIO} to apply to its spectra.")
        view = copy.copy(self)
        view.reader = self.reader.with_feedback
        view.space = view.reader.space
        kept = [
            copy.copy(each)
            for each in self.values()
            if each.reader.temperatures and not refuses_feedback(each.observable)
        ]
        for predictor in kept:
            predictor.space = view.space
        return view._with(kept, {"limits": [NOTICE, *self.limits]})

    def save(self, path: str | PathLike[str]) -> None:
        """Write an HDF5 file that `load` reads. It holds numbers and text, and no code.

        Parameters
        ----------
        path : str or path-like
            The file to write. One that is there is replaced only once the new one is whole.

        Raises
        ------
        ValueError
            If this is an extension, or a view in h units or with feedback.

        Examples
        --------
        >>> import tempfile
        >>> import emuherd
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     emuherd.load("planck").save(f"{folder}/copy.h5")
        ...     "tt" in emuherd.load(f"{folder}/copy.h5")
        True
        """

        with atomic_writer(Path(path)) as file:
            file.write(self.to_bytes())

    def to_bytes(self) -> bytes:
        """The contents of the file that `save` writes."""
        if self._is_heated or any(type(predictor) is not Predictor for predictor in self.values()):
            raise InputError("Save the emulator itself, and not its extension or another view.")
        contents = emulator_file.Contents(self.space, list(self.values()), self.provenance)
        emulator_file.write(contents, buffer := io.BytesIO())
        return buffer.getvalue()

    def with_provenance(self, **entries: Any) -> "Emulator":
        """A copy with these entries set in its provenance."""
        return self._with(self.values(), entries)

    def _with(self, predictors: Iterable[Predictor], entries: Mapping[str, Any]) -> "Emulator":
        """A copy that shares its work at a point with this one."""
        other = copy.copy(self)
        other.provenance = {**self.provenance, **entries}
        other._predictors = {predictor.observable.name: predictor for predictor in predictors}
        other._attach()
        return other

    def _repr_html_(self) -> str:
        observables = (predictor.observable for predictor in self.values())
        return emulator_html(self.space, observables, self.provenance)

    def __repr__(self) -> str:
        return f"<Emulator of {', '.join(self)} over {', '.join(self.space.varied)}>"
