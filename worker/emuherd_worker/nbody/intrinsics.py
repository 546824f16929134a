"""Two operations that Numba lacks, in LLVM's portable instructions.

Numba keys a cached kernel to the kernel's own file. After a change here, touch `cic.py`.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic as _intrinsic

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _intrinsic

_INDEX = ir.IntType(32)
_FLOAT4 = ir.VectorType(ir.FloatType(), 4)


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
    """Return phi[i + 1] - phi[i - 1] along each axis, interpolated to offsets x, y, z in a cell.

    The 32 values that it needs lie in 12 rows of four along z, and each row is one SIMD vector.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(flat)(context, builder, values[0]).data
        corner, plane, row = values[1:4]

        def load4(i: int, j: int) -> Any:
            offset = builder.add(builder.mul(plane, row.type(i)), builder.mul(row, row.type(j)))
            address = builder.gep(data, [builder.add(builder.sub(corner, row.type(1)), offset)])
            return builder.load(builder.bitcast(address, _FLOAT4.as_pointer()), align=4)

        def shuffle(one: Any, other: Any, elements: list[int]) -> Any:
            return builder.shuffle_vector(one, other, ir.VectorType(_INDEX, 4)(elements))

        def lerp(low: Any, high: Any, fraction: Any) -> Any:
            scalar = builder.insert_element(_FLOAT4(ir.Undefined), fraction, _INDEX(0))
            change = builder.fmul(shuffle(scalar, scalar, [0] * 4), builder.fsub(high, low))
            return builder.fadd(low, change)

        def difference(four: list[Any], fraction: Any) -> Any:
            return lerp(builder.fsub(four[2], four[0]), builder.fsub(four[3], four[1]), fraction)

        x, y, z = values[4:]
        along_x = [lerp(load4(i, 0), load4(i, 1), y) for i in range(-1, 3)]
        along_y = [lerp(load4(0, j), load4(1, j), x) for j in range(-1, 3)]
        along_z = lerp(along_x[1], along_x[2], x)
        in_z = builder.fsub(shuffle(along_z, along_z, [2, 3, 2, 3]), along_z)
        in_xy = shuffle(difference(along_x, x), difference(along_y, y), [1, 5, 2, 6])
        all_three = lerp(shuffle(in_xy, in_z, [0, 1, 4, 4]), shuffle(in_xy, in_z, [2, 3, 5, 5]), z)
        elements = [builder.extract_element(all_three, _INDEX(element)) for element in range(3)]
        return context.make_tuple(builder, signature.return_type, elements)

    triple: Any = types.UniTuple
    return triple(types.float32, 3)(flat, corner, plane, row, x, y, z), emit
