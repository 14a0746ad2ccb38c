"""The few machine operations that Python has no words for. LLVM makes them portable.

All arithmetic in kernels is on signed 64-bit words. Under NUMBA_BOUNDSCHECK=1 the raw loads and
stores here are checked like any index.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# An unsigned index spares numba's test for a negative one.
u: Any = np.uint64

_I8, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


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
def matches(_: Any, data: Any, index: Any, one: Any, other: Any) -> Any:
    """A word with bit i set where data[index + i] is `one` or `other`, for 64 bytes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _pointer(context, builder, data, args[0], args[1], 64, ir.VectorType(_I8, 64))
        chunk = builder.load(pointer, align=1)
        hits = [builder.icmp_unsigned("==", chunk, _splat(builder, byte, 64)) for byte in args[2:]]
        return builder.bitcast(builder.or_(*hits), _I64)

    return types.int64(data, types.int64, types.uint8, types.uint8), generate


@intrinsic
def store_eight(_: Any, target: Any, at: Any, source: Any, start: Any, offset: Any) -> Any:
    """target[at : at + 8] = source[start : start + 8] + offset, for 32-bit arrays."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(_I32, 8)
        values = builder.load(_pointer(context, builder, source, args[2], args[3], 8, vector), align=4)
        moved = builder.add(values, _splat(builder, args[4], 8))
        builder.store(moved, _pointer(context, builder, target, args[0], args[1], 8, vector), align=4)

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


def word_of(pattern: int) -> int:
    """A 64-bit pattern as the signed number that kernels compute with."""
    return pattern - 2**64 if pattern >= 2**63 else pattern
