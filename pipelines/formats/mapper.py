"""A scan of lines -> a batch of the pairs that a Python mapper emits. A record is a line."""

from __future__ import annotations

import base64
import itertools
import json
import pickle
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import cloudpickle
import numpy as np
import polars as pl

from pipelines.errors import UsageError, excerpt, printable
from pipelines.formats.context import BlockContext, Plan
from pipelines.formats.scanning.scanner import Scan
from pipelines.formats.scanning.text_format import TextFormat
from pipelines.model.columns import Text
from pipelines.model.job import takes_file
from pipelines.sources.manifest import SourceFile
from pipelines.sources.streams import Content
from pipelines.values.batch import Batch
from pipelines.values.cells import Converted

_LINES_PER_BEAT = 128  # a slow mapper can take minutes over one batch


class Mapper(TextFormat):
    batch_bytes = 2**17  # its pairs are Python objects

    @classmethod
    def recognises(cls, file: SourceFile, content: Content, plan: Plan) -> bool:
        return plan.job.mapper is not None

    def batch(self, scan: Scan) -> Batch:
        return _mapped_batch(scan, self.context)

    def first_rows(self, file: SourceFile, content: Content) -> list[list[str]]:
        return [list(self.context.plan.job.columns)]


def _mapped_batch(scan: Scan, context: BlockContext) -> Batch:
    pairs: list[Any] = []
    ends: list[int] = []  # how many pairs there are after each line
    failures: dict[int, str] = {}
    lines: list[bytes] = []
    stops = [*(segment.start for segment in scan.segments[1:]), scan.cuts[-1] + 1]
    for segment, stop in zip(scan.segments, stops, strict=True):
        more = scan.text[segment.start : stop].tobytes().splitlines()
        mapper = _for_file(context.plan.job.mapper, segment.file.stem)
        for at in range(0, len(more), _LINES_PER_BEAT):
            _map_lines(mapper, more[at : at + _LINES_PER_BEAT], pairs, ends, failures)
            context.beat()
        context.account.entry(segment.file.name).records += len(more)
        lines += more

    converted = _convert(pairs, context)
    pairs_per_line = np.diff(ends, prepend=0)
    bad = pl.DataFrame({"row": list(failures), "reason": list(failures.values())}, {"row": int, "reason": str})
    if (cells := context.bad_cells(converted)) is not None:
        by_line = cells.with_columns(row=np.searchsorted(ends, cells["row"].to_numpy(), side="right"))
        bad = pl.concat([bad, by_line], how="diagonal").unique("row", keep="first")
    is_bad = np.zeros(len(lines), bool)
    if len(bad):
        bad = bad.sort("row").with_columns([] if "column" in bad else pl.lit(None).alias("column"))
        is_bad[bad["row"].to_numpy()] = True
        context.reject(bad, scan.origins())
    context.account.filtered += int(((pairs_per_line == 0) & ~is_bad).sum())
    first_pairs = np.array([0, *ends])[[*(segment.first_record for segment in scan.segments), len(lines)]]
    bad_pairs = np.flatnonzero(is_bad.repeat(pairs_per_line)) if cells is not None else None
    return context.without(bad_pairs, converted, [s.file for s in scan.segments], np.diff(first_pairs).tolist())


def _for_file(mapper: Any, file: str) -> Callable[[str], Any]:
    if takes_file(mapper):
        return lambda line: mapper(line, file=file)
    return mapper


def _map_lines(
    mapper: Callable[[str], Any], lines: list[bytes], pairs: list[Any], ends: list[int], failures: dict[int, str]
) -> None:
    for line in lines:
        try:
            pairs += mapper(line.decode()) or ()
        except MemoryError:
            raise
        except (Exception, SystemExit) as problem:
            del pairs[ends[-1] if ends else 0 :]
            if isinstance(problem, UnicodeDecodeError) and problem.object == line:
                failures[len(ends)] = "it is not valid text; name the file's encoding with --encoding"
            else:
                failures[len(ends)] = f"the mapper raised {type(problem).__name__}: {str(problem)[:200]}"
        ends.append(len(pairs))


def _convert(pairs: list[Any], context: BlockContext) -> dict[str, Converted]:
    job = context.plan.job
    keys, values = _unzip(pairs, 2, "(key, value) pairs")
    if job.reducer:
        packed = {"key": _packed(keys, _key_as_json), "value": _packed(values, _value_as_pickle)}
        return {name: Converted(series, None, None) for name, series in packed.items()}
    *key_names, _ = job.columns
    parts = [keys] if len(key_names) == 1 else _unzip(keys, len(key_names), f"keys ({', '.join(key_names)})")
    converted = {}
    for (name, column), items in zip(job.columns.items(), [*parts, values], strict=True):
        if name in job.used:
            series = _series(items)
            if isinstance(column, Text):  # exactly as emitted, like Hadoop's
                converted[name] = Converted(series.cast(pl.String).fill_null(""), None, None)
            else:
                converted[name] = context.readers[name].read_series(series, ".")
    return converted


def _unzip(items: list[Any], size: int, what: str) -> list[list[Any]]:
    if size and not (set(map(type, items)) <= {tuple, list} and set(map(len, items)) <= {size}):
        for item in items:
            if not isinstance(item, tuple | list) or len(item) != size:
                raise UsageError(
                    f"the mapper must yield {what}, not {printable(repr(item)[:80])}; write `yield key, value`"
                )
    return [list(map(itemgetter(at), items)) for at in range(size)]


def _uniform(items: list[Any]) -> pl.Series | None:
    """The items as a column, if they are all text or all whole numbers that fit one."""
    kinds = set(map(type, items))
    try:
        return pl.Series(items, dtype=pl.String if kinds == {str} else pl.Int64) if kinds in ({str}, {int}) else None
    except (OverflowError, TypeError, ValueError):
        return None


def _series(items: list[Any]) -> pl.Series:
    if (series := _uniform(items)) is not None:
        return series
    if several := next((item for item in items if isinstance(item, tuple | list | dict)), None):
        raise UsageError(
            f"the mapper yielded {excerpt(repr(several))} for one column. "
            "Declare `columns`, one for each part of the key and one for the value, or give the job a reducer"
        )
    texts = ("" if item is None else str(int(item) if isinstance(item, bool) else item) for item in items)
    return pl.Series([text.encode(errors="backslashreplace").decode() for text in texts], dtype=pl.String)


# For a reducer, keys and values travel as text: a letter for the type, and then the item.


def _key_as_json(key: Any) -> str:
    try:
        return "j" + json.dumps(key, sort_keys=True)
    except (TypeError, ValueError):
        raise UsageError(f"a key must be text, a number, None or a tuple of those: {excerpt(repr(key))}") from None


def _value_as_pickle(value: Any) -> str:
    try:
        return "p" + base64.b64encode(cloudpickle.dumps(value)).decode()
    except Exception as problem:
        raise UsageError(f"the mapper's value {excerpt(repr(value))} cannot be pickled: {problem}") from None


def _packed(items: list[Any], pack_other: Callable[[Any], str]) -> pl.Series:
    if (series := _uniform(items)) is not None:
        return ("s" if series.dtype == pl.String else "i") + series.cast(pl.String)
    letters = {str: "s", int: "i"}
    packed = [letters[type(item)] + str(item) if type(item) in letters else pack_other(item) for item in items]
    return pl.Series(packed, dtype=pl.String)


def unpacked(text: str) -> Any:
    letter, item = text[0], text[1:]
    if letter == "p":
        return pickle.loads(base64.b64decode(item))
    return item if letter == "s" else int(item) if letter == "i" else _tuples(json.loads(item))


def repeated(text: str, times: int) -> Any:
    """A packed value `times` over. Each is its own object, in case the reducer changes it."""
    return map(unpacked, itertools.repeat(text, times)) if text[0] == "p" else itertools.repeat(unpacked(text), times)


def _tuples(item: Any) -> Any:
    return tuple(map(_tuples, item)) if isinstance(item, list) else item
