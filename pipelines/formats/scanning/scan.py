"""A scan is a batch of text, with the cuts of its records and the files that they are from."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from pipelines import limits
from pipelines.formats.records import Records
from pipelines.formats.scanning.dialect import LINES, Dialect, byte_kinds
from pipelines.kernels.cuts import MARGIN
from pipelines.kernels.records import move_to_ends
from pipelines.kernels.spans import copy_spans
from pipelines.sources.manifest import SourceFile
from pipelines.values.cells import decoded


@dataclass
class Layout:
    """How a file falls into records."""

    dialect: Dialect
    body: int  # where the records begin
    lines_above: int
    description: str
    notes: list[str] = field(default_factory=list)


class Segment(NamedTuple):
    """Where a file's text and records begin in a scan."""

    file: SourceFile
    layout: Layout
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
    listed: np.ndarray  # the rows that need a closer look, as `find_records` lists them
    segments: list[Segment]
    end: int  # of the text, which may go on past the last record
    has_quoted_lines: bool

    def origins(self, first_cuts: np.ndarray | None = None) -> Records:
        """Where the records are from, or other rows that start at these cuts."""
        if first_cuts is None:
            cuts, firsts = self.records, [segment.first_record for segment in self.segments]
        else:
            cuts, firsts = first_cuts, self._firsts(first_cuts)
        return Records(
            [segment.file for segment in self.segments],
            [last - first for first, last in itertools.pairwise([*firsts, len(cuts)])],
            lambda rows: self.places(cuts[rows])[1],
            lambda rows: self.texts(cuts[rows], self.last_cuts(cuts[rows])),
        )

    def by_segment(self, first_cuts: np.ndarray) -> Iterator[tuple[int, slice]]:
        """The number of each segment that has some of these rows, and which they are."""
        bounds = itertools.pairwise([*self._firsts(first_cuts), len(first_cuts)])
        return ((number, slice(first, last)) for number, (first, last) in enumerate(bounds) if first < last)

    def end_of(self, segment: int) -> int:
        return self.segments[segment + 1].start if segment + 1 < len(self.segments) else self.end

    def texts(self, first_cuts: np.ndarray, last_cuts: np.ndarray) -> pl.Series:
        """The start of the text between each two cuts."""
        starts = self.cuts[first_cuts] + 1
        ends = np.minimum(self.cuts[last_cuts], starts + 4 * limits.REJECT_CHARACTERS)
        bounds = np.cumsum(np.append(0, ends - starts), dtype=np.int32)
        # Only the rows' own bytes go to Polars, whose allocator would hold on to copies of whole batches.
        copy_spans(self.text, starts, bounds, joined := np.empty(bounds[-1], np.uint8))
        texts = decoded(joined, bounds[:-1], bounds[1:])[0]
        if stand_in := self.dialect.splitting.stand_in:
            texts = texts.str.replace_all(stand_in, self.dialect.splitting.separator, literal=True)
        return texts.str.strip_suffix("\r")

    def last_cuts(self, first_cuts: np.ndarray) -> np.ndarray:
        move_to_ends(self.text, byte_kinds(self.dialect.splitting), self.cuts, rows := first_cuts.astype(np.int32))
        return rows

    def places(self, first_cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The segment and the line number of each row."""
        positions = self.cuts[first_cuts] + 1
        line_ends = np.empty(self.cuts[-1] + MARGIN, np.int32)
        line_ends = line_ends[1 : LINES.find_cuts(self.text, MARGIN, self.cuts[-1] + 1, line_ends)[0] + 1]
        starts = [segment.start for segment in self.segments]
        first_lines = [segment.lines_before + 1 for segment in self.segments] - np.searchsorted(line_ends, starts)
        segments = np.searchsorted(starts, positions, side="right") - 1
        return segments, first_lines[segments] + np.searchsorted(line_ends, positions)

    def row_at(self, first_cut: int) -> tuple[str, str, int]:
        """A row's text, place and line, for a message."""
        cut = np.array([first_cut])
        (segment,), (line,) = self.places(cut)
        return self.texts(cut, self.last_cuts(cut))[0], self.segments[segment].file.place, int(line)

    def _firsts(self, first_cuts: np.ndarray) -> list[int]:
        return np.searchsorted(self.cuts[first_cuts] + 1, [segment.start for segment in self.segments]).tolist()
