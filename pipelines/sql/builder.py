"""The flags of `tallyflow group` -> a job like any other."""

from __future__ import annotations

import functools
import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import polars as pl

from pipelines.errors import UsageError, excerpt
from pipelines.expressions.checking import row_dtype
from pipelines.model.columns import FILE, Text
from pipelines.model.job import Job
from pipelines.model.measures import BY_FLAG, Count, Distinct, Measure, Min, Quantile
from pipelines.model.options import Options
from pipelines.sources.listing import list_inputs
from pipelines.sources.manifest import Manifest
from pipelines.sources.storage import Storage
from pipelines.sql.flags import Flag, Parsed, parse_all
from pipelines.sql.kinds import DATED, DAY, TIMED, Kind
from pipelines.sql.sample import Sample
from pipelines.sql.terms import Columns, Term
from pipelines.workspace.request import Location, Request, make_request
from pipelines.workspace.settings import Workspace

log = logging.getLogger("tallyflow")

PERCENTILE = "percentile"
_SHARE = re.compile(r"\s*[pP]?(100|[0-9]{1,2}(?:\.[0-9]+)?)%?:(.+)", re.DOTALL)


def flags_among(arguments: dict[str, Any]) -> dict[str, Any]:
    """Takes the flags out of a Python call's arguments, which leaves its options. Each is a text or a list."""
    texts = {name: arguments.pop(name) for name in list(arguments) if name in ("by", "where", PERCENTILE, *BY_FLAG)}
    lists = {name: [given] if isinstance(given, str) else list(given) for name, given in texts.items()}
    flags = {"by": lists.pop("by", []), "where": lists.pop("where", []), "count": arguments.pop("count", False)}
    return flags | {"measures": [(flag, text) for flag, given in lists.items() for text in given]}


def group_request(
    inputs: Location | Iterable[Location],
    output: Location | None,
    options: Mapping[str, object],
    storage_options: Mapping[str, Any] | None = None,
    **flags: Any,
) -> Request:
    """The run that some `flags`, which are those of `group_job`, ask for."""
    unbuilt = Job(name="group", measures={"count": Count()})
    request = make_request(Workspace.find(), unbuilt, inputs, output, options, storage_options)
    manifest = list_inputs(request.inputs, request.storage)
    job = group_job(manifest, options=request.options, storage=request.storage, **flags)
    return replace(request, job=job, manifest=manifest)


def group_job(
    inputs: Sequence[str] | Manifest,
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
    manifest = inputs if isinstance(inputs, Manifest) else list_inputs(inputs, storage)
    sample = Sample(manifest.files, options or Options(), storage)
    given = dict.fromkeys([*(("by", text) for text in by), *(("where", text) for text in where), *measures])
    flags = [_flag(*pair) for pair in given]
    parsed = parse_all(flags, sample)
    sample.beside = list(dict.fromkeys(heading for found in parsed.values() for heading in found.headings))
    draft = _Draft(Columns(sample))
    if count or not measures:
        draft.measures["count"] = Count()
    for flag in flags:
        with flag.blamed():
            draft.add(flag.flag, parsed[flag])
    if not sample.beside:
        draft.settle_header()
    job = draft.job(" ".join(f"--{flag} {text}" for flag, text in given))
    if job.uses_file_name and any(FILE in row for row in sample.rows):
        log.warning("Here file is the file's name. For the column of that name, write '\"file\"'.")
    return job


def _flag(flag: str, text: str) -> Flag:
    """A percentile's share moves from its text to its flag."""
    if flag != PERCENTILE:
        return Flag(flag, text)
    if not (found := _SHARE.fullmatch(text)):
        raise UsageError(f"--{PERCENTILE} takes a share from 0 to 100 and a column, such as 95:ms, not {excerpt(text)}")
    return Flag(f"{PERCENTILE} {found[1]}", found[2])


class _Draft:
    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._keys: dict[str, pl.Expr] = {}
        self._filters: list[pl.Expr] = []
        self._times: list[str] = []
        self.measures: dict[str, Measure] = {}

    def add(self, flag: str, parsed: Parsed) -> None:
        term = self._term(parsed)
        if flag == "where":
            self._filters.append(self._checked(term.read(Kind.TRUTH)))
            return
        flag, _, share = flag.partition(" ")
        name = parsed.name if flag == "by" else f"{parsed.name}_{f'p{share}' if share else flag}"
        if name in self._keys or name in self.measures:
            raise UsageError(f"the result already has a column {excerpt(name)}; add AS and another name")
        if flag == "by":
            self._keys[name] = self._checked(self._columns.natural(term))
            return
        measure: Callable[[pl.Expr], Measure] = BY_FLAG.get(flag) or functools.partial(
            Quantile, fraction=float(Decimal(share) / 100)
        )
        if measure is Distinct:
            value = self._distinct(term)
        elif isinstance(measure, type) and issubclass(measure, Min):
            kind = term.kind or self._columns.ranked([term])
            value = term.read(Kind.NUMBER if kind == Kind.DAYS else kind)
            self._times += [name] * (term.kind is None and kind in DATED | TIMED)
        else:
            is_duration = term.kind in TIMED or any(map(self._columns.sample.shows_durations, term.open))
            value = term.read(Kind.DURATION if is_duration else Kind.NUMBER)
        self.measures[name] = measure(self._checked(value))

    def settle_header(self) -> None:
        """A header is known by the columns in use, and a bare count uses none."""
        if named := [name for name in self._columns.sample.options.columns or () if name != "_"]:
            self._columns.read(named[0], Text())
        else:
            log.warning("A text file's first line is taken for its header. If there is none, pass --columns.")

    def job(self, description: str) -> Job:
        return Job(
            name="group",
            description=description,
            columns=self._columns.declared,
            where=functools.reduce(pl.Expr.and_, self._filters) if self._filters else None,
            key=[key.alias(name) for name, key in self._keys.items()],
            measures=self.measures,
            finish=functools.partial(_as_written, tuple(self._times)) if self._times else None,
            positional=False,
        )

    def _term(self, parsed: Parsed) -> Term:
        if parsed.tree is None:
            return self._columns.term(parsed.name, built_in=not parsed.headings)
        from pipelines.sql.translation import Translator

        return Translator(self._columns).term(parsed.tree)

    def _distinct(self, term: Term) -> pl.Expr:
        """Times with offsets are counted as instants, however they are spelt."""
        if term.kind is None and any(map(self._columns.sample.shows_offsets, term.open)):
            return term.read(Kind.MOMENT)
        return self._columns.natural(term)

    def _checked(self, value: pl.Expr) -> pl.Expr:
        row_dtype(value, self._columns.schema, "it")
        return value


def _as_written(names: Sequence[str], table: pl.DataFrame) -> pl.DataFrame:
    """The extremes of columns that turn out to hold only days, or only times of day, as those."""
    for times in table.select(names):
        if times.dtype == pl.Datetime and (times == times.dt.truncate("1d")).all():
            table = table.with_columns(times.dt.date())
        elif times.dtype == pl.Duration and times.dt.total_microseconds().is_between(0, DAY - 1).all():
            table = table.with_columns(times.dt.total_nanoseconds().cast(pl.Time))
    return table
