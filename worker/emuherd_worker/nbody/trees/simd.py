"""Operations on a whole leaf of particles at once, in LLVM's portable vector instructions.

Particles are rows of x, y, z and mass in a flat array. Numba keys a cached kernel to the kernel's
own file, so after a change here, touch those that import it.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from emuherd_worker.nbody.intrinsics import intrinsic

#: LLVM splits a vector of this many among narrower registers, where it must.
LANES = 16

_INDEX = ir.IntType(32)
_WIDE = ir.VectorType(ir.FloatType(), LANES)
_PICKS = ir.VectorType(_INDEX, LANES)


@intrinsic
def near_box(_: Any, flat: Any, first: Any, centre: Any, half: Any, squared: Any) -> Any:
    """A bit for each of `LANES` rows, set if it is within a `squared` distance of a box."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data = _row(builder, context.make_array(flat)(context, builder, values[0]).data, values[1])
        all_rows = ir.VectorType(ir.FloatType(), 4 * LANES)
        rows = builder.load(builder.bitcast(data, all_rows.as_pointer()), align=4)
        total = zero = _WIDE(None)
        for axis in range(3):
            places = builder.shuffle_vector(rows, rows, _PICKS(list(range(axis, 4 * LANES, 4))))
            middle, side = (_spread(builder, builder.extract_value(v, axis)) for v in values[2:4])
            beyond = builder.fsub(_call(builder, "fabs", builder.fsub(places, middle)), side)
            beyond = _choose(builder, ">", beyond, zero)
            total = _fused(builder, beyond, beyond, total)
        inside = builder.fcmp_ordered("<=", total, _spread(builder, values[4]))
        return builder.zext(builder.bitcast(inside, ir.IntType(LANES)), ir.IntType(64))

    return types.uint64(flat, first, centre, half, squared), emit


@intrinsic
def append_rows(_: Any, rows: Any, count: Any, first: Any, bits: Any) -> Any:
    """Add `first` plus the place of each set bit to `count` rows, and return how many there are.

    It writes past their end, by up to `LANES`.
    """

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data = context.make_array(rows)(context, builder, values[0]).data
        places = [[at for at in range(8) if byte >> at & 1] for byte in range(256)]
        table = cgutils.make_bytearray(b"".join(bytes(each).ljust(8, b"\0") for each in places))
        table = cgutils.global_constant(builder.module, builder.module.get_unique_name("at"), table)
        table = builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer())
        total, eight = values[1], ir.VectorType(_INDEX, 8)
        start = builder.insert_element(eight(None), values[2], _INDEX(0))
        start = builder.shuffle_vector(start, start, eight(None))
        for lane in range(0, LANES, 8):
            byte = builder.and_(builder.lshr(values[3], _INDEX(lane)), _INDEX(255))
            found = builder.zext(builder.load(builder.gep(table, [byte]), align=1), eight)
            found = builder.add(builder.add(start, eight([lane] * 8)), found)
            end = builder.bitcast(builder.gep(data, [total]), eight.as_pointer())
            builder.store(found, end, align=4)
            total = builder.add(total, builder.zext(builder.ctpop(byte), total.type))
        return total

    return types.uint64(rows, count, types.uint32, types.uint32), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.uint64(bits), emit


@intrinsic
def add_pulls(_: Any, pulls: Any, own: Any, flat: Any, rows: Any, count: Any, law: Any) -> Any:
    """To (3, LANES) `pulls` at the places `own`, add those of the first `count` of `rows`.

    Each is mass (1 / r^3 - a - b r^2) times the separation, with r^2 held between two bounds.
    `law` has those bounds, a and b.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pulls, own, flat, rows = (
            context.make_array(signature.args[place])(context, builder, values[place]).data
            for place in range(4)
        )

        def vectors(data: Any) -> list[Any]:
            start = builder.bitcast(data, _WIDE.as_pointer())
            return [builder.gep(start, [_INDEX(axis)]) for axis in range(3)]

        low, high, a, b = (_spread(builder, v) for v in cgutils.unpack_tuple(builder, values[5]))
        places = [builder.load(each, align=4) for each in vectors(own)]
        sums = [
            cgutils.alloca_once_value(builder, builder.load(v, align=4)) for v in vectors(pulls)
        ]
        with cgutils.for_range(builder, values[4]) as loop:
            number = builder.load(builder.gep(rows, [loop.index]))
            row = _row(builder, flat, builder.zext(number, ir.IntType(64)))
            *source, mass = (
                _spread(builder, builder.load(builder.gep(row, [_INDEX(at)]))) for at in range(4)
            )
            x, y, z = apart = [builder.fsub(*pair) for pair in zip(source, places, strict=True)]
            squared = _fused(builder, z, z, _fused(builder, y, y, builder.fmul(x, x)))
            squared = _choose(builder, "<", _choose(builder, ">", squared, low), high)
            newton = builder.fdiv(mass, builder.fmul(squared, _call(builder, "sqrt", squared)))
            strength = _fused(builder, builder.fneg(mass), _fused(builder, b, squared, a), newton)
            for total, along in zip(sums, apart, strict=True):
                builder.store(_fused(builder, strength, along, builder.load(total)), total)
        for total, each in zip(sums, vectors(pulls), strict=True):
            builder.store(builder.load(total), each, align=4)

    return types.void(pulls, own, flat, rows, count, law), emit


def _row(builder: Any, flat: Any, row: Any) -> Any:
    return builder.gep(flat, [builder.shl(row, row.type(2))])


def _spread(builder: Any, number: Any) -> Any:
    alone = builder.insert_element(_WIDE(ir.Undefined), number, _INDEX(0))
    return builder.shuffle_vector(alone, alone, _PICKS(None))


def _fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


def _choose(builder: Any, order: str, one: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered(order, one, other), one, other)


def _call(builder: Any, name: str, vector: Any) -> Any:
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_WIDE, [_WIDE]), f"llvm.{name}.v{LANES}f32"
    )
    return builder.call(function, [vector])
