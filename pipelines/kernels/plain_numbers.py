"""The arrays behind the kernel for numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipelines.kernels.arrays import grown
from pipelines.kernels.numbers import FINDINGS, OTHERS, SCRATCH_BYTES, SIGNED, read_numbers


class PlainNumbers(NamedTuple):
    """One field's numbers as digits / 10**places, but for the rows in `others`."""

    digits: np.ndarray
    places: np.ndarray
    others: np.ndarray
    signed: bool


class NumberConverter:
    """What it gives is good until its next call, since fresh pages would cost more than the conversion."""

    def __init__(self) -> None:
        self._buffers: list[np.ndarray] = [np.zeros(0, kind) for kind in (np.int64, np.uint8, np.int32)]
        self._scratch = np.zeros(SCRATCH_BYTES, np.uint8)

    def convert(
        self, text: np.ndarray, cuts: np.ndarray, records: np.ndarray, fields: Sequence[int], mark: str | None
    ) -> list[PlainNumbers]:
        shape, findings = (len(fields), len(records)), np.zeros((len(fields), FINDINGS), np.int64)
        self._buffers = [grown(buffer, shape[0] * shape[1], 0) for buffer in self._buffers]
        outputs = [buffer[: shape[0] * shape[1]] for buffer in self._buffers]
        at = np.array(fields, np.int32)
        read_numbers(text, cuts, records, at, ord(mark or "."), self._scratch, *outputs, findings.ravel())
        return [
            PlainNumbers(digits, places, others[: found[OTHERS]], bool(found[SIGNED]))
            for digits, places, others, found in zip(*(o.reshape(shape) for o in outputs), findings, strict=True)
        ]
