"""Tells whether a file's last row holds the sums of the records above it, by reading those once more."""

from __future__ import annotations

import contextlib
import io
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from pipelines.errors import InputError
from pipelines.formats.context import BlockContext
from pipelines.formats.delimited.batches import delimited_batch
from pipelines.formats.delimited.shape import TableLayout
from pipelines.formats.plan import Plan
from pipelines.formats.scanning.scanner import Piece, Scanner
from pipelines.model.columns import Number
from pipelines.model.job import Job
from pipelines.model.measures import Sum
from pipelines.sources.block import Block
from pipelines.sources.manifest import SourceFile
from pipelines.sources.streams import Stream
from pipelines.values.batch import as_series


@dataclass
class _Total:
    count: int = 0
    sum: float = 0.0
    has_negatives: bool = False


class SumCheck:
    """For some fields of one file. `reopen` gives its text from the start."""

    def __init__(
        self,
        file: SourceFile,
        layout: TableLayout,
        fields: list[int],
        plan: Plan,
        reopen: Callable[[], contextlib.AbstractContextManager[Stream]],
    ) -> None:
        own = {at[0]: plan.columns[name] for name, at in layout.dialect.fields}
        columns = {}
        for field in fields:  # a job's own symbols and words for no value apply
            column = own.get(field)
            columns[str(field)] = (
                Number(symbols=column.symbols, missing=column.missing) if isinstance(column, Number) else Number()
            )
        job = Job(name="sums", columns=columns, measures={f"sum {name}": Sum(name) for name in columns})
        self._plan = Plan(job, replace(plan.options, totals="skip", max_rejects="0", optional=()), plan.storage)
        self._layout = replace(layout, dialect=replace(layout.dialect, fields=tuple((str(f), (f,)) for f in fields)))
        self._file, self._reopen = file, reopen

    def holds(self, row: bytes, above: bytes, position: int) -> bool:
        """`above` is the text just above the row, which starts at `position`. Half its numbers must be sums."""
        body = self._layout.body
        with contextlib.suppress(InputError):  # the run's own reading says what is wrong
            stated = self._totals(io.BytesIO(row), len(row), self._as_plain_record())
            if position - len(above) <= body:
                return _agree(stated, self._totals(io.BytesIO(above), len(above), self._layout))
            with contextlib.suppress(InputError):  # the last lines alone usually rule it out
                some = self._totals(io.BytesIO(above.partition(b"\n")[2]), len(above), self._layout)
                if all(not s.has_negatives and s.sum > 1.01 * own.sum for own, s in zip(stated, some, strict=True)):
                    return False
            with self._reopen() as text:
                _skip(text, body)
                return _agree(stated, self._totals(text, position - body, self._layout))
        return False

    def _as_plain_record(self) -> TableLayout:
        return replace(self._layout, dialect=replace(self._layout.dialect, labels=(), longest=0))

    def _totals(self, text: Stream, size: int, layout: TableLayout) -> list[_Total]:
        context, scanner = BlockContext(self._plan, Block((self._file,))), Scanner()
        found = {name: _Total() for name in self._plan.columns}
        for scan in itertools.chain(scanner.feed(Piece(self._file, layout, 0, size, 0), text, b""), scanner.flush()):
            batch = delimited_batch(scan, context)
            for name, total in found.items():
                numbers: Any = as_series(batch.columns[name]).cast(pl.Float64)
                total.count, total.sum = total.count + numbers.count(), total.sum + numbers.sum()
                total.has_negatives |= bool((numbers < 0).any())
        return list(found.values())


def _skip(text: Stream, size: int) -> None:
    while size and (skipped := len(text.read(size))):
        size -= skipped


def _agree(stated: list[_Total], found: list[_Total]) -> bool:
    return 2 * sum(map(_is_sum, stated, found)) >= len(stated)


def _is_sum(stated: _Total, found: _Total) -> bool:
    """A sum with decimals may be of the amounts before each was rounded to cents."""
    rounding = 0 if stated.sum.is_integer() and found.sum.is_integer() else 0.005 * (1 + math.sqrt(found.count))
    tolerance = min(rounding, abs(stated.sum) / 1000)
    return (
        found.count >= 2 and bool(stated.sum) and math.isclose(stated.sum, found.sum, rel_tol=1e-11, abs_tol=tolerance)
    )
