"""What a file's records look like, judged by its first ones. Totals rows, notes and other tables differ from it.

Nothing is worked out until an odd row calls for it, so a clean file pays for none of this.
"""

from __future__ import annotations

import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from pipelines.formats import totals
from pipelines.formats.delimited.first_lines import Head
from pipelines.formats.records import Row
from pipelines.formats.scanning.dialect import Dialect
from pipelines.formats.scanning.scan import Layout
from pipelines.model.columns import MISSING

_SAMPLE_ROWS, _TITLE_ROWS = 50, 2
# With room for a sign, a unit or a slip of the finger, but not for a date or a sentence.
_LIKE_A_NUMBER = re.compile(r"\W{0,3}\d[\d.,'’\s]*(e[-+]?\d+|[^\W\d]{0,3})\W{0,3}", re.IGNORECASE)


class Cell(Enum):
    EMPTY = auto()
    MISSING = auto()
    NUMBER = auto()
    TEXT = auto()

    @staticmethod
    def of(text: str) -> Cell:
        if _LIKE_A_NUMBER.fullmatch(text):
            return Cell.NUMBER
        return Cell.EMPTY if not text else Cell.MISSING if text.lower() in MISSING else Cell.TEXT


def first_filled(row: Row) -> int:
    return next((field for field, cell in enumerate(row.cells) if cell), 0)


def label_of(row: Row) -> str:
    return row.cells[first_filled(row)]


def is_totals(row: Row) -> bool:
    """By its label alone, which blanks may have cut in two."""
    return bool(totals.is_label(label_of(row)) or totals.is_bare_label(" ".join(row.cells[:2])))


class Shape:
    def __init__(self, head: Head, body: int, dialect: Dialect) -> None:
        self._head, self._body, self.dialect = head, body, dialect
        self.splitting = dialect.splitting._replace(many=False)

    @property
    def first_line(self) -> bytes:
        return re.compile(rb"[\r\n]*([^\r\n]*)").match(self._head.data, self._body)[1]  # type: ignore[index]

    @property
    def starts_unlabelled(self) -> bool:
        """A quick look: the first record's first cell is empty."""
        separator = self.splitting.separator.encode()
        return bool(separator) and self.first_line.removeprefix(b'""').startswith(separator)

    @property
    def first_row(self) -> Row | None:
        return next(self._rows(), None)

    def rows_in(self, text: bytes, most: int | None = None) -> tuple[Head, list[Row]]:
        """The rows of some other lines of the file."""
        head = Head(self._head.name, text, True, self._head.options)
        with contextlib.closing(head):
            return head, list(itertools.islice(head.rows(self.splitting), most))

    @cached_property
    def usual(self) -> dict[int, Cell]:
        """The fields that most records fill, each with NUMBER or TEXT."""
        sample = self._sample
        if not self.is_double_spaced:  # what follows a blank row may be notes
            joined = itertools.takewhile(lambda pair: not pair[1].after_blank, itertools.pairwise(sample))
            sample = [*sample[:1], *(below for _, below in joined)]
        usual = {}
        for field in range(self.dialect.widest):
            found = Counter(Cell.of(row.cells[field]) for row in sample if field < len(row.cells))
            if 2 * (found.total() - found[Cell.EMPTY]) > len(sample):
                usual[field] = Cell.NUMBER if found[Cell.NUMBER] > found[Cell.TEXT] else Cell.TEXT
        return usual

    @cached_property
    def numeric(self) -> list[int]:
        return [field for field, cell in self.usual.items() if cell is Cell.NUMBER]

    @cached_property
    def is_double_spaced(self) -> bool:
        return len(self._sample) > 2 and all(row.after_blank for row in self._sample[1:4])

    @cached_property
    def has_subtotals(self) -> bool:
        """Whether `East Total` stands below `East`, as a spreadsheet's subtotals do."""
        ending = re.compile(totals.ENDS_IN_LABEL)
        return any(
            (match := ending.search(label)) and label[: match.start()].strip() == above
            for above, label in itertools.pairwise(map(label_of, self._rows()))
        )

    def narrowest_with_open_end(self, rows: int | None = None) -> int | None:
        """The fewest fields of a record whose last column is empty. A record with more could hide a shifted cell."""
        widest = self.dialect.widest
        records = itertools.islice(self._records(), rows)
        return min((len(row.cells) for row in records if row.filled < widest <= len(row.cells)), default=None)

    @cached_property
    def longest_harmless(self) -> int | None:
        return self.narrowest_with_open_end()

    def has_width(self, row: Row) -> bool:
        dialect = self.dialect
        return dialect.splitting.many or (len(row.cells) >= dialect.narrowest and row.filled <= dialect.widest)

    def is_header(self, row: Row) -> bool:
        return [cell.lower() for cell in row.raw[: row.filled]] == [cell.lower() for cell in self.dialect.header]

    def has_known_label(self, row: Row) -> bool:
        return any(label_of(row) == label_of(record) and self.fits(record) for record in self._sample)

    def fits(self, row: Row) -> bool:
        """Whether a row has all the numbers that records have, or else some of them and most other cells."""
        if not self.has_width(row):
            return False
        cells = {field: Cell.of(row.cells[field]) for field in self.usual if field < len(row.cells)}
        filled = [
            field
            for field, cell in cells.items()
            if cell is not Cell.EMPTY and (cell is not Cell.TEXT or self.usual[field] is Cell.TEXT)
        ]
        numbers = [field for field in filled if field in self.numeric]
        if self.numeric and len(numbers) in (0, len(self.numeric)):
            return bool(numbers)
        return 2 * len(filled) > len(self.usual)

    def other_header(self, rows: list[Row]) -> Row | None:
        """Of the rows below a blank one, the header of another table, which a title may stand above.

        It starts as this table's header does, or is words with a number just below one or a width of their own.
        """
        own = self.dialect.header
        for row, below in itertools.pairwise(rows[: _TITLE_ROWS + 2] if own else ()):
            if self.is_header(row) or is_totals(row):
                return None
            is_table = not below.after_blank and max(below.filled, min(2, len(own))) <= row.filled <= len(below.cells)
            if is_table and own[0] and row.raw[0].lower() == own[0].lower():
                return row
            if self.fits(row) or self.has_known_label(row):
                return None
            are_words = all(cell[0].isalpha() and Cell.of(cell) is Cell.TEXT for cell in row.cells if cell)
            pairs = zip(row.cells, below.cells, strict=False)
            has_number = any(heading and Cell.of(cell) is Cell.NUMBER for heading, cell in pairs)
            if is_table and are_words and (has_number or not self.has_width(below)):
                return row
        return None

    def summed_fields(self, row: Row) -> list[int]:
        """The fields with numbers, in a row that has only those, and either no label or one such as `Sum`."""
        if self.dialect.splitting.many or not self.dialect.labels or not self.has_width(row):
            return []
        label = first_filled(row) if totals.may_be_label(label_of(row)) else None
        cells = {field: Cell.of(cell) for field, cell in enumerate(row.cells) if field != label}
        numbers = [field for field, cell in cells.items() if cell is Cell.NUMBER]
        if not numbers or Cell.TEXT in cells.values():
            return []
        lacks_label = any(cells.get(field) in (Cell.EMPTY, Cell.MISSING) for field in self.label_fields(numbers[0]))
        return numbers if label is not None or lacks_label else []

    def label_fields(self, label: int) -> list[int]:
        """The fields that records fill, and that a totals row with its label in this one would leave empty."""
        return [field for field, cell in self.usual.items() if cell is Cell.TEXT or field < label]

    @cached_property
    def _sample(self) -> list[Row]:
        return list(itertools.islice(self._records(), _SAMPLE_ROWS))

    def _rows(self) -> Iterator[Row]:
        return self._head.rows_from(self.splitting, self._body)

    def _records(self) -> Iterator[Row]:
        return (r for r in self._rows() if self.has_width(r) and not self.is_header(r) and not is_totals(r))


@dataclass(kw_only=True)
class TableLayout(Layout):
    shape: Shape
    is_mark_open: bool  # no option and none of the first numbers settles the decimal mark
