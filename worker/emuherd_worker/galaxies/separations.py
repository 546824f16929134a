"""The pair counter's inner step, for eight points at once, in LLVM's portable instructions.

Numba keys a cached kernel to the kernel's own file. After a change here, touch `pairs.py`.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from emuherd_worker.nbody.intrinsics import intrinsic
from emuherd_worker.nbody.trees.vectors import splat

LANES = 8

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_MASK = ir.VectorType(ir.IntType(1), LANES)
_LANE_NUMBERS = ir.VectorType(ir.IntType(64), LANES)(list(range(LANES)))
_COMPRESS = ir.FunctionType(_DOUBLES, [_DOUBLES, _MASK, _DOUBLES])


@intrinsic
def append_near(
    _: Any,
    points: Any,
    start: Any,
    stop: Any,
    origin: Any,
    along: Any,
    limit: Any,
    found: Any,
    held: Any,
) -> Any:
    """Append to `found` those of the next points before `stop` that lie near the origin.

    Its rows are dx^2 + dy^2 + along dz^2, which must be under `limit`, and dz^2. Returns how many
    it holds now. Both arrays need LANES columns to spare.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start, stop, origin, along, limit, _, held = values[1:]

        def address(argument: int, row: int, column: Any) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, values[argument])
            columns = cgutils.unpack_tuple(builder, array.shape)[1]
            offset = builder.add(builder.mul(columns, columns.type(row)), column)
            return builder.bitcast(builder.gep(array.data, [offset]), _DOUBLES.as_pointer())

        x, y, z = (
            builder.fsub(builder.load(address(0, axis, start), align=8), splat(builder, at, LANES))
            for axis, at in enumerate(cgutils.unpack_tuple(builder, origin))
        )
        across, height = builder.fadd(builder.fmul(x, x), builder.fmul(y, y)), builder.fmul(z, z)
        square = builder.fadd(across, builder.fmul(height, splat(builder, along, LANES)))
        left = splat(builder, builder.sub(stop, start), LANES)
        near = builder.and_(
            builder.fcmp_ordered("<", square, splat(builder, limit, LANES)),
            builder.icmp_unsigned("<", _LANE_NUMBERS, left),
        )
        compress = cgutils.get_or_insert_function(
            builder.module, _COMPRESS, f"llvm.experimental.vector.compress.v{LANES}f64"
        )
        for row, vector in enumerate((square, height)):
            packed = builder.call(compress, [vector, near, _DOUBLES(ir.Undefined)])
            builder.store(packed, address(6, row, held), align=8)
        added = builder.ctpop(builder.bitcast(near, ir.IntType(LANES)))
        return builder.add(held, builder.zext(added, held.type))

    return types.uint64(points, start, stop, origin, along, limit, found, held), emit
