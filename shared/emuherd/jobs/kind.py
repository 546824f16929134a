"""The interface of a job kind, and how installed kinds are found."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from importlib.metadata import distribution, entry_points
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, JsonValue, model_validator

from emuherd.arrays import Arrays, Values
from emuherd.errors import InputError, suggest
from emuherd.jobs.outputs import JobSettings, Output

MAX_REALISATIONS = 64
_KINDS_GROUP = "emuherd.job_kinds"


class JobKind(JobSettings):
    """Base class of a job kind, which is a calculation that a campaign runs at each point.

    A subclass sets `revision` and `parameters`, and writes `outputs`, `cost` and `memory`. Its
    pydantic fields are the settings that a campaign gives under ``[jobs.NAME]``, and an instance
    is the kind with those settings. A volunteer need not trust the coordinator that sends them, so
    each must be a bounded number or a closed choice: never a path, a command or a name to import.

    Attributes
    ----------
    revision : int
        Raise it whenever the kind's numbers change by more than honest replicas differ. A new
        setting needs no new revision if its default gives the same numbers as before.
    parameters : tuple of str
        The names under ``[parameters]`` that the kind needs.
    optional : mapping of str to str or None
        Parameters that it also takes if the campaign has them. Each maps to the name in
        `parameters` that it replaces, or to None.
    meanings : mapping of str to str
        A few words on each parameter whose name could mislead, for labels.
    constraints : mapping of str to str
        Named linear inequalities in the parameters. A point that breaks one is never computed.
    reads : tuple of str
        Outputs that it takes from the jobs in its ``needs``, at the same point. Exactly one of
        those jobs must give each.
    gathers : tuple of str
        Outputs that it takes from every job in its ``needs`` that gives them. Such an input is
        called ``"NAME/N"``, where N is that job's index in ``needs``.
    packages : tuple of str
        Distributions whose version can change its numbers. A campaign pins them.
    also : tuple of str
        The `optional` parameters that the campaign has. emuherd fills in this setting, so that a
        worker whose kind lacks one of them refuses the job and never ignores the value.

    Notes
    -----
    The package names the class in the entry-point group ``emuherd.job_kinds``, and a function
    under the same name in ``emuherd.job_functions``. The coordinator loads only the class, so keep
    a heavy simulator's imports in the function's module.

    The function is called as ``run(job, point, inputs)``. ``job`` is the instance, ``point`` maps
    each name in `takes` to its value, and ``inputs`` maps each input's name to an
    ``emuherd_worker.jobs.Input``, whose array is ``inputs[name].values``. It returns each output's
    array by name. It must give the same numbers on every machine, so draw any random numbers from
    a seed that follows from the point.

    A campaign may give some of the parameters to the job alone. A task then calls the function once
    for each draw of those, with the same ``Input`` objects. They hash by identity, so
    ``functools.lru_cache`` can keep what the calls share.

    Examples
    --------
    >>> from typing import Annotated
    >>> import numpy as np
    >>> from pydantic import Field
    >>> from emuherd.jobs import Axis, JobKind, Output
    >>> class Hubble(JobKind):
    ...     revision = 1
    ...     parameters = ("H0", "omegam")
    ...     constraints = {"matter": "omegam > 0"}
    ...     zmax: Annotated[float, Field(gt=0, le=10)] = 2.0
    ...
    ...     def outputs(self, inputs):
    ...         z = Axis(name="z", unit="", scale="log1p", nodes=np.linspace(0, self.zmax, 4))
    ...         return [Output(name="H", description="H(z)", unit="km/s/Mpc", axes=[z],
    ...                        tolerance=1e-9)]
    ...
    ...     def cost(self):
    ...         return 0.001
    ...
    ...     def memory(self):
    ...         return 200
    >>> def run(job, point, inputs):
    ...     z = job.outputs({})[0].axes[0].values
    ...     return {"H": point["H0"] * np.sqrt(1 + point["omegam"] * ((1 + z) ** 3 - 1))}
    >>> run(Hubble(zmax=3), {"H0": 70, "omegam": 0.3}, {})["H"].round().tolist()
    [70.0, 123.0, 208.0, 312.0]
    """

    revision: ClassVar[int]
    parameters: ClassVar[tuple[str, ...]]
    optional: ClassVar[Mapping[str, str | None]] = {}
    meanings: ClassVar[Mapping[str, str]] = {}
    constraints: ClassVar[Mapping[str, str]] = {}
    reads: ClassVar[tuple[str, ...]] = ()
    gathers: ClassVar[tuple[str, ...]] = ()
    packages: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="after")
    def _check_optional_parameters(self) -> Self:
        if unknown := set(self.also) - self.optional.keys():
            raise ValueError(f"this version can't vary {min(unknown)}; upgrade emuherd")
        for replaced in filter(None, self.optional.values()):
            if len(rivals := [name for name in self.also if self.optional[name] == replaced]) > 1:
                raise ValueError(f"{' and '.join(rivals)} set the same thing; keep one")
        return self

    @property
    def takes(self) -> tuple[str, ...]:
        """Names of the parameters that the kind's function is given, optional ones included."""
        replaced = {self.optional[name] for name in self.also}
        return (*(name for name in self.parameters if name not in replaced), *self.also)

    @abstractmethod
    def outputs(self, inputs: Mapping[str, Output]) -> list[Output]:
        """Describe the arrays that the job gives, which have the same axes at every point.

        Parameters
        ----------
        inputs : mapping of str to Output
            The description of each input that `reads` and `gathers` ask for.

        Returns
        -------
        list of Output
            One for each array that the kind's function returns.

        Raises
        ------
        InputError
            Raise it if the settings don't suit the inputs. The campaign file is then refused with
            its message.
        """

    @abstractmethod
    def cost(self) -> float:
        """Estimate the time of one task. Leases, time limits and credit follow from it.

        Returns
        -------
        float
            Seconds on one core of a recent desktop.
        """

    def draw_cost(self) -> float:
        """Estimate the time of each further call in a task, if the job has parameters of its own.

        Returns
        -------
        float
            Seconds. The default is `cost`. Give less if the function keeps work between calls.
        """
        return self.cost()

    @abstractmethod
    def memory(self) -> int:
        """Estimate the peak memory of the job's process. A host with less is given no task.

        Returns
        -------
        int
            Megabytes, with Python and its libraries.
        """

    def disk(self) -> int:
        """Estimate the most that a task keeps on disk while it runs.

        Returns
        -------
        int
            Megabytes. The default is 0.
        """
        return 0

    def output_at(self, output: Output, point: Values) -> Output:
        """Adapt an output's tolerances to one point, for comparing replicas there.

        Override it if machines differ more in some part of the parameter space.

        Parameters
        ----------
        output : Output
            One of the job's outputs.
        point : mapping of str to float
            The parameters' values.

        Returns
        -------
        Output
            A copy with another ``tolerance`` or ``replicas``. The default is `output` itself.
        """
        return output

    def impossibilities(
        self, arrays: Arrays, outputs: Mapping[str, Output], point: Values
    ) -> Iterator[str]:
        """Name anything in a result that no honest run gives. Such a result is refused.

        Parameters
        ----------
        arrays : mapping of str to ndarray
            The result. Each array has its output's shape and is finite, and it is positive if its
            output says so.
        outputs : mapping of str to Output
            The job's outputs by name.
        point : mapping of str to float
            The parameters' values.

        Yields
        ------
        str
            A clause such as "its mass is negative". The default yields none.
        """
        return iter(())

    def remark(self, inputs: Mapping[str, Output]) -> str | None:
        """Tell the owner what follows from the settings, while they can still be changed.

        Parameters
        ----------
        inputs : mapping of str to Output
            As for `outputs`.

        Returns
        -------
        str or None
            A clause such as "its spectra end at k = 0.25 /Mpc". The default is None.
        """
        return None

    def requirements(self) -> Mapping[str, str]:
        """Give the constraints that hold at these settings.

        Returns
        -------
        mapping of str to str
            Named linear inequalities. The default is `constraints`.
        """
        return self.constraints

    def provenance(self, fixed: Mapping[str, float]) -> dict[str, JsonValue]:
        """Give entries for the provenance of each emulator that is trained on this job.

        Parameters
        ----------
        fixed : mapping of str to float
            The values of the campaign's fixed parameters.

        Returns
        -------
        dict
            Values that JSON can hold, by name. The default is empty.
        """
        return {}


class SimulationKind(JobKind):
    """Base class of a long job with several realisations, which can use threads and checkpoints.

    Each realisation at each point is a task of its own. A simulation's outputs are not emulated
    directly. Another job `reads` them, and gets the arrays of all realisations, stacked along an
    extra first axis. The rows of a `TableOutput` are joined instead.

    Parameters
    ----------
    realisations : int, default 8
        How many runs each point has, from 1 to 64. It is a setting of every such kind.

    Notes
    -----
    The kind's function is called as ``run(job, point, inputs, context)``. ``context`` is an
    ``emuherd_worker.jobs.SimulationContext``, which has the realisation's index, the number of
    threads, a checkpoint and a function to report progress.

    Examples
    --------
    >>> import numpy as np
    >>> from emuherd.jobs import Output, SimulationKind
    >>> class Walk(SimulationKind):
    ...     revision = 1
    ...     parameters = ("step",)
    ...
    ...     def outputs(self, inputs):
    ...         return [Output(name="distance", description="", unit="m", tolerance=1e-9)]
    ...
    ...     def cost(self):
    ...         return 0.01
    ...
    ...     def memory(self):
    ...         return 200
    >>> def run(job, point, inputs, context):
    ...     seed = [context.realisation, *point["step"].hex().encode()]
    ...     steps = np.random.default_rng(seed).normal(0, point["step"], 1000)
    ...     return {"distance": abs(steps.sum())}
    >>> Walk(realisations=4).realisations
    4
    """

    realisations: Annotated[int, Field(strict=True, ge=1, le=MAX_REALISATIONS)] = 8

    def device_memory(self) -> int | None:
        """Return the most GPU memory that one run needs, if the kind's function can use a GPU.

        Returns
        -------
        int or None
            Megabytes, with CUDA's own. By default None, and ``context.device`` is always "cpu".
        """
        return None

    def impossible_maps(self, maps: Arrays, arrays: Arrays) -> Iterator[str]:
        """Name anything in a result's maps that no honest run gives. Such a result is refused.

        Parameters
        ----------
        maps : mapping of str to ndarray
            The finite pixels of each `MapOutput`.
        arrays : mapping of str to ndarray
            The rest of the result, which has passed `impossibilities`.

        Yields
        ------
        str
            A clause such as "its spectrum is not that of its map". The default yields none.
        """
        return iter(())


def installed_kinds() -> list[str]:
    """Return the names of all installed job kinds."""
    return sorted(entry_points(group=_KINDS_GROUP).names)


@cache
def builtin_kinds() -> list[str]:
    """Return the names of the kinds that come with emuherd. Volunteers run others by choice."""
    return sorted(distribution("emuherd").entry_points.select(group=_KINDS_GROUP).names)


@cache
def find_kind(name: str) -> type[JobKind]:
    """Load the class of an installed job kind."""
    return _load_entry_point(_KINDS_GROUP, name)


@cache
def find_function(kind: str) -> Callable[..., Arrays]:
    """Load the function that computes a job kind. `JobKind` describes its arguments."""
    return _load_entry_point("emuherd.job_functions", kind)


def _load_entry_point(group: str, name: str) -> Any:
    # No other package can take the place of one of emuherd's own kinds.
    entries = distribution("emuherd").entry_points if name in builtin_kinds() else entry_points()
    matches = {entry.value: entry for entry in entries.select(group=group, name=name)}
    if not matches:
        raise InputError(f"No job kind '{name}' is installed; {suggest(name, installed_kinds())}")
    if len(matches) > 1:
        raise InputError(f"Two packages give the job kind '{name}'; uninstall one.")
    return matches.popitem()[1].load()
