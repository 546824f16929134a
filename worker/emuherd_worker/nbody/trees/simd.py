"""Operations on a vector of particles or of nodes at once, in LLVM's portable vector instructions.

Particles are rows of x, y, z and mass in a flat array. Numba keys a cached kernel to the kernel's
own file, so after a change here, touch those that import it.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from emuherd_worker.nbody.intrinsics import intrinsic
from emuherd_worker.nbody.trees import vectors
from emuherd_worker.nbody.trees.vectors import FLOATS, INDEX, INDICES, LEAF_SIZE


@intrinsic
def extremes(_: Any, flat: Any, start: Any, stop: Any) -> Any:
    """Return the lowest and the highest x, y and z of the rows from `start` up to `stop`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(flat)(context, builder, values[0]).data
        rows = builder.bitcast(data, ir.VectorType(ir.FloatType(), 4).as_pointer())
        first = builder.load(builder.gep(rows, [values[1]]), align=4)
        found = {order: cgutils.alloca_once_value(builder, first) for order in "<>"}
        with cgutils.for_range(builder, values[2], start=values[1]) as loop:
            row = builder.load(builder.gep(rows, [loop.index]), align=4)
            for order, so_far in found.items():
                builder.store(vectors.extreme(builder, order, row, builder.load(so_far)), so_far)
        corners = [
            context.make_tuple(
                builder,
                corner,
                [builder.extract_element(builder.load(so_far), INDEX(axis)) for axis in range(3)],
            )
            for so_far in found.values()
        ]
        return context.make_tuple(builder, signature.return_type, corners)

    corner = types.UniTuple(types.float32, 3)
    return types.UniTuple(corner, 2)(flat, start, stop), emit


@intrinsic
def near_box(_: Any, flat: Any, first: Any, centre: Any, half: Any, squared: Any) -> Any:
    """Return a bit for each of `LEAF_SIZE` rows, set if it is within a distance of a box.

    The rows begin at `first`, and `squared` is the square of that distance.
    """

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data = vectors.row_address(
            builder, context.make_array(flat)(context, builder, values[0]).data, values[1]
        )
        all_rows = ir.VectorType(ir.FloatType(), 4 * LEAF_SIZE)
        rows = builder.load(builder.bitcast(data, all_rows.as_pointer()), align=4)
        positions = [
            builder.shuffle_vector(rows, rows, INDICES(list(range(axis, 4 * LEAF_SIZE, 4))))
            for axis in range(3)
        ]
        distance2 = _distance2(
            builder, positions, *(vectors.splats(builder, v) for v in values[2:4])
        )
        return vectors.bits_where(builder, "<=", distance2, vectors.splat(builder, values[4]))

    return types.uint64(flat, first, centre, half, squared), emit


@intrinsic
def classify_nodes(
    _: Any, bounds: Any, nodes: Any, first: Any, centre: Any, half: Any, criterion: Any
) -> Any:
    """Return three sets of bits for the `LEAF_SIZE` nodes that are listed from `first` on.

    They say whether a node is in range of a box, is too large to act on it as a monopole, and has
    children. `criterion` holds the squares of the range, the opening angle and the largest
    monopole's half-diagonal. Every entry must be a real node.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        table, listed = (
            context.make_array(signature.args[i])(context, builder, values[i]).data for i in (0, 1)
        )
        table = builder.bitcast(table, ir.VectorType(ir.FloatType(), 8).as_pointer())
        listed, rows = builder.gep(listed, [values[2]]), []
        for lane in range(LEAF_SIZE):
            node = builder.zext(builder.load(builder.gep(listed, [INDEX(lane)])), ir.IntType(64))
            rows.append(builder.load(builder.gep(table, [node]), align=4))
        *box, radius2, left_leaves = _columns(builder, rows)
        centre, half, (range2, angle2, largest2) = (vectors.splats(builder, v) for v in values[3:])
        sides = [builder.fadd(*pair) for pair in zip(box[3:], half, strict=True)]
        distance2 = _distance2(builder, box[:3], centre, sides)
        allowed = vectors.extreme(builder, "<", builder.fmul(angle2, distance2), largest2)
        bits = (
            vectors.bits_where(builder, "<", distance2, range2),
            vectors.bits_where(builder, ">", radius2, allowed),
            vectors.bits_where(builder, ">", left_leaves, FLOATS(None)),
        )
        return context.make_tuple(builder, signature.return_type, bits)

    return types.UniTuple(types.uint64, 3)(bounds, nodes, first, centre, half, criterion), emit


@intrinsic
def append_rows(_: Any, rows: Any, count: Any, first: Any, bits: Any) -> Any:
    """Append `first` + i to the `count` rows for each set bit i, and return the new count.

    It writes up to `LEAF_SIZE` elements past their end.
    """

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data = context.make_array(rows)(context, builder, values[0]).data
        set_bits = [[i for i in range(8) if byte >> i & 1] for byte in range(256)]
        table = cgutils.make_bytearray(b"".join(bytes(row).ljust(8, b"\0") for row in set_bits))
        table = cgutils.global_constant(builder.module, builder.module.get_unique_name("at"), table)
        table = builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer())
        total, index8 = values[1], ir.VectorType(INDEX, 8)
        start = builder.insert_element(index8(None), values[2], INDEX(0))
        start = builder.shuffle_vector(start, start, index8(None))
        for offset in range(0, LEAF_SIZE, 8):
            byte = builder.and_(builder.lshr(values[3], INDEX(offset)), INDEX(255))
            new_rows = builder.zext(builder.load(builder.gep(table, [byte]), align=1), index8)
            new_rows = builder.add(builder.add(start, index8([offset] * 8)), new_rows)
            end = builder.bitcast(builder.gep(data, [total]), index8.as_pointer())
            builder.store(new_rows, end, align=4)
            total = builder.add(total, builder.zext(builder.ctpop(byte), total.type))
        return total

    return types.uint64(rows, count, types.uint32, types.uint32), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit. There must be one."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.uint64(bits), emit


def _distance2(builder: Any, positions: Any, centre: Any, half: Any) -> Any:
    """Return the squared distances of points from boxes. Each argument is three vectors."""
    total = zero = FLOATS(None)
    for x, middle, side in zip(positions, centre, half, strict=True):
        outside = builder.fsub(vectors.call(builder, "fabs", builder.fsub(x, middle)), side)
        outside = vectors.extreme(builder, ">", outside, zero)
        total = vectors.fma(builder, outside, outside, total)
    return total


def _columns(builder: Any, rows: list[Any]) -> list[Any]:
    """Transpose 16 rows of 8 floats. Interleaving three times does that to each half of them."""
    both = INDICES(list(range(LEAF_SIZE)))
    columns = [builder.shuffle_vector(rows[i], rows[i + 8], both) for i in range(8)]
    interleavings = [
        INDICES([half + start + i + side for half in (0, 8) for i in range(4) for side in (0, 16)])
        for start in (0, 4)
    ]
    for _ in range(3):
        columns = [
            builder.shuffle_vector(columns[i], columns[i + 4], lanes)
            for i in range(4)
            for lanes in interleavings
        ]
    return columns
