"""Numbers that need more than a word: decimals of up to 38 digits, their squares, and long sums."""

from __future__ import annotations

import numpy as np

from pipelines.kernels.accumulate import LANE, LANE_BITS
from pipelines.kernels.compiler import BYTES, FLAG, FLOATS_OUT, INDEXES, INT, WORDS, WORDS_OUT, inline, kernel
from pipelines.kernels.intrinsics import (
    add_with_carry,
    full_product,
    multiply_add,
    shift_down,
    u,
    word_of,
    wrapping_add,
)
from pipelines.limits import DIGITS

_TENS = [10**power for power in range(DIGITS + 1)]
_LOW_TENS, _HIGH_TENS = (np.array([word_of(ten >> shift & 2**64 - 1) for ten in _TENS]) for shift in (0, 64))
_FLOAT_TENS, _FLOAT_RESTS = np.array(_TENS, float), np.array([float(ten - int(float(ten))) for ten in _TENS])


@inline
def _add_word(lanes: np.ndarray, at: int, stop: int, word: int, sign: int) -> None:
    if at + 1 < stop:
        lanes[u(at)] += sign * (word & LANE)
        lanes[u(at + 1)] += sign * shift_down(word, LANE_BITS)


@kernel(INDEXES, WORDS, WORDS, BYTES, FLAG, INT, WORDS_OUT)
def add_wide(
    groups: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    shifts: np.ndarray,
    squared: bool,
    width: int,
    lanes: np.ndarray,
) -> None:
    """Add each number, or its square, to its group's `width` lanes. Lane i counts units of 2**(32 * i).

    A number is highs << 64 | lows or, where `highs` is empty, lows * 10**shifts. Empty `shifts` are zeros.
    """
    for row in range(len(groups)):
        low = lows[u(row)]
        high = highs[u(row)] if len(highs) else low >> 63
        below = high >> 63
        low, high = add_with_carry(low ^ below, high ^ below, -below, 0)
        if len(shifts):
            high = full_product(low, _HIGH_TENS[shifts[u(row)]])[0]
            low, carry = full_product(low, _LOW_TENS[shifts[u(row)]])
            high += carry
        at, third, fourth, sign = width * groups[u(row)], 0, 0, below | 1
        if squared:
            cross, (third, fourth), sign = full_product(low, wrapping_add(high, high)), full_product(high, high), 1
            low, high = full_product(low, low)
            high, carry = add_with_carry(high, 0, cross[0], 0)
            third, fourth = add_with_carry(third, fourth, wrapping_add(cross[1], carry), 0)
        _add_word(lanes, at, at + width, low, sign)
        _add_word(lanes, at + 2, at + width, high, sign)
        _add_word(lanes, at + 4, at + width, third, sign)
        _add_word(lanes, at + 6, at + width, fourth, sign)


@kernel(WORDS, INT, BYTES, FLOATS_OUT)
def nearest_floats(digits: np.ndarray, places: int, shifts: np.ndarray, floats: np.ndarray) -> None:
    """digits / 10**(places - shifts). A first quotient is mended by what it leaves over."""
    for row in range(len(digits)):
        power, upper = u(places - shifts[u(row)] if len(shifts) else places), digits[u(row)] & -(2**11)
        first = float(digits[u(row)]) / _FLOAT_TENS[power]
        upper = upper if abs(digits[u(row)]) >> 53 else digits[u(row)]
        rest = multiply_add(-first, _FLOAT_TENS[power], float(upper)) + float(digits[u(row)] - upper)
        floats[u(row)] = first + (rest - first * _FLOAT_RESTS[power]) / _FLOAT_TENS[power]


@kernel(WORDS, INT, WORDS, WORDS, WORDS_OUT, FLOATS_OUT, WORDS_OUT)
def round_quotients(
    limbs: np.ndarray,
    bits: int,
    divisors: np.ndarray,
    constants: np.ndarray,
    scratch: np.ndarray,
    digits: np.ndarray,
    twos: np.ndarray,
) -> None:
    """Divide each number by its `divisors` and by the `constants`, and round once, to digits * 2**twos.

    Limbs and divisors stand in rows, each with an item for every number. A limb has `bits` bits, and the last has the
    sign. `scratch` has room for a number with enough limbs below it for any quotient.
    """
    count = len(digits)
    size = len(limbs) // max(1, count)
    below = len(scratch) - size
    for row in range(count):
        sign, carry, top = limbs[u((size - 1) * count + row)] >> 63 | 1, 0, 0
        scratch[:below] = 0
        for limb in range(size):
            carry += sign * limbs[u(limb * count + row)]
            scratch[u(below + limb)] = carry & (1 << bits) - 1 if limb < size - 1 else carry
            top, carry = below + limb if scratch[u(below + limb)] else top, carry >> bits
        inexact = False
        for step in range(len(constants) + len(divisors) // count):
            own = step - len(constants)
            divisor = constants[u(step)] if own < 0 else divisors[u(own * count + row)]
            rest = 0
            for limb in range(top if divisor > 1 else -1, -1, -1):
                rest = (rest << bits) + scratch[u(limb)]
                scratch[u(limb)] = np.int64(u(rest) // u(divisor))
                rest -= scratch[u(limb)] * divisor
            inexact |= rest != 0
        while top > 3 and not scratch[u(top)]:
            top -= 1
        top = max(top, 3)
        for limb in range(top - 3):
            inexact |= scratch[u(limb)] != 0
        # Both halves are exact floats, so their sum is the one rounding. Its last bit stands for all that is below.
        upper = float(scratch[u(top)] << bits | scratch[u(top - 1)]) * (1 << 2 * bits)
        digits[u(row)] = sign * (upper + float(scratch[u(top - 2)] << bits | scratch[u(top - 3)] | inexact))
        twos[u(row)] = (top - 3 - below) * bits
