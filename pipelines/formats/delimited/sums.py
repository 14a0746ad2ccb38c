"""Tells whether a table's first or last row holds the sums of its records, by reading those once more."""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from pipelines.errors import InputError, excerpt
from pipelines.formats.context import BlockContext
from pipelines.formats.delimited.batches import delimited_batch
from pipelines.formats.delimited.shape import TableLayout
from pipelines.formats.plan import Plan
from pipelines.formats.scanning.scanner import Piece, Scanner
from pipelines.formats.totals import totals_row_error
from pipelines.model.columns import Number
from pipelines.model.job import Job
from pipelines.model.measures import Sum
from pipelines.sources.block import Block
from pipelines.sources.manifest import SourceFile
from pipelines.sources.streams import Stream
from pipelines.values.batch import as_series

_LEVELS = 3  # of records and subtotals, as ROLLUP and pivot tables mix them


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
        # A job's own symbols and words for no value apply.
        types = [c if isinstance(c := own.get(field), Number) else Number() for field in fields]
        job = _adding_job(
            tuple(zip(fields, (Number(symbols=c.symbols, missing=c.missing) for c in types), strict=True))
        )
        self._is_used = [isinstance(own.get(field), Number) for field in fields]
        self._plan = Plan(job, replace(plan.options, totals="skip", max_rejects="0", optional=()), plan.storage)
        self._layout = replace(layout, dialect=replace(layout.dialect, fields=tuple((str(f), (f,)) for f in fields)))
        self._file, self._reopen = file, reopen

    def times(self, row: bytes, near: bytes, records: range, is_labelled: bool) -> int:
        """How many times over the `records` add up to the row, or 0. `near` is the part of their text next to it."""
        with contextlib.suppress(InputError):  # the run's own reading says what is wrong
            stated = self._totals(io.BytesIO(row), len(row), self._as_plain_record())
            if len(near) >= len(records):
                return self._agreement(stated, self._totals(io.BytesIO(near), len(near), self._layout), is_labelled)
            with contextlib.suppress(InputError):  # the nearest lines alone usually rule it out
                lines = near[near.find(b"\n") + 1 : near.rfind(b"\n") + 1]
                some = zip(stated, self._totals(io.BytesIO(lines), len(lines), self._layout), strict=True)
                if all(not found.has_negatives and found.sum > (_LEVELS + 0.1) * own.sum for own, found in some):
                    return 0
            with self._reopen() as text:
                _skip(text, records.start)
                return self._agreement(stated, self._totals(text, len(records), self._layout), is_labelled)
        return 0

    def _agreement(self, stated: list[_Total], found: list[_Total], is_labelled: bool) -> int:
        """Half the row's numbers must agree, or one that the job uses. Among few records a multiple is chance."""
        for times in range(1, _LEVELS + 1):
            least = 2 if times == 1 else times + 1 if is_labelled else 2 * times + 1
            agree = [
                own.count
                and among.count >= least
                and (times == 1 or abs(own.sum) > among.count)
                and _is_sum(times * own.sum, among)
                for own, among in zip(stated, found, strict=True)
            ]
            if 2 * sum(agree) >= len(agree) or any(itertools.compress(agree, self._is_used)):
                return times
        return 0

    def _as_plain_record(self) -> TableLayout:
        return replace(self._layout, dialect=replace(self._layout.dialect, labels=(), longest=0))

    def _totals(self, text: Stream, size: int, layout: TableLayout) -> list[_Total]:
        context, scanner = BlockContext(self._plan, Block((self._file,))), Scanner()
        found = {name: _Total() for name in self._plan.columns}
        for scan in itertools.chain(
            scanner.feed(Piece(self._file, layout, 0, min(size, 2**60), 0), text, b""), scanner.flush()
        ):
            batch = delimited_batch(scan, context)
            for name, total in found.items():
                numbers: Any = as_series(batch.columns[name]).cast(pl.Float64)
                total.count, total.sum = total.count + numbers.count(), total.sum + numbers.sum()
                total.has_negatives |= bool((numbers < 0).any())
        return list(found.values())


def _skip(text: Stream, size: int) -> None:
    while size and (skipped := len(text.read(size))):
        size -= skipped


@functools.lru_cache(16)
def _adding_job(columns: tuple[tuple[int, Number], ...]) -> Job:
    named = {str(field): column for field, column in columns}
    return Job(name="sums", columns=named, measures={f"sum {name}": Sum(name) for name in named})


def _is_sum(stated: float, found: _Total) -> bool:
    """A sum with decimals may be of the amounts before each was rounded to cents."""
    rounding = 0 if stated.is_integer() and found.sum.is_integer() else 0.005 * (1 + math.sqrt(found.count))
    return bool(stated) and math.isclose(stated, found.sum, rel_tol=1e-11, abs_tol=min(rounding, abs(stated) / 1000))


def enter_sums(text: str, file: SourceFile, line: int, context: BlockContext, times: int, rows: int = 1) -> None:
    """Count some totals rows, or stop at the first."""
    if times > 1:
        reason = f"the records add up to {times} times {excerpt(text)}, so subtotals must be among them"
        raise InputError(
            f"{reason}. Export the table without those, or pass --totals keep with a --where", file.place, line
        )
    if context.plan.totals == "stop":
        raise totals_row_error(text, file.place, line)
    context.account.entry(file.name).totals_rows += rows
