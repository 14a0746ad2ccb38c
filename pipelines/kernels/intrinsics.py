"""The few machine operations that Python has no words for. LLVM makes them portable.

All arithmetic in kernels is on signed 64-bit words. Under NUMBA_BOUNDSCHECK=1 the raw loads and
stores here are checked like any index.
"""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as numba_intrinsic

intrinsic: Any = numba_intrinsic  # callers leave out an intrinsic's first argument
# An unsigned index spares numba's test for a negative one.
u: Any = np.uint64

_I8, _I32, _I64, _I128 = map(ir.IntType, (8, 32, 64, 128))


def _pointer(context: Any, builder: Any, kind: Any, value: Any, index: Any, items: int, to: ir.Type) -> Any:
    """A pointer to `items` elements of an array, from `index` on."""
    array = context.make_array(kind)(context, builder, value)
    if context.enable_boundscheck and items:
        for edge in (index, builder.add(index, _I64(items - 1))):
            cgutils.do_boundscheck(context, builder, edge, array.nitems)
    return builder.bitcast(builder.gep(array.data, [index]), to.as_pointer())


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _I32(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_I32, lanes)(None))


@intrinsic
def load_word(_: Any, data: Any, index: Any) -> Any:
    """int.from_bytes(data[index : index + 8], "little", signed=True)"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, data, args[0], args[1], 8, _I64), align=1)

    return types.int64(data, types.int64), generate


@intrinsic
def load_quad(_: Any, data: Any, index: Any) -> Any:
    """Like `load_word`, for four bytes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, data, args[0], args[1], 4, _I32), align=1)

    return types.int32(data, types.int64), generate


@intrinsic
def store_word(_: Any, data: Any, index: Any, word: Any) -> Any:
    """The reverse of `load_word`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _pointer(context, builder, data, args[0], args[1], 8, _I64), align=1)

    return types.void(data, types.int64, types.int64), generate


def _hits(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """Four vectors of 16 truths: where data[index : index + 64] is one of a tuple of bytes."""
    vector = ir.VectorType(_I8, 16)
    start = _pointer(context, builder, signature.args[0], args[0], args[1], 64, vector)
    chunks = [builder.load(builder.gep(start, [_I32(at)]), align=1) for at in range(4)]
    wanted = [_splat(builder, builder.trunc(byte, _I8), 16) for byte in cgutils.unpack_tuple(builder, args[2])]
    return [reduce(builder.or_, [builder.icmp_unsigned("==", chunk, byte) for byte in wanted]) for chunk in chunks]


def _joined(builder: Any, left: Any, right: Any) -> Any:
    lanes = 2 * left.type.count
    return builder.shuffle_vector(left, right, ir.VectorType(_I32, lanes)(list(range(lanes))))


def _as_word(builder: Any, hits: list[Any]) -> Any:
    """64 truths as bits. Arm has no instruction for that, and adds weighted neighbours quicker than LLVM's way."""
    if not builder.module.triple.startswith(("aarch64", "arm64")):
        halves = [_joined(builder, hits[at], hits[at + 1]) for at in (0, 2)]
        return builder.bitcast(_joined(builder, halves[0], halves[1]), _I64)
    vector = ir.VectorType(_I8, 16)
    pairwise = ir.FunctionType(vector, [vector, vector])
    add = cgutils.get_or_insert_function(builder.module, pairwise, "llvm.aarch64.neon.addp.v16i8")
    bits = [builder.and_(builder.sext(hit, vector), vector([1 << lane % 8 for lane in range(16)])) for hit in hits]
    quarters = builder.call(add, [builder.call(add, bits[:2]), builder.call(add, bits[2:])])
    words = builder.bitcast(builder.call(add, [quarters, quarters]), ir.VectorType(_I64, 2))
    return builder.extract_element(words, _I32(0))


@intrinsic
def matches(_: Any, data: Any, index: Any, wanted: Any) -> Any:
    """A word with bit i set where data[index + i] is in the tuple `wanted`, for 64 bytes."""
    return types.int64(data, types.int64, wanted), lambda c, builder, s, args: _as_word(
        builder, _hits(c, builder, s, args)
    )


@intrinsic
def any_matches(_: Any, data: Any, index: Any, wanted: Any) -> Any:
    """matches(data, index, wanted) != 0"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        hits, short = reduce(builder.or_, _hits(context, builder, signature, args)), ir.IntType(16)
        return builder.icmp_unsigned("!=", builder.bitcast(hits, short), short(0))

    return types.boolean(data, types.int64, wanted), generate


@intrinsic
def store_four(_: Any, target: Any, at: Any, source: Any, start: Any, offset: Any) -> Any:
    """target[at : at + 4] = source[start : start + 4] + offset, for 32-bit arrays."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(_I32, 4)
        values = builder.load(_pointer(context, builder, source, args[2], args[3], 4, vector), align=4)
        moved = builder.add(values, _splat(builder, args[4], 4))
        builder.store(moved, _pointer(context, builder, target, args[0], args[1], 4, vector), align=4)

    return types.void(target, types.int64, source, types.int64, types.int32), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring array[index] into the processor's cache. It never faults."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _pointer(context, builder, array, args[0], args[1], 0, _I8)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _I32(0), _I32(3), _I32(1)])

    return types.void(array, types.int64), generate


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The number of the lowest set bit."""
    return types.int64(types.int64), lambda c, builder, s, args: builder.cttz(args[0], cgutils.false_bit)


@intrinsic
def bit_length(_: Any, word: Any) -> Any:
    """Of a word that is taken as unsigned."""
    return types.int64(types.int64), lambda c, builder, s, args: builder.sub(
        _I64(64), builder.ctlz(args[0], cgutils.false_bit)
    )


@intrinsic
def reversed_bytes(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda c, builder, s, args: builder.bswap(args[0])


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda c, builder, s, args: builder.ctpop(args[0])


@intrinsic
def shift_down(_: Any, word: Any, bits: Any) -> Any:
    """word >> bits, with zeros shifted in."""
    return types.int64(types.int64, types.int64), lambda c, builder, s, args: builder.lshr(*args)


@intrinsic
def wrapping_add(_: Any, word: Any, other: Any) -> Any:
    """word + other where that may overflow, which numba's own + leaves undefined."""
    return types.int64(types.int64, types.int64), lambda c, builder, s, args: builder.add(*args)


def _halves(builder: Any, wide: Any) -> list[Any]:
    return [builder.trunc(half, _I64) for half in (wide, builder.lshr(wide, _I128(64)))]


@intrinsic
def add_with_carry(_: Any, low: Any, high: Any, more_low: Any, more_high: Any) -> Any:
    """The low and high words of the sum of two 128-bit numbers, which wraps."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = [builder.zext(word, _I128) for word in args]
        total = builder.add(*(builder.or_(words[at], builder.shl(words[at + 1], _I128(64))) for at in (0, 2)))
        return context.make_tuple(builder, signature.return_type, _halves(builder, total))

    return types.UniTuple(types.int64, 2)(*[types.int64] * 4), generate


@intrinsic
def full_product(_: Any, word: Any, other: Any) -> Any:
    """The low and high words of the product of two words that are taken as unsigned."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.mul(*(builder.zext(word, _I128) for word in args))
        return context.make_tuple(builder, signature.return_type, _halves(builder, product))

    return types.UniTuple(types.int64, 2)(types.int64, types.int64), generate


@intrinsic
def multiply_add(_: Any, factor: Any, other: Any, term: Any) -> Any:
    """factor * other + term, rounded only once."""
    return types.float64(*[types.float64] * 3), lambda c, builder, s, args: builder.fma(*args)


def word_of(pattern: int) -> int:
    """A 64-bit pattern as the signed number that kernels compute with."""
    return pattern - 2**64 if pattern >= 2**63 else pattern
