"""Operations on a whole leaf of particles at once, in LLVM's portable vector instructions.

Particles are rows of x, y, z and mass in a flat array. Numba keys a cached kernel to the kernel's
own file, so after a change here, touch those that import it.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from emuherd_worker.nbody.intrinsics import intrinsic

#: Particles in a leaf, and floats in a vector. LLVM splits it among narrower registers if it must.
LEAF_SIZE = 16

_INDEX = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LEAF_SIZE)
_INDICES = ir.VectorType(_INDEX, LEAF_SIZE)


@intrinsic
def near_box(_: Any, flat: Any, first: Any, centre: Any, half: Any, squared: Any) -> Any:
    """Return a bit for each of `LEAF_SIZE` rows, set if it is within a distance of a box.

    The rows begin at `first`, and `squared` is the square of that distance.
    """

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data = _row(builder, context.make_array(flat)(context, builder, values[0]).data, values[1])
        all_rows = ir.VectorType(ir.FloatType(), 4 * LEAF_SIZE)
        rows = builder.load(builder.bitcast(data, all_rows.as_pointer()), align=4)
        total = zero = _FLOATS(None)
        for axis in range(3):
            x = builder.shuffle_vector(rows, rows, _INDICES(list(range(axis, 4 * LEAF_SIZE, 4))))
            middle, side = (_splat(builder, builder.extract_value(v, axis)) for v in values[2:4])
            outside = builder.fsub(_call(builder, "fabs", builder.fsub(x, middle)), side)
            outside = _select(builder, ">", outside, zero)
            total = _fma(builder, outside, outside, total)
        inside = builder.fcmp_ordered("<=", total, _splat(builder, values[4]))
        return builder.zext(builder.bitcast(inside, ir.IntType(LEAF_SIZE)), ir.IntType(64))

    return types.uint64(flat, first, centre, half, squared), emit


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
        total, index8 = values[1], ir.VectorType(_INDEX, 8)
        start = builder.insert_element(index8(None), values[2], _INDEX(0))
        start = builder.shuffle_vector(start, start, index8(None))
        for offset in range(0, LEAF_SIZE, 8):
            byte = builder.and_(builder.lshr(values[3], _INDEX(offset)), _INDEX(255))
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


@intrinsic
def add_pair_forces(
    _: Any, forces: Any, targets: Any, flat: Any, rows: Any, count: Any, law: Any
) -> Any:
    """Add to `forces` those of the first `count` of `rows` on `targets`, both (3, LEAF_SIZE).

    Each is mass (1 / r^3 - a - b r^2) times the separation, with r^2 clipped to two bounds.
    `law` holds those bounds, a and b.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        forces, targets, flat, rows = (
            context.make_array(signature.args[i])(context, builder, values[i]).data
            for i in range(4)
        )

        def vectors(data: Any) -> list[Any]:
            start = builder.bitcast(data, _FLOATS.as_pointer())
            return [builder.gep(start, [_INDEX(axis)]) for axis in range(3)]

        low, high, a, b = (_splat(builder, v) for v in cgutils.unpack_tuple(builder, values[5]))
        positions = [builder.load(address, align=4) for address in vectors(targets)]
        sums = [
            cgutils.alloca_once_value(builder, builder.load(v, align=4)) for v in vectors(forces)
        ]
        with cgutils.for_range(builder, values[4]) as loop:
            number = builder.load(builder.gep(rows, [loop.index]))
            row = _row(builder, flat, builder.zext(number, ir.IntType(64)))
            *source, mass = (
                _splat(builder, builder.load(builder.gep(row, [_INDEX(i)]))) for i in range(4)
            )
            x, y, z = dr = [builder.fsub(*pair) for pair in zip(source, positions, strict=True)]
            squared = _fma(builder, z, z, _fma(builder, y, y, builder.fmul(x, x)))
            squared = _select(builder, "<", _select(builder, ">", squared, low), high)
            newton = builder.fdiv(mass, builder.fmul(squared, _call(builder, "sqrt", squared)))
            strength = _fma(builder, builder.fneg(mass), _fma(builder, b, squared, a), newton)
            for total, component in zip(sums, dr, strict=True):
                builder.store(_fma(builder, strength, component, builder.load(total)), total)
        for total, address in zip(sums, vectors(forces), strict=True):
            builder.store(builder.load(total), address, align=4)

    return types.void(forces, targets, flat, rows, count, law), emit


def _row(builder: Any, flat: Any, row: Any) -> Any:
    return builder.gep(flat, [builder.shl(row, row.type(2))])


def _splat(builder: Any, number: Any) -> Any:
    scalar = builder.insert_element(_FLOATS(ir.Undefined), number, _INDEX(0))
    return builder.shuffle_vector(scalar, scalar, _INDICES(None))


def _fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


def _select(builder: Any, order: str, one: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered(order, one, other), one, other)


def _call(builder: Any, name: str, vector: Any) -> Any:
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_FLOATS, [_FLOATS]), f"llvm.{name}.v{LEAF_SIZE}f32"
    )
    return builder.call(function, [vector])
