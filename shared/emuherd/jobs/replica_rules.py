"""How far two honest machines' results for one output may differ, beyond its plain tolerance."""

from emuherd.schema import Record


class Glitches(Record):
    """Short runs of nodes along a curve, at which honest machines' results differ by more."""

    #: The stretch where they lie, [from, to).
    within: tuple[float, float]
    #: Replicas differ by up to this fraction of the larger value, at up to so many nodes.
    size: float
    nodes: int


class ReplicaRules(Record):
    #: A stretch of the first axis, [from, to), where machines differ more; and the tolerance there.
    rough: tuple[float, float, float] | None = None
    #: Replicas agree in spite of these. Only `JobKind.output_at` gives them, for one point.
    glitches: Glitches | None = None
    #: Likewise, larger ones that honest machines are known to have. They part replicas, but the
    #: host that a trusted one contradicts gets no strike.
    rare_glitches: Glitches | None = None
    #: At each node of the first axis, the fractional error by which chaos parts honest replicas.
    chaos: tuple[float, ...] = ()


class ColumnTolerance(Record):
    """How far one thing's value in a table's column may differ between honest replicas."""

    absolute: float
    #: The fraction by which a value may differ, where that is more.
    relative: float = 0
    #: For a coordinate in a periodic box: its side.
    period: float = 0
