"""A scan of lines -> a batch of the pairs that a Python mapper emits. A record is a line."""

from __future__ import annotations

import itertools
import json
import pickle
from collections.abc import Callable, Iterator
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
from pipelines.values.batch import Batch, Converted, DictionaryColumn

_LINES_PER_BEAT = 128  # a slow mapper can take minutes over one batch
_KEY_ENCODER = json.JSONEncoder(sort_keys=True)
_IMMUTABLE = (str, int, float)


class Mapper(TextFormat):
    batch_bytes = 2**17  # its pairs are Python objects

    def __init__(self, context: BlockContext) -> None:
        super().__init__(context)
        self._books = _Items(_dumped_key), _Items(_dumped_value)

    @classmethod
    def recognises(cls, file: SourceFile, content: Content, plan: Plan) -> bool:
        return plan.job.mapper is not None

    def batch(self, scan: Scan) -> Batch:
        return _mapped_batch(scan, self.context, self._books)

    def first_rows(self, file: SourceFile, content: Content) -> list[list[str]]:
        return [list(self.context.plan.job.columns)]


def _mapped_batch(scan: Scan, context: BlockContext, books: tuple[_Items, _Items]) -> Batch:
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

    converted = _convert(pairs, context, books)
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


def _convert(pairs: list[Any], context: BlockContext, books: tuple[_Items, _Items]) -> dict[str, Converted]:
    job = context.plan.job
    keys, values = _unzip(pairs, 2, "(key, value) pairs")
    if job.reducer:
        return {"key": books[0].coded(keys), "value": books[1].coded(values)}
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


class _Items(dict[Any, int]):
    """A code for each of the Python objects that go to a reducer. Each different one is serialized once."""

    def __init__(self, serialize: Callable[[Any], bytes]) -> None:
        self._serialize, self._serialized = serialize, list[bytes]()

    def __missing__(self, item: Any) -> int:
        self._serialized.append(item if isinstance(item, bytes) else self._serialize(item))
        return self.setdefault(item, len(self))

    @property
    def size(self) -> int:
        return len(self)

    @property
    def values(self) -> pl.Series:  # type: ignore[override]
        return pl.Series(self._serialized, dtype=pl.Binary)

    def coded(self, items: list[Any]) -> Converted:
        if not set(map(type, items)) <= {str, int}:  # others may not hash, or be equal as 1 and True are
            items = [item if type(item) in (str, int) else self._serialize(item) for item in items]
        codes = np.fromiter(map(self.__getitem__, items), np.int32, len(items))
        return Converted(DictionaryColumn(codes, self), None, None)


def _dumped_key(key: Any) -> bytes:
    """JSON, in which equal keys are equal bytes."""
    try:
        return _KEY_ENCODER.encode(key).encode()
    except (TypeError, ValueError):
        raise UsageError(f"a key must be text, a number, None or a tuple of those: {excerpt(repr(key))}") from None


def _dumped_value(value: Any) -> bytes:
    try:
        return (pickle if type(value) in _IMMUTABLE else cloudpickle).dumps(value)
    except Exception as problem:
        raise UsageError(f"the mapper's value {excerpt(repr(value))} cannot be pickled: {problem}") from None


def loaded_key(dumped: bytes) -> Any:
    return _tuples(json.loads(dumped.decode()))


def loaded_values(dumped: bytes, times: int) -> Iterator[Any]:
    """A value `times` over. Each is its own object, in case the reducer changes it."""
    value = pickle.loads(dumped)
    if type(value) in _IMMUTABLE:
        return itertools.repeat(value, times)
    return itertools.chain([value], map(pickle.loads, itertools.repeat(dumped, times - 1)))


def _tuples(item: Any) -> Any:
    return tuple(map(_tuples, item)) if isinstance(item, list) else item
