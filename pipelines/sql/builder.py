"""The flags of `tallyflow group` -> a job like any other."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Iterator, Sequence

import polars as pl

from pipelines.errors import UsageError, excerpt
from pipelines.expressions.checking import row_dtype
from pipelines.model.columns import FILE, Text
from pipelines.model.job import Job
from pipelines.model.measures import BY_FLAG, Count, Distinct, Measure, Min
from pipelines.model.options import Options
from pipelines.sources.manifest import list_inputs
from pipelines.sources.storage import Storage
from pipelines.sql.inference import Inference
from pipelines.sql.parsing import Parsed, parse
from pipelines.sql.sample import Sample
from pipelines.sql.types import Kind, column_name

log = logging.getLogger("tallyflow")

_TIMES = {Kind.MOMENT: pl.Datetime("us"), Kind.DATE: pl.Date(), Kind.CLOCK: pl.Time()}


def group_job(
    inputs: Sequence[str],
    *,
    by: Sequence[str] = (),
    where: Sequence[str] = (),
    count: bool = False,
    measures: Sequence[tuple[str, str]] = (),
    options: Options | None = None,
    storage: Storage | None = None,
) -> Job:
    """`measures` are pairs such as ("sum", "price * qty AS revenue"). Run the job with the same `options`."""
    storage = storage or Storage({})
    sample = Sample(lambda: list_inputs(inputs, storage).files, options or Options(), storage)
    flags = dict.fromkeys([*(("by", text) for text in by), *(("where", text) for text in where), *measures])
    parsed = {}
    for flag, text in flags:
        with _blaming(flag, text):
            parsed[flag, text] = parse(text, sample)
    headings = [heading for found in parsed.values() for heading in found.headings]
    look = functools.cache(lambda asked: sample.kinds(asked, headings))
    inference = Inference(lambda asked: look(tuple(asked)), sample.options)
    draft = _Draft(inference)
    if count or not measures:
        draft.measures["count"] = Count()
    for (flag, text), found in parsed.items():
        with _blaming(flag, text):
            draft.add(flag, found)
    if not headings:
        _settle_header(inference, sample)
    job = draft.job(" ".join(f"--{flag} {text}" for flag, text in flags))
    if job.uses_file_name and FILE in sample.headings:
        log.warning("Here file is the file's name. For the column of that name, write '\"file\"'.")
    return job


def _settle_header(inference: Inference, sample: Sample) -> None:
    """A header is known by the columns in use, and a bare count uses none."""
    if named := [name for name in sample.options.columns or () if name != "_"]:
        inference.columns[column_name(named[0], Kind.TEXT)] = Text()
    else:
        log.warning("A text file's first line is taken for its header. If there is none, pass --columns.")


@contextlib.contextmanager
def _blaming(flag: str, text: str) -> Iterator[None]:
    try:
        yield
    except UsageError as mistake:
        raise UsageError(f"--{flag} {excerpt(text)}: {mistake}") from None
    except pl.exceptions.PolarsError as problem:
        raise UsageError(f"--{flag} {excerpt(text)}: {str(problem).splitlines()[0]}") from None


class _Draft:
    def __init__(self, inference: Inference) -> None:
        self._inference = inference
        self._keys: dict[str, pl.Expr] = {}
        self._filters: list[pl.Expr] = []
        self._times: dict[str, pl.DataType] = {}
        self.measures: dict[str, Measure] = {}

    def add(self, flag: str, parsed: Parsed) -> None:
        term = self._inference.term(parsed.node)
        if flag == "where":
            self._filters.append(self._checked(term.read(Kind.TRUTH), "true or false", Kind.TRUTH))
            return
        name = parsed.name if flag == "by" else f"{parsed.name}_{flag}"
        if name in self._keys or name in self.measures:
            raise UsageError(f"the result already has a column {excerpt(name)}; add AS and another name")
        if flag == "by":
            self._keys[name] = self._checked(term.read(term.kind or Kind.TEXT), "", *Kind)
            return
        measure = BY_FLAG[flag]
        if measure is Distinct:
            value = self._checked(term.read(term.kind or Kind.TEXT), "", *Kind)
        elif issubclass(measure, Min) and (kind := term.kind or self._inference.ordered_kind([term])) in _TIMES:
            value = self._checked(term.read(kind), kind.value, kind).cast(pl.Int64)  # the engine ranks numbers
            self._times[name] = _TIMES[kind]
        else:
            value = self._checked(term.read(Kind.NUMBER), "numbers", Kind.NUMBER, Kind.TRUTH)
        self.measures[name] = measure(value)

    def _checked(self, value: pl.Expr, needed: str, *kinds: Kind) -> pl.Expr:
        kind = Kind.of(row_dtype(value, self._inference.schema, "it"))
        if kind not in kinds:
            raise UsageError(f"it must give {needed}, not {kind.value}")
        return value

    def job(self, description: str) -> Job:
        return Job(
            name="group",
            description=description,
            columns=self._inference.columns,
            where=functools.reduce(pl.Expr.and_, self._filters) if self._filters else None,
            key=[key.alias(name) for name, key in self._keys.items()],
            measures=self.measures,
            finish=functools.partial(_with_times, self._times) if self._times else None,
            positional=False,
        )


def _with_times(dtypes: dict[str, pl.DataType], table: pl.DataFrame) -> pl.DataFrame:
    """Numbers as times again, and as days where all are midnight."""
    for name, dtype in dtypes.items():
        times = table[name].cast(pl.Int64).cast(dtype)
        are_days = dtype == pl.Datetime and (times == times.dt.truncate("1d")).all()
        table = table.with_columns(times.dt.date() if are_days else times)
    return table
