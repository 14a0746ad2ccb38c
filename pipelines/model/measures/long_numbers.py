"""Exact arithmetic on columns of numbers of any length. Python loops over their digits, and NumPy over the rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from pipelines.expressions.decimals import as_decimal
from pipelines.limits import DIGITS

LIMB_BITS = 26  # two limbs fit a float, and a limb after a remainder below 2**37 fits a word
_MASK = 2**LIMB_BITS - 1
_FIVES = 15  # the highest power of five that is below 2**37


@dataclass(frozen=True)
class LongNumbers:
    """Row r is sum(limbs[i, r] * 2**(26 * i)) * 2**twos * 10**tens. The last limb has the sign; `tens` is <= 0."""

    limbs: np.ndarray
    twos: int = 0
    tens: int = 0

    @classmethod
    def of(cls, words: np.ndarray, twos: int = 0, tens: int = 0) -> LongNumbers:
        limbs = np.stack([words & _MASK, (words >> LIMB_BITS) & _MASK, words >> 2 * LIMB_BITS])
        return cls(_trimmed(limbs), twos, tens)

    @classmethod
    def total(cls, terms: Sequence[LongNumbers]) -> LongNumbers:
        twos, tens = min(0, *(term.twos for term in terms)), min(0, *(term.tens for term in terms))
        factors = [_limbs_of(10 ** (term.tens - tens) << (term.twos - twos)) for term in terms]
        return cls(_sum_of_products(zip((term.limbs for term in terms), factors, strict=True)), twos, tens)

    def __mul__(self, other: LongNumbers) -> LongNumbers:
        return LongNumbers(
            _sum_of_products([(self.limbs, other.limbs)]), self.twos + other.twos, self.tens + other.tens
        )

    def __sub__(self, other: LongNumbers) -> LongNumbers:
        return LongNumbers.total([self, LongNumbers(-other.limbs, other.twos, other.tens)])

    def rounded(self, *divisors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The quotients by some positive counts, rounded once to 53 bits, as the arguments of `ldexp`."""
        from pipelines.kernels.wide import round_quotients

        size, count = self.limbs.shape
        fives = np.array([5 ** min(_FIVES, -self.tens - done) for done in range(0, -self.tens, _FIVES)], np.int64)
        lost_bits = sum(int(divisor.max(initial=1)).bit_length() for divisor in (*divisors, *fives))
        scratch = np.empty(size + 3 + -(-lost_bits // LIMB_BITS), np.int64)
        digits, twos = np.empty(count), np.empty(count, np.int64)
        by_row = np.array(divisors, np.int64).ravel()
        round_quotients(self.limbs.ravel(), LIMB_BITS, by_row, fives, scratch, digits, twos)
        return digits, twos + self.twos + self.tens

    def floats(self, *divisors: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.ldexp(*self.rounded(*divisors))

    def decimals(self) -> pl.Series | None:
        """Numbers with no `twos` as Decimals, unless they need more than 38 digits together."""
        limbs, places = self.limbs, -self.tens
        while places > DIGITS or (digits := _int128(limbs)) is None:
            limbs, places = limbs.copy(), places - 1
            if places < 0 or _divide_by_ten(limbs).any():
                return None
        return as_decimal(digits, places)


def _limbs_of(number: int) -> np.ndarray:
    return np.array([[number >> shift & _MASK] for shift in range(0, number.bit_length(), LIMB_BITS)])


def _sum_of_products(factors: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    pairs = list(factors)
    total = np.zeros((max(len(left) + len(right) for left, right in pairs) + 1, pairs[0][0].shape[1]), np.int64)
    for left, right in pairs:
        zeros = int(right.any(axis=1).argmax())
        for at, limb in enumerate(left):
            total[at + zeros : at + len(right)] += limb * right[zeros:]
    return _trimmed(_carried(total))


def _carried(limbs: np.ndarray) -> np.ndarray:
    for at in range(len(limbs) - 1):
        limbs[at + 1] += limbs[at] >> LIMB_BITS
        limbs[at] &= _MASK
    return limbs


def _trimmed(limbs: np.ndarray) -> np.ndarray:
    """Without the last limbs that hold only signs."""
    while len(limbs) > 1 and np.abs(last := (limbs[-1] << LIMB_BITS) + limbs[-2]).max(initial=0) < _MASK // 2:
        limbs = limbs[:-1]
        limbs[-1] = last
    return limbs


def _divide_by_ten(limbs: np.ndarray) -> np.ndarray:
    """Divides in place, and gives the remainders."""
    rest = np.zeros(limbs.shape[1], np.int64)
    for limb in limbs[::-1]:
        rest = (rest << LIMB_BITS) + limb
        np.floor_divide(rest, 10, out=limb)
        rest -= limb * 10
    return rest


def _int128(limbs: np.ndarray) -> pl.Series | None:
    """The whole numbers, if they all have at most 38 digits."""
    limbs = _trimmed(limbs.copy())
    if len(limbs) > 5 or (len(limbs) == 5 and np.abs(limbs[-1]).max() >= 2**23 - 1):
        return None
    digits, base = pl.Series(limbs[-1]).cast(pl.Int128), pl.Series([2**LIMB_BITS], dtype=pl.Int128)
    for limb in limbs[-2::-1]:
        digits = digits * base + pl.Series(limb)
    return digits if (digits.abs() < pl.Series([10**DIGITS], dtype=pl.Int128)).all() else None
