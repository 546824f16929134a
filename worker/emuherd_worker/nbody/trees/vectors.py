"""Emit LLVM's instructions for vectors of floats. `builder` is llvmlite's `IRBuilder`.

Numba keys a cached kernel to the kernel's own file. After a change here, touch those that use it.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

#: Particles in a leaf, and floats in a vector. LLVM splits it among narrower registers if it must.
#: The transposition in `simd.py` and the instruction in `pair_force.py` count on 16.
LEAF_SIZE = 16

INDEX = ir.IntType(32)
FLOATS = ir.VectorType(ir.FloatType(), LEAF_SIZE)
INDICES = ir.VectorType(INDEX, LEAF_SIZE)


def row_address(builder: Any, flat: Any, row: Any) -> Any:
    """Return where a row of four floats begins."""
    return builder.gep(flat, [builder.shl(row, row.type(2))])


def splat(builder: Any, number: Any, lanes: int = LEAF_SIZE) -> Any:
    """Return a vector with this number in every lane."""
    empty = ir.VectorType(number.type, lanes)(ir.Undefined)
    scalar = builder.insert_element(empty, number, INDEX(0))
    return builder.shuffle_vector(scalar, scalar, ir.VectorType(INDEX, lanes)(None))


def splats(builder: Any, numbers: Any) -> list[Any]:
    """Return a vector for each number of a tuple."""
    return [splat(builder, number) for number in cgutils.unpack_tuple(builder, numbers)]


def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a b + c, in one instruction where the processor has it."""
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


def extreme(builder: Any, order: str, one: Any, other: Any) -> Any:
    """Return each lane's lesser value for '<', and its greater for '>'."""
    return builder.select(builder.fcmp_ordered(order, one, other), one, other)


def bits_where(builder: Any, order: str, one: Any, other: Any) -> Any:
    """Return an integer with a bit for each lane, set where the comparison holds."""
    holds = builder.fcmp_ordered(order, one, other)
    return builder.zext(builder.bitcast(holds, ir.IntType(LEAF_SIZE)), ir.IntType(64))


def call(builder: Any, name: str, vector: Any) -> Any:
    """Apply one of LLVM's functions, such as 'sqrt', to each lane."""
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(FLOATS, [FLOATS]), f"llvm.{name}.v{LEAF_SIZE}f32"
    )
    return builder.call(function, [vector])
