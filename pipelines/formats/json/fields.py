"""JSON records -> where the values of a job's columns stand.

A record's keys are its header, so a column may be spelt differently from one record to the next, or be absent.
Keys are judged as they come. A batch that brings one which matters is walked again.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pipelines.kernels.code_table import KeyTable
from pipelines.kernels.cuts import MARGIN
from pipelines.kernels.json_cells import write_cells
from pipelines.kernels.json_values import TOP
from pipelines.model.columns import plain_heading
from pipelines.values.cells import Cells

KeyPath = tuple[str, ...]

# Keys may be data, such as ids. Past this many, the table starts afresh.
_MOST_KEYS = 2**17
_MOST_SEEN = 500
_DEEPEST_FIELD = 20


class Spans(NamedTuple):
    text: np.ndarray
    columns: dict[str, np.ndarray]  # for each column that any record has: each one's start and end, or zeros
    faults: np.ndarray

    def cells(self, name: str, numeric: bool = False, mark: str = ".") -> Cells:
        spans = self.columns[name]
        text = np.zeros(int(spans[:, 1].sum() - spans[:, 0].sum()) + len(spans) + 2 * MARGIN, np.uint8)
        cuts = np.full(len(spans) + 1, MARGIN - 1, np.int32)
        write_cells(self.text, spans.ravel(), numeric, ord(mark), text, cuts)
        return Cells(text, cuts, np.arange(len(spans), dtype=np.int32), 0)


class _Field(NamedTuple):
    """A key that holds a column or may lead to one."""

    path: KeyPath
    output: int  # of the kernel
    parent: _Field | None


def paths_in(record: bytes) -> list[KeyPath] | None:
    """The path to each of a record's values that is no object, or None if it is no JSON object."""

    def paths(members: dict[str, Any], above: KeyPath) -> Iterator[KeyPath]:
        for key, value in members.items():
            leads_on = isinstance(value, dict) and len(above) < _DEEPEST_FIELD
            yield from paths(value, (*above, _encodable(key))) if leads_on else [(*above, _encodable(key))]

    try:
        members = json.loads(record.decode("utf-8-sig", "replace"), parse_int=str)
    except (ValueError, RecursionError):
        return None
    return list(paths(members, ())) if isinstance(members, dict) else None


def _encodable(key: str) -> str:
    """An escape can spell half a character."""
    return key.encode(errors="replace").decode()


class Fields:
    """Finds some columns, each given with its headings, the best first. `seen` are some of the other fields."""

    def __init__(self, headings: Mapping[str, Sequence[str]]) -> None:
        self._headings = headings
        self._plain = {plain_heading(heading) for names in headings.values() for heading in names}
        self._starts = {plain[:size] for plain in self._plain for size in range(len(plain) + 1)}
        self.seen: set[str] = set()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._keys = KeyTable()
        self._by_code: dict[int, _Field] = {}
        self._by_path: dict[KeyPath, _Field] = {}
        self._spellings: dict[str, list[_Field]] = {name: [] for name in self._headings}

    def find(self, text: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Spans:
        """In the records text[start:end]."""
        if self._keys.count > _MOST_KEYS:
            self._start_afresh()
        before = self._keys.count
        while True:
            known = self._keys.count
            spans, faults = self._keys.find_values(text, starts, ends, len(self._by_path))
            if not self._judge(known):
                break
        if self._keys.count > before:
            for path in paths_in(text[starts[0] : ends[0]].tobytes()) or ():
                self._saw(path)
        if faults.any():
            spans[:, faults != 0] = 0
        for field in self._by_path.values():
            if field.parent:  # of a key that stands twice, the last counts
                spans[field.output, spans[field.output, :, 0] < spans[field.parent.output, :, 0]] = 0
                spans[field.output, spans[field.parent.output, :, 1] == 0] = 0
        found: dict[str, Any] = {}
        for name, fields in self._spellings.items():
            for own in (spans[field.output] for field in fields if spans[field.output].any()):
                found[name] = np.where(found[name][:, 1:] > 0, found[name], own) if name in found else own
        return Spans(text, found, faults)

    def _judge(self, known: int) -> bool:
        """Whether any key matters, from the code `known` on."""
        keys, before = self._keys, len(self._by_code)
        if keys.count == known:
            return False
        quoted = (keys.store[a:b].tobytes() for a, b in pairwise(keys.offsets[known : keys.count + 1].tolist()))
        names = json.loads((b"[%s]" % b",".join(quoted)).decode(errors="replace"))
        for code, (name, above) in enumerate(zip(names, keys.parents()[known:].tolist(), strict=True), known):
            parent = None if above == TOP else self._by_code[above]
            path = (*(parent.path if parent else ()), _encodable(name))
            if self._matters(path):
                self._by_code[code] = self._by_path.get(path) or self._enter(path, parent)
                keys.outputs[code] = self._by_code[code].output + 1
            else:
                self._saw(path)
        return len(self._by_code) > before

    def _matters(self, path: KeyPath) -> bool:
        if len(path) > _DEEPEST_FIELD or plain_heading("".join(path)) not in self._starts:
            return False
        # A key such as "-" has no plain form, and would bring the fields within it up a level.
        spelt = (f"{heading}." for names in self._headings.values() for heading in names)
        return bool(plain_heading(path[-1])) or any(heading.startswith(".".join(path) + ".") for heading in spelt)

    def _enter(self, path: KeyPath, parent: _Field | None) -> _Field:
        field = self._by_path[path] = _Field(path, len(self._by_path), parent)
        for name, fields in self._spellings.items():
            if self._rank(name, path) is not None:
                fields.append(field)
                fields.sort(key=lambda field: (self._rank(name, field.path), field.path))
        return field

    def _saw(self, path: KeyPath) -> None:
        if len(self.seen) < _MOST_SEEN and plain_heading("".join(path)) not in self._plain:
            self.seen.add(".".join(path))

    def _rank(self, name: str, path: KeyPath) -> int | None:
        """Lower for a better spelling of the column. `_id` is not one of `id`, since many records have both."""
        spelling, headings = ".".join(path), self._headings[name]
        for rank, heading in enumerate(headings):
            if plain_heading(spelling) == plain_heading(heading) and (spelling[:1] == "_") == (heading[:1] == "_"):
                return 2 * rank + (spelling != heading)
        return None
