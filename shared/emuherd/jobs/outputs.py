"""Descriptions of the arrays that a job gives."""

from functools import cached_property
from math import inf
from typing import Annotated

from pydantic import Field

from emuherd.jobs.replica_rules import ColumnTolerance, ReplicaRules
from emuherd.observables import Axis, Observable
from emuherd.schema import Name, Record

#: The length of the header of a map's file.
MAP_HEADER_BYTES = 128


class JobSettings(Record):
    """The settings of a job. It is the base of `JobKind`, and the part that outputs refer to."""

    also: tuple[Name, ...] = ()


class TrainingHints(Record):
    """Advice from a job kind on how to emulate one of its outputs.

    Parameters
    ----------
    baseline : str, default "none"
        The cheap model that the output is divided by, unless the campaign names another.
    trusted : (float, float), optional
        The range of the first axis that an emulator may use, in that axis's unit. Values outside
        it are stored, and are used only once a more accurate job corrects them.
    noise : str, optional
        The name of another output that holds this one's sampling errors, as fractions of it. That
        has this one's axes and an extra last one, along which the squares add up to the variance.
        In a job with parameters of its own, they count as shared by all points, and are
        fractions of the monopole where that is the measure.
    parts : sequence of (str, str or None), optional
        Other outputs that add up to this one and are easier to fit. Each comes with the name of a
        parameter that multiplies it, or None.
    spiky_from : float, optional
        For a part: the value on its axis from which the simulator gives it rare spikes, which the
        fit then passes over.

    Examples
    --------
    A spectrum that is the scalars' plus r times the tensors', and is good up to ell = 2500:

    >>> from emuherd.jobs import TrainingHints
    >>> hints = TrainingHints(trusted=(2, 2500), parts=[("scalar", None), ("tensor", "r")])
    >>> hints.baseline, hints.trusted
    ('none', (2.0, 2500.0))
    """

    baseline: str = "none"
    trusted: tuple[float, float] = (-inf, inf)
    noise: str | None = None
    parts: tuple[tuple[str, str | None], ...] = ()
    spiky_from: float | None = None


class Output(Observable):
    """Description of one array in a job's result.

    Parameters
    ----------
    name : str
        A letter, and then letters, digits or underscores.
    description : str
        A phrase for reports and files.
    unit : str
        The unit of the values, or "" for none.
    tolerance : float
        The fraction by which two machines' values may differ. For an output that isn't `positive`,
        it is a fraction of the largest absolute value in the array.
    axes : sequence of Axis, optional
        One for each dimension of the array. With none, the output is a single number.
    positive : bool, default True
        Whether all values are above zero. That is checked, and their logarithm is emulated.
    measure : {"relative", "typical", "absolute", "cosmic", "monopole"}, default "relative"
        What emulation errors are divided by: the value, its rms over all points, 1, the cosmic
        standard deviation of an angular spectrum, or the monopole, which `autos` names twice. Use
        "typical" for other values that change sign.
    autos : (str, str), optional
        For a cross spectrum, the names of the two auto spectra among the job's outputs. Their
        geometric mean sets its size.
    replicas : ReplicaRules, optional
        Where machines may differ by more than `tolerance`.
    training : TrainingHints, optional
        How to emulate it.

    Attributes
    ----------
    shape : tuple of int
        The shape of the array.
    source : JobKind or None
        emuherd sets it in another job's inputs, to the kind that gave the output, with its
        settings.

    Examples
    --------
    >>> from emuherd.jobs import Axis, Output
    >>> k = Axis(name="k", unit="1/Mpc", scale="log", nodes=[0.01, 0.1, 1])
    >>> z = Axis(name="z", unit="", scale="log1p", nodes=[0, 1])
    >>> Output(name="pk", description="Power", unit="Mpc^3", axes=[k, z], tolerance=1e-4).shape
    (3, 2)
    """

    tolerance: float
    autos: tuple[str, ...] = ()
    replicas: ReplicaRules = ReplicaRules()
    training: TrainingHints = TrainingHints()
    source: JobSettings | None = None

    @property
    def trusted_axes(self) -> tuple[Axis, ...]:
        """The axes, with the first cut to the range ``training.trusted``."""
        return (*(axis.within(*self.training.trusted) for axis in self.axes[:1]), *self.axes[1:])


class CountsOutput(Output):
    """An output of cumulative counts: how many objects have at least each size on its first axis.

    The values must be whole numbers that never rise along that axis. Two machines' counts of N
    objects may differ by up to 3 + sqrt(N), so it takes no tolerance.

    Parameters
    ----------
    name, description : str
        As for `Output`.
    axes : sequence of Axis
        The sizes, and then any other axes.

    Examples
    --------
    >>> from emuherd.jobs import Axis, CountsOutput
    >>> radius = Axis(name="radius", unit="Mpc", scale="log", nodes=[5, 10, 20])
    >>> CountsOutput(name="voids", description="Voids above each radius", axes=[radius]).shape
    (3,)
    """

    unit: str = ""
    positive: bool = False
    tolerance: float = 0


class TableOutput(Output):
    """An output with a row for each object that the job found, such as a halo catalogue.

    Its array has the shape (rows, columns), and is not emulated itself: another job analyses it.
    Two machines' tables agree if their totals do, and most rows have a match in the other table.

    Parameters
    ----------
    name, description : str
        As for `Output`.
    columns : sequence of (str, str)
        Each column's name and unit.
    most_rows : int
        The largest number of rows that a result may have.
    tolerance : float
        The fraction by which the number of rows, and each column's sum of absolute values, may
        differ. For N rows, (3 + sqrt(N)) / N is added to it, and more for a column that is 0 in
        nearly all of them.
    column_tolerances : sequence of ColumnTolerance, optional
        For each column, how closely two rows must agree to match. The default is 15% of the
        column's standard deviation, or of the value where that is more.

    Examples
    --------
    >>> from emuherd.jobs import TableOutput
    >>> columns = [("x", "Mpc"), ("radius", "Mpc")]
    >>> TableOutput(name="voids", description="", columns=columns, most_rows=500, tolerance=0).shape
    (500, 2)
    """

    unit: str = ""
    positive: bool = False
    columns: tuple[tuple[str, str], ...]
    most_rows: int
    column_tolerances: tuple[ColumnTolerance, ...] = ()

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The largest shape that the table may have."""
        return self.most_rows, len(self.columns)


class MapOutput(TableOutput):
    """An output of a simulation that is a map of the whole sky, in HEALPix's ring order.

    The kind's function returns its pixels. They travel and are stored apart from the rest of the
    result, as a file of float32, so a map may have any size. Count it in the kind's ``disk``. No
    job can read it: give its statistics as other outputs, and check those against it in
    ``impossible_maps``.

    Parameters
    ----------
    name, description, unit : str
        As for `Output`.
    nside : int
        The resolution, up to 8192.
    tolerance : float, default 0.05
        The rms by which two machines' maps may differ, as a fraction of their standard deviation.

    Examples
    --------
    >>> from emuherd.jobs import MapOutput
    >>> MapOutput(name="y_map", description="Compton's y", nside=1024).pixels
    12582912
    """

    nside: Annotated[int, Field(ge=1, le=8192)]
    tolerance: float = 0.05
    # In a result it is a table with one row: the file's SHA-256, in pieces that float32 can hold.
    columns: tuple[tuple[str, str], ...] = tuple((f"sha256_{n}", "") for n in range(16))
    most_rows: int = 1
    replicas: ReplicaRules = ReplicaRules(implied=True)

    @property
    def pixels(self) -> int:
        """The number of its pixels."""
        return 12 * self.nside**2

    @property
    def file_bytes(self) -> int:
        """The size of its file."""
        return MAP_HEADER_BYTES + 4 * self.pixels


def noise_output(name: str, axes: tuple[Axis, ...], draws: int, tolerance: float) -> Output:
    """Describe the sampling errors of outputs on these axes, for `TrainingHints.noise`."""
    draw = Axis(name="draw", unit="", scale="linear", nodes=tuple(range(1, draws + 1)))
    return Output(
        name=name,
        description="Fractional sampling errors, whose squares add up to the variance",
        unit="",
        axes=(*axes, draw),
        positive=False,
        tolerance=tolerance,
    )
