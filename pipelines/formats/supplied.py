"""The columns that records get from outside their own fields: the file's name and folders, and lookup tables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from pipelines.expressions.trees import operation, tree
from pipelines.formats.account import Account
from pipelines.formats.agreement import Unmatched
from pipelines.formats.binding import heading_of
from pipelines.formats.lookup_table import LookupTable
from pipelines.formats.plan import Plan
from pipelines.model.columns import FILE, PATH, plain_heading
from pipelines.sources.manifest import SourceFile
from pipelines.values.batch import Batch, Converted, DictionaryColumn, FixedBook, as_series
from pipelines.values.column_reader import ColumnReader
from pipelines.values.evaluation import Evaluator
from pipelines.values.text import clean_text


class SuppliedColumns:
    def __init__(
        self, plan: Plan, files: Sequence[SourceFile], readers: Mapping[str, ColumnReader], account: Account
    ) -> None:
        self._plan, self._files, self._readers, self._account = plan, files, readers, account
        self._tables = [table for table in plan.lookups if table.columns]
        self._headings = {
            name: [plain_heading(heading) for heading in (heading_of(name, column), *column.aliases)]
            for name, column in plan.columns.items()
        }
        optional = set(map(plain_heading, plan.options.optional))
        self._optional = {
            name
            for name, column in plan.columns.items()
            if column.optional or not optional.isdisjoint([plain_heading(name), *self._headings[name]])
        }
        account.optional.update(heading_of(name, plan.columns[name]) for name in self._optional)
        self._looked_up = {name for table in self._tables for name in table.columns}
        self._verdicts: dict[tuple[tuple[str, str], ...], bool] = {}

    def may_lack(self, file: SourceFile) -> frozenset[str]:
        """The columns that the file itself need not have."""
        return frozenset([*self._optional, *self._looked_up, *self._from_folders(file)])

    def passes_filter(self, file: SourceFile) -> bool:
        """False where the job's filter rules out all that the file's folders could hold."""
        if self._plan.job.filter is None:
            return True
        if not (
            known := {name: text for name, text in self._from_folders(file).items() if name not in self._plan.shadowed}
        ):
            return True
        if (key := tuple(known.items())) not in self._verdicts:
            converted = {name: self._readers[name].read_series(pl.Series([text]), ".") for name, text in known.items()}
            good = {n: c.values for n, c in converted.items() if c.reasons is None or not c.reasons.count()}
            tests = [test for test in _conjuncts(self._plan.job.filter) if set(test.meta.root_names()) <= good.keys()]
            results = Evaluator([*tests])(Batch(1, good))
            self._verdicts[key] = all(result is None or as_series(result)[0] for result in results)
        return self._verdicts[key]

    def complete(self, converted: dict[str, Converted], files: Sequence[SourceFile], counts: Sequence[int]) -> None:
        """Add each column that `converted` lacks, for records of which `counts[i]` are from `files[i]`."""
        for name, book in self._file_books.items():
            if name not in converted:
                codes = np.array([self._file_codes[file.name] for file in files], np.int32).repeat(counts)
                converted[name] = Converted(DictionaryColumn(codes, book), None, None)
        if lacking := [name for name in self._plan.columns if name not in converted]:
            folders = list(map(self._from_folders, files))
            for name in lacking:
                if any(name in found for found in folders):
                    by_file = self._readers[name].read_series(
                        pl.Series([found.get(name, "") for found in folders]), "."
                    )
                    converted[name] = by_file.gather(np.arange(len(files)).repeat(counts))
                elif name not in self._looked_up:
                    converted[name] = self._readers[name].absent(sum(counts))
                    self._account.lacked_fields([heading_of(name, self._plan.columns[name])])
            for table in self._tables:
                self._look_up(table, converted)

    def _look_up(self, table: LookupTable, converted: dict[str, Converted]) -> None:
        if not (names := [name for name in table.columns if name not in converted]):
            return
        keys = [converted[name].values for name in table.keys]
        rows = table.rows_for(keys)
        for name in names:
            values = table.columns[name].gather(rows)
            missing = None if isinstance(values, DictionaryColumn) else as_series(values).is_null()
            converted[name] = Converted(values, None, missing)
        if len(unmatched := np.flatnonzero(rows == len(table.key_values))):
            texts = [as_series(key.gather(unmatched)).cast(pl.String).fill_null("") for key in keys]
            first = pl.select(pl.concat_str(texts, separator=", ").unique().bottom_k(Unmatched.KEPT)).to_series()
            self._account.evidence.unmatched.setdefault(table.name, Unmatched()).add(len(unmatched), first)

    def _from_folders(self, file: SourceFile) -> dict[str, str]:
        if not (folders := file.folder_columns):
            return {}
        plain = {plain_heading(heading): value or "" for heading, value in folders.items()}
        return {name: plain[h] for name, headings in self._headings.items() for h in reversed(headings) if h in plain}

    @cached_property
    def _file_codes(self) -> dict[str, int]:
        return {file.name: code for code, file in enumerate(self._files)}

    @cached_property
    def _file_books(self) -> dict[str, FixedBook]:
        job, keys = self._plan.job, {name for table in self._tables for name in table.keys} - set(self._plan.columns)
        books = {}
        if job.uses_file_name or FILE in keys:
            books[FILE] = FixedBook(clean_text(pl.Series([file.stem for file in self._files]), False))
        if job.uses_path or PATH in keys:
            books[PATH] = FixedBook(clean_text(pl.Series([file.below for file in self._files]), False))
        return books


def _conjuncts(condition: pl.Expr) -> Iterator[pl.Expr]:
    if operation(tree(condition))[0] in ("And", "LogicalAnd"):
        for part in condition.meta.pop():
            yield from _conjuncts(part)
    else:
        yield condition
