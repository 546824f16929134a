"""The pull of a list of particles on a whole leaf at once, in LLVM's vector instructions.

Numba keys a cached kernel to the kernel's own file. After a change here, touch `short_range.py`.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from emuherd_worker.nbody.intrinsics import intrinsic
from emuherd_worker.nbody.trees import vectors
from emuherd_worker.nbody.trees.vectors import FLOATS, INDEX, LEAF_SIZE


@intrinsic
def add_pair_forces(
    _: Any, forces: Any, targets: Any, flat: Any, rows: Any, counts: Any, law: Any
) -> Any:
    """Add to `forces` those of the listed `rows` on `targets`, both (3, LEAF_SIZE).

    `counts` holds the number of monopoles, which come first, and of all. A particle's mass is 1.
    Each is mass (1 / r^3 - a - b r^2) times the separation. r^2 is raised to one bound, and beyond
    another there is no force. `law` holds those bounds, a and b.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        forces, targets, flat, rows = (
            context.make_array(signature.args[i])(context, builder, values[i]).data
            for i in range(4)
        )

        def addresses(data: Any) -> list[Any]:
            start = builder.bitcast(data, FLOATS.as_pointer())
            return [builder.gep(start, [INDEX(axis)]) for axis in range(3)]

        low, high, a, b = vectors.splats(builder, values[5])
        positions = [builder.load(address, align=4) for address in addresses(targets)]
        sums = [
            cgutils.alloca_once_value(builder, builder.load(v, align=4)) for v in addresses(forces)
        ]

        def add_pull(index: Any, *, weighted: bool) -> None:
            number = builder.load(builder.gep(rows, [index]))
            row = vectors.row_address(builder, flat, builder.zext(number, ir.IntType(64)))
            *source, mass = (
                vectors.splat(builder, builder.load(builder.gep(row, [INDEX(i)]))) for i in range(4)
            )
            x, y, z = dr = [builder.fsub(*pair) for pair in zip(source, positions, strict=True)]
            squared = vectors.fma(builder, z, z, vectors.fma(builder, y, y, builder.fmul(x, x)))
            in_range = builder.fcmp_ordered("<", squared, high)
            squared = vectors.extreme(builder, ">", squared, low)
            newton = _inverse_cube(context, builder, squared)
            strength = builder.fsub(newton, vectors.fma(builder, b, squared, a), flags=["contract"])
            strength = builder.fmul(mass, strength) if weighted else strength
            strength = builder.select(in_range, strength, FLOATS(None))
            for total, component in zip(sums, dr, strict=True):
                builder.store(vectors.fma(builder, strength, component, builder.load(total)), total)

        monopoles, count = cgutils.unpack_tuple(builder, values[4])
        with cgutils.for_range(builder, monopoles) as loop:
            add_pull(loop.index, weighted=True)
        with cgutils.for_range(builder, count, start=monopoles) as loop:
            add_pull(loop.index, weighted=False)
        for total, address in zip(sums, addresses(forces), strict=True):
            builder.store(builder.load(total), address, align=4)

    return types.void(forces, targets, flat, rows, counts, law), emit


def _inverse_cube(context: Any, builder: Any, squared: Any) -> Any:
    """Return 1 / r^3, to 2 parts in 10,000. Without AVX-512 the estimate is too coarse to use."""
    if "+avx512f" not in context.codegen().magic_tuple()[2]:
        cube = builder.fmul(squared, vectors.call(builder, "sqrt", squared))
        return builder.fdiv(FLOATS([1.0] * LEAF_SIZE), cube)
    lanes = ir.IntType(LEAF_SIZE)
    estimate = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(FLOATS, [FLOATS, FLOATS, lanes]),
        "llvm.x86.avx512.rsqrt14.ps.512",
    )
    inverse = builder.call(estimate, [squared, squared, lanes(-1)])
    return builder.fmul(builder.fmul(inverse, inverse), inverse, flags=["contract"])
