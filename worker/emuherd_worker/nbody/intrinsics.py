"""Two operations that Numba has no words for, in LLVM's portable instructions.

Numba keys a cached kernel to the kernel's own file. After a change here, touch `cic.py`.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic as _intrinsic

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _intrinsic

_INDEX = ir.IntType(32)
_FOUR = ir.VectorType(ir.FloatType(), 4)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to fetch an element into the cache. No index can fault."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.gep(data, [values[1]])
        signature = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], signature)
        builder.call(function, [address, _INDEX(0), _INDEX(3), _INDEX(1)])  # Data, to be read.

    return types.void(array, index), emit


@intrinsic
def central_differences(
    _: Any, flat: Any, corner: Any, plane: Any, row: Any, x: Any, y: Any, z: Any
) -> Any:
    """phi[i + 1] - phi[i - 1] along each axis, interpolated to fractions x, y, z of a cell.

    The 32 values lie in 12 runs of four along z, and each run is one vector.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(flat)(context, builder, values[0]).data
        corner, plane, row = values[1:4]

        def run(i: int, j: int) -> Any:
            offset = builder.add(builder.mul(plane, row.type(i)), builder.mul(row, row.type(j)))
            address = builder.gep(data, [builder.add(builder.sub(corner, row.type(1)), offset)])
            return builder.load(builder.bitcast(address, _FOUR.as_pointer()), align=4)

        def pick(one: Any, other: Any, lanes: list[int]) -> Any:
            return builder.shuffle_vector(one, other, ir.VectorType(_INDEX, 4)(lanes))

        def between(low: Any, high: Any, fraction: Any) -> Any:
            alone = builder.insert_element(_FOUR(ir.Undefined), fraction, _INDEX(0))
            change = builder.fmul(pick(alone, alone, [0] * 4), builder.fsub(high, low))
            return builder.fadd(low, change)

        def difference(four: list[Any], fraction: Any) -> Any:
            return between(builder.fsub(four[2], four[0]), builder.fsub(four[3], four[1]), fraction)

        x, y, z = values[4:]
        along_x = [between(run(i, 0), run(i, 1), y) for i in range(-1, 3)]
        along_y = [between(run(0, j), run(1, j), x) for j in range(-1, 3)]
        along_z = between(along_x[1], along_x[2], x)
        in_z = builder.fsub(pick(along_z, along_z, [2, 3, 2, 3]), along_z)
        in_xy = pick(difference(along_x, x), difference(along_y, y), [1, 5, 2, 6])
        all_three = between(pick(in_xy, in_z, [0, 1, 4, 4]), pick(in_xy, in_z, [2, 3, 5, 5]), z)
        lanes = [builder.extract_element(all_three, _INDEX(lane)) for lane in range(3)]
        return context.make_tuple(builder, signature.return_type, lanes)

    triple: Any = types.UniTuple
    return triple(types.float32, 3)(flat, corner, plane, row, x, y, z), emit
