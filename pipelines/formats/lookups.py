"""Makes a run's plan, for which its lookup tables are read once, before any block."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from pipelines import limits
from pipelines.errors import InputError, UsageError, excerpt
from pipelines.formats.binding import Binder, heading_of
from pipelines.formats.context import BlockContext
from pipelines.formats.lookup_table import LookupTable, comparable
from pipelines.formats.plan import Plan
from pipelines.formats.records import Records
from pipelines.formats.registry import first_rows, own_rows, read_block
from pipelines.model.columns import FILE, PATH, Column, Text, plain_heading
from pipelines.model.job import Job
from pipelines.model.measures import Count
from pipelines.model.options import Options, lookup_parts
from pipelines.sources.block import Block
from pipelines.sources.listing import list_inputs
from pipelines.sources.manifest import SourceFile
from pipelines.sources.storage import Storage, redacted
from pipelines.values.batch import Batch, Converted, DictionaryColumn, FixedBook, TimeColumn, Values, as_series


def make_plan(job: Job, options: Options, storage: Storage, files: Sequence[SourceFile] = ()) -> Plan:
    # A table's layout is its own: only what says how people spell things carries over.
    spelling = ("encoding", "date_order", "timezone", "missing", "symbols")
    reader = _TableReader(Options(totals="keep", **{name: getattr(options, name) for name in spelling}), storage)
    tables = []
    for lookup in job.used_lookups:
        keys = {key: job.all_columns.get(key, Text()) for key in lookup.keys}
        added = {name: column for name, column in lookup.columns.items() if name in job.used}
        tables.append(reader.read(str(lookup.path), {key: _headed(key, c) for key, c in keys.items()}, added))
    plan = Plan(job, options, storage, tuple(tables))
    for text in reversed(options.lookup):  # one may need a key that an earlier one adds
        plan = replace(plan, lookups=(reader.read_named(text, plan.columns), *plan.lookups))
    return replace(plan, shadowed=_shadowed(plan, files))


def _shadowed(plan: Plan, files: Sequence[SourceFile]) -> frozenset[str]:
    """A late record may lie in another day's folder. So where one file has its own day, no folder is ruled out."""
    if plan.job.filter is None or not (files := [file for file in files if file.size and file.folder_columns]):
        return frozenset()
    context = BlockContext(plan, Block(()))
    if all(map(context.wants, files)):
        return frozenset()
    with contextlib.suppress(InputError):  # the run says so, if it needs the file
        rows = own_rows(next(filter(context.wants, files), files[0]), plan)
        return frozenset(Binder(plan, frozenset(plan.columns)).named_by(cell for row in rows for cell in row))
    return frozenset()


def _headed(name: str, column: Column, heading: str | None = None) -> Column:
    return replace(column, source=heading or heading_of(name, column), optional=False)


class _Numbering(BlockContext):
    """Keeps each record's line, to name a key that stands twice."""

    def __init__(self, plan: Plan, block: Block) -> None:
        super().__init__(plan, block)
        self.places: list[pl.DataFrame] = []

    def accept(self, converted: dict[str, Converted], records: Records, *more: object, **named: object) -> Batch:
        files = pl.Series([file.place for file in records.files]).gather(
            np.arange(len(records.files)).repeat(records.counts)
        )
        self.places.append(pl.DataFrame({"file": files, "line": records.lines(np.arange(len(files))).astype(np.int64)}))
        return super().accept(converted, records, *more, **named)  # type: ignore[arg-type]


class _TableReader:
    def __init__(self, options: Options, storage: Storage) -> None:
        self._options, self._storage = options, storage
        self._files = functools.cache(self._list)

    def read_named(self, text: str, wanted: Mapping[str, Column]) -> LookupTable:
        """The table of "FILE ON KEY", with those of the `wanted` columns that it has. KEY may be `ours = theirs`."""
        location, on = lookup_parts(text)
        pairs = [[name.strip().strip('"') for name in key.split("=", 1)] for key in on.split(",")]
        if not all(name for pair in pairs for name in pair):
            raise UsageError(f"--lookup {excerpt(redacted(text))} has an empty key")
        bare = Plan(Job(name="lookup", measures={"rows": Count()}), self._options, self._storage)
        rows = first_rows(self._files(location)[0], bare)
        theirs = {plain_heading(pair[-1]) for pair in pairs}
        header = next((row for row in rows if theirs <= set(map(plain_heading, row))), [])
        ours = {plain_heading(pair[0]) for pair in pairs}
        headings = [heading for heading in header if heading and plain_heading(heading) not in ours]
        offered = set(map(plain_heading, headings))
        added = {
            name: column
            for name, column in wanted.items()
            if not offered.isdisjoint(map(plain_heading, (heading_of(name, column), *column.aliases)))
        }
        names = [pair[0] if pair[0] in (FILE, PATH) else f"key {pair[0]}" for pair in pairs]
        table = self.read(
            location, {name: Text(source=pair[-1]) for name, pair in zip(names, pairs, strict=True)}, added
        )
        own: dict[str, Column] = {
            name: Text(source=pair[0]) for name, pair in zip(names, pairs, strict=True) if name not in (FILE, PATH)
        }
        return replace(table, headings=headings, own_keys=own if added else {}, yields_to_files=True)

    def read(self, location: str, keys: dict[str, Column], added: dict[str, Column]) -> LookupTable:
        files = self._files(location)
        columns = {name: _headed(name, column) for name, column in (keys | added).items()}
        numbered = {f"column {at}": column for at, column in enumerate(columns.values())}
        measures = {f"{name} filled": Count(where=pl.col(name).is_not_null()) for name in numbered}
        job = Job(name="lookup", columns=numbered, measures=measures, positional=False)
        context = _Numbering(Plan(job, self._options, self._storage), Block(files))
        parts: dict[str, list[Values]] = {name: [] for name in columns}
        for batch in read_block(context):
            if context.account.rejected:
                raise InputError(f"the lookup table has a bad record: {context.account.first_rejects()[0]}")
            if context.account.records > limits.LOOKUP_ROWS:
                raise InputError(f"a lookup table may have at most {limits.LOOKUP_ROWS:,} rows", redacted(location))
            for name, values in zip(columns, map(batch.columns.get, numbered), strict=True):
                parts[name].append(values.gather(np.arange(batch.rows)))  # type: ignore[union-attr]  # a copy
        if not context.account.records:
            raise InputError("the lookup table has no records", redacted(location))
        context.account.verify(self._options)

        key_values = comparable([_joined(parts[name]) for name in keys], list(keys.values()))
        if len(twice := key_values.select(~pl.struct(pl.all()).is_first_distinct()).to_series().arg_true()):
            key = ", ".join(excerpt(str(as_series(_joined(parts[name]))[twice[0]])) for name in keys)
            reason = f"the key {key} stands in the lookup table twice. Keep one row for it"
            raise InputError(reason, *pl.concat(context.places).row(twice[0]))
        blank = {name: context.readers[own].absent(1).values for name, own in zip(columns, numbered, strict=True)}
        found = {name: _joined([*parts[name], blank[name]]) for name in added}
        identity = [file.identity if file.sealed else object() for file in files], repr(columns)
        return LookupTable(redacted(location), identity, [], keys, {}, key_values, found, False)

    def _list(self, location: str) -> tuple[SourceFile, ...]:
        files = tuple(list_inputs([location], self._storage).files)
        if sum(file.size for file in files) > limits.LOOKUP_BYTES:
            limit = f"{limits.LOOKUP_BYTES // 2**20} MB"
            raise InputError(
                f"a lookup table may take at most {limit}. Make the larger one the input", redacted(location)
            )
        return files


def _joined(parts: list[Values]) -> Values:
    if times := [part for part in parts if isinstance(part, TimeColumn) and part.offsets is not None]:
        instants, offsets = times[0].instants.dtype, times[0].offsets.dtype  # type: ignore[union-attr]
        return TimeColumn(
            pl.concat([as_series(part).to_physical().cast(instants) for part in parts]),
            pl.concat([_offsets(part).cast(offsets) for part in parts]),
        )
    frames = [as_series(part).to_frame("value") for part in parts]
    series = pl.concat(frames, how="vertical_relaxed", rechunk=True).to_series()
    if series.dtype == pl.String:
        return DictionaryColumn(np.arange(len(series), dtype=np.int32), FixedBook(series))
    return series


def _offsets(part: Values) -> pl.Series:
    offsets = part.offsets if isinstance(part, TimeColumn) else None
    return pl.repeat(None, len(as_series(part)), eager=True) if offsets is None else offsets
