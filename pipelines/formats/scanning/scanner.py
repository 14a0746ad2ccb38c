"""Streams -> a scan: a batch of text with the cuts of its records. Every text input comes through here."""

from __future__ import annotations

import collections
import contextlib
import os
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from pipelines import limits
from pipelines.errors import InputError
from pipelines.formats.scanning.dialect import LINES, Dialect, Splitting, byte_kinds, watch_for
from pipelines.formats.scanning.scan import Layout, Scan, Segment
from pipelines.kernels.cuts import CR, LF, MARGIN, count_lines
from pipelines.kernels.records import LISTED_SIZE, find_records
from pipelines.sources.manifest import SourceFile
from pipelines.sources.streams import Stream

STEP_BYTES = 2**20  # read and cut at once, while it is in the processor's cache
# A batch ends at either bound: large enough that Python's share of the time is small.
BATCH_BYTES = 2**25
_BATCH_ROWS = 1_600_000
# No row is taken before this much text below it, or the file's end, has been read. A footer must fit in it.
TAIL_BYTES = 2**15
_OVERSHOOT = 2**10
_NO_STOP = 2**62
# Those of earlier blocks, whose pages are already mapped.
_spare_buffers: collections.deque[tuple[np.ndarray, ...]] = collections.deque(maxlen=os.cpu_count())


@dataclass
class Piece:
    """A stretch of one file. `position` and `lines` advance as it is read.

    `trim` is shown the file's last bytes, from the piece's start at the earliest, and where the file ends. It may
    move `stop` back to where the records end.
    """

    file: SourceFile
    layout: Layout
    position: int
    stop: int | None
    lines: int
    trim: Callable[[bytes, int], None] | None = None

    @property
    def bytes_left(self) -> int:
        return (_NO_STOP if self.stop is None else self.stop) - self.position


def _take_buffers(size: int) -> tuple[np.ndarray, ...]:
    """For text, cuts, records and listed rows, at their worst. Pages that are never touched cost nothing."""
    with contextlib.suppress(IndexError):
        if len((buffers := _spare_buffers.pop())[0]) == size:
            return buffers
    listed = LISTED_SIZE * (_BATCH_ROWS + limits.RECORD_BYTES // 2 + 2 * STEP_BYTES)
    return np.zeros(size, np.uint8), *(np.empty(n, np.int32) for n in (size, size, listed))


class Scanner:
    """Gathers the records of one piece after another into batches."""

    def __init__(self, batch_bytes: int | None = None) -> None:
        self._batch_bytes = batch_bytes or BATCH_BYTES
        size = self._batch_bytes + limits.RECORD_BYTES + STEP_BYTES + 2 * TAIL_BYTES + 4 * MARGIN
        self._text, self._cuts, self._records, self._listed = buffers = _take_buffers(size)
        weakref.finalize(self, _spare_buffers.append, buffers)
        self._dialect = Dialect(LINES)
        self._watch = watch_for(self._dialect)
        self._pending = 0  # bytes after `_used` that have been read, and not yet taken
        self._clear()

    def _clear(self) -> None:
        self._used, self._cut, self._record_count, self._listed_count = MARGIN, 0, 0, 0
        self._segments: list[Segment] = []
        self._has_quoted_lines = False

    def flush(self) -> Iterator[Scan]:
        """Hand over what has been gathered."""
        if self._cut:
            yield Scan(
                self._dialect,
                self._text,
                self._cuts[: self._cut + 1],
                self._records[: self._record_count],
                self._listed[: LISTED_SIZE * self._listed_count].reshape(-1, LISTED_SIZE),
                self._segments,
                self._used + self._pending,
                self._has_quoted_lines,
            )
        self._clear()

    def feed(self, piece: Piece, stream: Stream, read_ahead: bytes) -> Iterator[Scan]:
        """Scan a piece whose bytes are `read_ahead` and then the rest of `stream`."""
        if piece.layout.dialect != self._dialect:
            yield from self.flush()
            self._dialect, self._watch = piece.layout.dialect, watch_for(piece.layout.dialect)
        text, ahead, held = self._text, memoryview(read_ahead), TAIL_BYTES if piece.trim else 0
        self._pending = 0
        self._segments.append(Segment(piece.file, piece.layout, self._used, piece.lines, self._record_count))
        while piece.bytes_left > 0:
            end = self._used + self._pending
            step = min(STEP_BYTES, self._batch_bytes, piece.bytes_left + _OVERSHOOT + held)
            wanted = min(max(self._pending - held, step), limits.RECORD_BYTES + held + 2 - self._pending)
            count = min(wanted, len(ahead))
            text[end : end + count], ahead = ahead[:count], ahead[count:]
            while count < wanted and (more := stream.readinto(text[end + count : end + wanted].data)):
                count += more
            end += count
            stop = piece.stop
            if at_end := count < wanted:
                end = self._end_file(piece, end)
            text[end] = 0
            self._consume(piece, end, end if at_end else max(self._used, end - held), at_end)
            if piece.stop != stop and piece.bytes_left < 0:  # what looked like the table's end was inside quotes
                piece.stop = stop
                self._consume(piece, end, end, at_end)
            elif piece.stop != stop:
                self._pending = 0
            if self._used > self._batch_bytes or self._record_count + self._listed_count > _BATCH_ROWS:
                rest = text[self._used : self._used + self._pending].copy()
                yield from self.flush()
                text[self._used : self._used + len(rest)] = rest
                self._segments.append(Segment(piece.file, piece.layout, self._used, piece.lines, 0))
            if at_end:
                return

    def _end_file(self, piece: Piece, end: int) -> int:
        """Where the text ends, with the line end that its last line may lack."""
        text = self._text
        if piece.trim:
            piece.trim(text[max(self._used, end - TAIL_BYTES) : end].tobytes(), piece.position + end - self._used)
        if end > self._used and text[end - 1] != LF:
            text[end] = LF
            return end + 1
        return end

    def _consume(self, piece: Piece, end: int, visible: int, at_end: bool) -> None:
        """Take the whole records of text[_used:visible]."""
        text, splitting, start = self._text, self._dialect.splitting, self._used
        if splitting.stand_in:
            text[start:end] = memoryview(splitting.marked(text[start:end].tobytes()))
        too_long = visible - limits.RECORD_BYTES - 1
        visible -= int(visible > start and text[visible - 1] == CR)  # an LF may follow it
        last, lines, opened, flawed, quoted = splitting.find_cuts(text, start, visible, self._cuts, self._cut)
        self._cut, self._record_count, self._listed_count = find_records(
            text, byte_kinds(splitting), self._cuts, self._cut, last, lines, start + piece.bytes_left,
            *self._watch, self._records, self._record_count, self._listed, self._listed_count,
        )  # fmt: skip
        self._used = int(self._cuts[self._cut]) + 1
        self._pending = end - self._used
        self._has_quoted_lines |= quoted
        piece.position += self._used - start
        if flawed:
            piece.lines += count_lines(text, start, self._used)
        else:
            piece.lines += lines - count_lines(text, self._used, visible)
        if piece.bytes_left > 0:
            if opened >= 0 and (flawed or at_end):
                line = piece.lines + 1 + count_lines(text, self._used, opened)
                raise InputError.unclosed_quote(piece.file.place, line)
            if self._used < too_long:
                raise record_too_long(piece.file.place, piece.lines + 1, opened >= 0)


def record_too_long(file: str, line: int, in_quotes: bool) -> InputError:
    cause = "A quote in it is never closed" if in_quotes else "Is this a text file with line ends?"
    limit = f"{limits.RECORD_BYTES // 2**20} MB"
    return InputError(f"the record that starts here is longer than the limit of {limit}. {cause}", file, line)


def next_record_start(stream: Stream, splitting: Splitting, position: int) -> int:
    """The first place from `position` on where a record would start, if `position` is outside quotes."""
    origin = max(0, position - 2)  # a run of blanks is cut where it follows something else
    unquoted = splitting._replace(quote="") if splitting.many else LINES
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
