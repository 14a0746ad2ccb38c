"""Streams -> a scan: a batch of text with the cuts of its records. Every text input comes through here."""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from pipelines import limits
from pipelines.errors import InputError
from pipelines.formats.records import Records
from pipelines.formats.scanning.dialect import LINES, Dialect, Splitting, byte_kinds, watch_for
from pipelines.kernels.cuts import CR, ENDS_RECORD, LF, MARGIN, count_lines
from pipelines.kernels.records import ASIDE_SIZE, find_records
from pipelines.sources.manifest import SourceFile
from pipelines.sources.streams import Stream
from pipelines.values.cells import decoded

STEP_BYTES = 2**20  # read and cut at once, while it is in the processor's cache
# A batch ends at either bound: large enough that Python's share of the time is small.
BATCH_BYTES = 2**25
_BATCH_ROWS = 1_600_000
_OVERSHOOT = 2**10
_NO_STOP = 2**62
# Those of earlier blocks, whose pages are already mapped.
_spare_buffers: collections.deque[tuple[np.ndarray, ...]] = collections.deque(maxlen=os.cpu_count())


@dataclass
class Piece:
    """A stretch of one file. `position` and `lines` advance as it is read."""

    file: SourceFile
    position: int
    stop: int | None
    lines: int


class Segment(NamedTuple):
    """Where a piece's text and records begin in a scan."""

    file: SourceFile
    start: int
    lines_before: int
    first_record: int


@dataclass
class Scan:
    """Views of the scanner's buffers, good until it reads on."""

    dialect: Dialect
    text: np.ndarray
    cuts: np.ndarray
    records: np.ndarray  # the index of each record's first cut
    aside: np.ndarray  # kind, first cut and last cut of each row that is not a record
    segments: list[Segment]

    def origins(self, first_cuts: np.ndarray | None = None) -> Records:
        """Where the records are from, or other rows that start at these cuts."""
        if first_cuts is None:
            cuts, firsts = self.records, [segment.first_record for segment in self.segments]
        else:
            cuts = first_cuts
            firsts = np.searchsorted(self.cuts[cuts] + 1, [segment.start for segment in self.segments]).tolist()
        return Records(
            [segment.file for segment in self.segments],
            [last - first for first, last in itertools.pairwise([*firsts, len(cuts)])],
            lambda rows: self.places(cuts[rows])[1],
            lambda rows: self.texts(cuts[rows], self.last_cuts(cuts[rows])),
        )

    def texts(self, first_cuts: np.ndarray, last_cuts: np.ndarray) -> pl.Series:
        """The start of each of some rows, which are in order."""
        starts = self.cuts[first_cuts] + 1
        ends = np.minimum(self.cuts[last_cuts], starts + 4 * limits.REJECT_CHARACTERS)
        # Only the rows' own bytes go to Polars, whose allocator would hold on to copies of whole batches.
        stretches = np.diff(np.column_stack([starts, ends]).ravel(), prepend=0)
        wanted = np.tile([False, True], len(starts)).repeat(stretches)
        bounds = np.cumsum(np.append(0, ends - starts))
        return decoded(self.text[: len(wanted)][wanted], bounds[:-1], bounds[1:])[0].str.strip_suffix("\r")

    def last_cuts(self, first_cuts: np.ndarray) -> np.ndarray:
        ends = np.flatnonzero(byte_kinds(self.dialect.splitting)[self.text[self.cuts]] & ENDS_RECORD)
        return ends[np.searchsorted(ends, first_cuts, side="right")]

    def places(self, first_cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The segment and the line number of each row."""
        positions = self.cuts[first_cuts] + 1
        line_ends = np.empty(self.cuts[-1] + MARGIN, np.int32)
        line_ends = line_ends[1 : LINES.find_cuts(self.text, MARGIN, self.cuts[-1] + 1, line_ends)[0] + 1]
        starts = [segment.start for segment in self.segments]
        first_lines = [segment.lines_before + 1 for segment in self.segments] - np.searchsorted(line_ends, starts)
        segments = np.searchsorted(starts, positions, side="right") - 1
        return segments, first_lines[segments] + np.searchsorted(line_ends, positions)


def _take_buffers(size: int) -> tuple[np.ndarray, ...]:
    """For text, cuts, records and rows set aside, at their worst. Pages that are never touched cost nothing."""
    with contextlib.suppress(IndexError):
        if len((buffers := _spare_buffers.pop())[0]) == size:
            return buffers
    return np.zeros(size, np.uint8), *(np.empty(n, np.int32) for n in (size, size, ASIDE_SIZE * size // 2))


class Scanner:
    """Gathers the records of one piece after another into batches."""

    def __init__(self, batch_bytes: int | None = None) -> None:
        self._batch_bytes = batch_bytes or BATCH_BYTES
        size = self._batch_bytes + limits.RECORD_BYTES + STEP_BYTES + 4 * MARGIN
        self._text, self._cuts, self._records, self._aside = buffers = _take_buffers(size)
        weakref.finalize(self, _spare_buffers.append, buffers)
        self._dialect = Dialect(LINES)
        self._clear()

    def _clear(self) -> None:
        self._used, self._cut, self._record_count, self._aside_count = MARGIN, 0, 0, 0
        self._segments: list[Segment] = []

    def flush(self) -> Iterator[Scan]:
        """Hand over what has been gathered."""
        if self._cut:
            yield Scan(
                self._dialect,
                self._text,
                self._cuts[: self._cut + 1],
                self._records[: self._record_count],
                self._aside[: ASIDE_SIZE * self._aside_count].reshape(-1, ASIDE_SIZE),
                self._segments,
            )
        self._clear()

    def feed(self, piece: Piece, dialect: Dialect, stream: Stream, read_ahead: bytes) -> Iterator[Scan]:
        """Scan a piece whose bytes are `read_ahead` and then the rest of `stream`."""
        if dialect != self._dialect:
            yield from self.flush()
            self._dialect = dialect
        text, ahead = self._text, memoryview(read_ahead)
        stop = _NO_STOP if piece.stop is None else piece.stop
        pending = 0  # bytes after `_used` that belong to a record whose end has not come yet
        self._segments.append(Segment(piece.file, self._used, piece.lines, self._record_count))
        while piece.position < stop:
            end = self._used + pending
            wanted = max(pending, min(STEP_BYTES, self._batch_bytes, stop - piece.position + _OVERSHOOT))
            wanted = min(wanted, limits.RECORD_BYTES + 2 - pending)
            count = min(wanted, len(ahead))
            text[end : end + count], ahead = ahead[:count], ahead[count:]
            while count < wanted and (more := stream.readinto(text[end + count : end + wanted].data)):
                count += more
            end += count
            at_end = count < wanted
            if at_end and end > self._used and text[end - 1] != LF:
                text[end] = LF
                end += 1
            text[end] = 0
            pending = self._consume(piece, end, stop, at_end)
            if self._used > self._batch_bytes or self._record_count + self._aside_count > _BATCH_ROWS:
                rest = text[self._used : self._used + pending].copy()
                yield from self.flush()
                text[self._used : self._used + pending] = rest
                self._segments.append(Segment(piece.file, self._used, piece.lines, 0))
            if at_end:
                return

    def _consume(self, piece: Piece, end: int, stop: int, at_end: bool) -> int:
        """Take the whole records of text[_used:end], and return how many bytes are left."""
        text, dialect, start = self._text, self._dialect, self._used
        visible = end - int(end > start and text[end - 1] == CR)  # an LF may follow it
        last, lines, opened, flawed = dialect.splitting.find_cuts(text, start, visible, self._cuts, self._cut)
        self._cut, self._record_count, self._aside_count = find_records(
            text, byte_kinds(dialect.splitting), self._cuts, self._cut, last, lines, start + stop - piece.position,
            dialect.narrowest, dialect.widest, *watch_for(dialect),
            self._records, self._record_count, self._aside, self._aside_count,
        )  # fmt: skip
        self._used = int(self._cuts[self._cut]) + 1
        piece.position += self._used - start
        if flawed:
            piece.lines += count_lines(text, start, self._used)
        else:
            piece.lines += lines - count_lines(text, self._used, visible)
        too_long = end - self._used > limits.RECORD_BYTES + 1
        if piece.position < stop:
            if opened >= 0 and (flawed or at_end):
                line = piece.lines + 1 + count_lines(text, self._used, opened)
                raise InputError.unclosed_quote(piece.file.place, line)
            if too_long:
                raise record_too_long(piece.file.place, piece.lines + 1, opened >= 0)
        return end - self._used


def record_too_long(file: str, line: int, in_quotes: bool) -> InputError:
    cause = "A quote in it is never closed" if in_quotes else "Is this a text file with line ends?"
    limit = f"{limits.RECORD_BYTES // 2**20} MB"
    return InputError(f"the record that starts here is longer than the limit of {limit}. {cause}", file, line)


def next_record_start(stream: Stream, splitting: Splitting, position: int) -> int:
    """The first place from `position` on where a record would start, if `position` is outside quotes."""
    origin = max(0, position - 2)  # a run of blanks is cut where it follows something else
    unquoted = splitting._replace(quoting=False) if splitting.many else LINES
    size = _OVERSHOOT
    while True:
        stream.seek(origin)
        data = stream.read(size + 1)
        text, cuts = np.frombuffer(data + bytes(MARGIN), np.uint8), np.empty(size + MARGIN, np.int32)
        starts = cuts[1 : unquoted.find_cuts(text, 0, min(size, len(data)), cuts)[0] + 1].astype(int) + origin + 1
        if len(later := starts[starts >= position]):
            return int(later[0])
        if len(data) <= size or size > limits.RECORD_BYTES:
            return origin + len(data)
        size *= 8
