"""Tallyflow's own result as an input. Its text is taken exactly as it is, and no row of it is a totals row."""

from __future__ import annotations

import json
from typing import Any

import polars as pl

from pipelines.formats.parquet import Parquet
from pipelines.formats.plan import Plan
from pipelines.formats.records import Records, Row
from pipelines.model.columns import Text
from pipelines.sources.manifest import SourceFile
from pipelines.sources.storage import RESULT, SUMMARY
from pipelines.sources.streams import Content, damage
from pipelines.values.batch import Batch, Converted


class EarlierResult(Parquet):
    description = "an earlier result"
    _emitted: tuple[str, ...] = ()  # read as a part file, a row counts only if one of these has a value

    @classmethod
    def recognises(cls, file: SourceFile, content: Content, plan: Plan) -> bool:
        return file.path.endswith(f"/{RESULT}") and plan.job.mapper is None

    def headings(self, file: SourceFile, names: list[str]) -> dict[str, str]:
        """A job that declares the part file's columns in order, under names of its own, gets those."""
        self._emitted, plan, binder = (), self.context.plan, self.context.binder_for(file, lambda: names)
        named = binder.by_name(Row(0, 0, 0, [], names, len(names)))
        in_order = binder.by_position
        if in_order and (plan.options.columns or named.guessed or len(named.fields) < len(in_order.fields)):
            part, keys = _part_columns(file, plan)
            if in_order.widest == len(part):
                self._emitted = tuple(name for name in part if name not in keys)
                return {name: part[fields[0]] for name, fields in in_order.used_fields.items()}
        return super().headings(file, names)

    def also_read(self) -> tuple[str, ...]:
        return self._emitted

    def may_label_totals(self, dtype: pl.DataType) -> bool:
        return False

    def batch(self, file: SourceFile, chunk: Any, headings: dict[str, str], first: str, line: int) -> Batch:
        context, table = self.context, pl.DataFrame(chunk)
        numbers = pl.int_range(line, line + len(table), eager=True)
        if self._emitted:
            keep = pl.select(pl.any_horizontal(table[name].is_not_null() for name in self._emitted)).to_series()
            table, numbers = table.filter(keep), numbers.filter(keep)
        converted = {
            name: Converted(table[source].fill_null(""), None, None)
            if isinstance(context.plan.columns[name], Text) and table[source].dtype == pl.String
            else context.readers[name].read_series(table[source], ".")
            for name, source in headings.items()
        }
        as_text = pl.concat_str(pl.all().cast(pl.String).fill_null(""), separator=",")
        lines, texts = lambda rows: numbers[rows].to_numpy(), lambda rows: table[rows].select(as_text).to_series()
        return context.accept(converted, Records([file], [len(table)], lines, texts))


def _part_columns(result: SourceFile, plan: Plan) -> tuple[list[str], list[str]]:
    """Those of the part file, and the keys."""
    name = result.name.removesuffix(RESULT) + SUMMARY
    with plan.storage.failures("read", name):
        system, _ = plan.storage.locate(result.store or result.path)
        content = system.cat_file(result.path.removesuffix(RESULT) + SUMMARY)
    with damage(result._replace(name=name), "a summary"):
        summary = json.loads(content)
        return summary["part"], summary["keys"]
