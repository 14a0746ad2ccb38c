"""JSON records -> the text of the fields that a job reads.

A record's keys are its header, so a column may be spelt differently from one record to the next, or be absent.
msgspec must be told the keys beforehand. They are learnt as they come: a strict decoder refuses a record with a
new key, and is then built anew. Where every record has every column under its own name, no other key can
matter, and a lax decoder skips them all.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np

from pipelines.model.columns import plain_heading

Path = tuple[str, ...]

# Keys may be data, such as ids. Past this many, a new one is noticed only if it is a column's exact name.
_MOST_KEYS = 500
_STEP_RECORDS = 1024  # their Python objects stay in the processor's cache
_ABSENT = msgspec.Raw(b"")
_ENCODER = msgspec.json.Encoder()
_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_UNNAMEABLE = re.compile(r'["\\\x00-\x1f]')  # in msgspec's structs
_REFUSALS = (msgspec.DecodeError, RecursionError, UnicodeDecodeError)
STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')  # it never goes back, so a long one costs no memory
# Python writes these, though JSON has no such words.
_NOT_FINITE = re.compile(rb"(%s)|(NaN|-?Infinity)" % STRING.pattern)


class Decoded(NamedTuple):
    cells: dict[str, bytes]  # for each column that any record has: a line of JSON a record, empty where absent
    failures: dict[int, str]


def fields_of(record: bytes, above: Path = ()) -> Iterator[Path]:
    """The path to each of a record's values that is no object."""
    for key, value in _OBJECT.decode(record).items():
        if memoryview(value)[:1] == b"{" and len(above) < 20:
            yield from fields_of(value, (*above, key))
        else:
            yield *above, key


def finite(record: bytes) -> bytes:
    return _NOT_FINITE.sub(lambda found: found[1] or (b"null" if found[2] == b"NaN" else b'"%s"' % found[2]), record)


class Fields:
    """Reads some columns, each given with its headings, the best first."""

    def __init__(self, headings: Mapping[str, Sequence[str]]) -> None:
        self._headings = headings
        self._plain = {plain_heading(heading) for names in headings.values() for heading in names}
        self.seen: set[str] = set()
        self._attributes: dict[Path, str] = {}  # every key met in the objects that may lead to a column
        self._paths: dict[str, list[Path]] = {name: [] for name in headings}
        self._decoders: dict[bool, msgspec.json.Decoder[Any]] = {}
        self._strict = self._knows_all = True

    def decode(self, text: bytes, starts: np.ndarray, ends: np.ndarray, whole_values: bool) -> Decoded:
        """The records text[start:end]. With `whole_values`, none of them can run on into the next."""
        steps: list[tuple[dict[str, bytes], bytes]] = []
        failures: dict[int, str] = {}
        for first in range(0, len(starts), _STEP_RECORDS):
            some = slice(first, first + _STEP_RECORDS)
            step = self._step(text, starts[some], ends[some], whole_values)
            steps.append((step.cells, b"\n" * len(starts[some])))
            failures |= {first + row: reason for row, reason in step.failures.items()}
        names = {name for cells, _ in steps for name in cells}
        return Decoded({name: b"".join(cells.get(name, absent) for cells, absent in steps) for name in names}, failures)

    def _step(self, text: bytes, starts: np.ndarray, ends: np.ndarray, whole_values: bool) -> Decoded:
        failures: dict[int, str] = {}
        try:
            rows = self._decoder().decode_lines(memoryview(text)[starts[0] : ends[-1]]) if whole_values else []
        except _REFUSALS:
            rows = []
        if len(rows) != len(starts):
            rows = self._one_by_one([text[s:e] for s, e in zip(starts.tolist(), ends.tolist(), strict=True)], failures)
        cells, complete = {}, True
        for name, paths in self._paths.items():
            found = [(path, lines) for path in paths if len(lines := self._lines(rows, path)) > len(rows)]
            if found:
                cells[name] = _first_present([lines for _, lines in found])
            complete = complete and bool(found) and self._rank(name, found[0][0]) == 0 and is_full(found[0][1])
        was_strict, self._strict = self._strict, not complete
        return Decoded(cells, failures) if complete or was_strict else self._step(text, starts, ends, whole_values)

    def _one_by_one(self, records: list[bytes], failures: dict[int, str]) -> list[Any]:
        rows: list[Any] = []
        unread = iter(records)
        while len(rows) < len(records):
            try:
                rows.extend(map(self._decoder().decode, unread))  # it keeps those before a failure
            except _REFUSALS:
                try:
                    rows.append(self._second_try(records[len(rows)]))
                except _REFUSALS as problem:
                    failures[len(rows)] = _reason(problem)
                    rows.append(None)
        return rows

    def _second_try(self, record: bytes) -> Any:
        record = finite(record.strip().removeprefix(b"\xef\xbb\xbf"))  # `cat` leaves BOMs within a file
        self._learn(record, ())
        return self._decoder().decode(record)

    def _learn(self, record: bytes, above: Path) -> None:
        for key, value in _OBJECT.decode(record).items():
            path, is_object = (*above, key), memoryview(value)[:1] == b"{"
            if len(self._attributes) >= _MOST_KEYS or _UNNAMEABLE.search(key):
                self._stop_learning()
                continue
            self._add(path)
            if is_object and self._leads_on(path):
                self._learn(value, path)
            elif len(self.seen) < _MOST_KEYS and plain_heading("".join(path)) not in self._plain:
                self.seen.update(map(".".join, fields_of(value, path) if is_object else [path]))

    def _stop_learning(self) -> None:
        self._knows_all = False
        for heading in (heading for names in self._headings.values() for heading in names):
            if not _UNNAMEABLE.search(heading):
                self._add((heading,))
                self._add(tuple(heading.split(".")))

    def _add(self, path: Path) -> None:
        if path in self._attributes:
            return
        if len(path) > 1:
            self._add(path[:-1])
        self._attributes[path] = f"field{len(self._attributes)}"
        self._decoders.clear()
        for name, paths in self._paths.items():
            if self._rank(name, path) is not None:
                paths.append(path)
                paths.sort(key=lambda path: (self._rank(name, path), path))

    def _rank(self, name: str, path: Path) -> int | None:
        """Lower for a better spelling of the column. `_id` is not one of `id`, since many records have both."""
        spelling, headings = ".".join(path), self._headings[name]
        for rank, heading in enumerate(headings):
            if plain_heading(spelling) == plain_heading(heading) and (spelling[:1] == "_") == (heading[:1] == "_"):
                return 2 * rank + (spelling != heading)
        return None

    def _leads_on(self, path: Path) -> bool:
        start = plain_heading("".join(path))
        return start not in self._plain and len(path) < 20 and any(plain.startswith(start) for plain in self._plain)

    def _decoder(self) -> msgspec.json.Decoder[Any]:
        strict = self._strict and self._knows_all
        if strict not in self._decoders:
            self._decoders[strict] = msgspec.json.Decoder(self._struct((), strict))
        return self._decoders[strict]

    def _struct(self, above: Path, strict: bool) -> Any:
        wanted = {path[:depth] for paths in self._paths.values() for path in paths for depth in range(len(path) + 1)}
        keys = [path for path in self._attributes if path[:-1] == above and (strict or path in wanted)]
        fields = [
            (self._attributes[path], self._struct(path, strict) | list | str | int | float | bool | None, None)
            if self._leads_on(path)
            else (self._attributes[path], msgspec.Raw, _ABSENT)
            for path in keys
        ]
        names = {self._attributes[path]: path[-1] for path in keys}
        return msgspec.defstruct("Record", fields, rename=names, forbid_unknown_fields=strict, gc=False)

    def _lines(self, rows: list[Any], path: Path) -> bytes:
        values: Any = rows
        for depth in range(1, len(path) + 1):
            values = map(getattr, values, repeat(self._attributes[path[:depth]]), repeat(_ABSENT))
        return _ENCODER.encode_lines(values)


def is_full(lines: bytes) -> bool:
    return not lines.startswith(b"\n") and b"\n\n" not in lines


def _first_present(columns: list[bytes]) -> bytes:
    if len(columns) == 1 or is_full(columns[0]):
        return columns[0]
    rows = zip(*(lines.split(b"\n") for lines in columns), strict=True)
    return b"\n".join(next(filter(None, cells), b"") for cells in rows)


def _reason(problem: Exception) -> str:
    if isinstance(problem, msgspec.ValidationError):
        return "it is not a JSON object" if str(problem).startswith("Expected `object`") else f"{problem}"
    if isinstance(problem, UnicodeDecodeError):
        return "it is not valid text; name the file's encoding with --encoding"
    cause = "it is nested too deeply" if isinstance(problem, RecursionError) else str(problem)
    cause = cause.removeprefix("JSON is malformed: ").replace("Input data was truncated", "it ends early")
    return f"it is not valid JSON ({cause})"
