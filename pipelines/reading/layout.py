"""Settles a file's layout from its first lines: separator, header, titles and decimal mark.

`docs/input.md` gives the rules. Whatever could be read in two ways is an error that names the remedy.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pipelines.errors import InputError
from pipelines.options import BLANKS, SEPARATORS, Options
from pipelines.reading.binding import Binder, Binding
from pipelines.reading.dialect import LINES, Dialect, Splitting
from pipelines.reading.head import Head, HeadTooShortError, Row
from pipelines.reading.number_style import decimal_mark, is_all_numbers, many_splitting

_HEADER_ROWS = 50  # how far down a header is looked for
_VOTING_ROWS = 20
_SEP_LINE = re.compile(rb'"?sep=([ -/:-@[-`{-~\t])"?[,;]*(\r\n|\r|\n)', re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    body: int  # where the records begin
    lines_above: int
    description: str
    notes: tuple[str, ...] = ()


class _Header(NamedTuple):
    splitting: Splitting
    row: Row
    binding: Binding
    confirmed: bool  # a record of its shape follows


def settle(head: Head, binder: Binder, options: Options, fixed: Splitting | None = None) -> Layout | None:
    """The layout, or None for a file with nothing in it. `fixed` is for files whose form is known."""
    if sep_line := _SEP_LINE.match(head.data, head.start):
        head.start, fixed = sep_line.end(), Splitting.on(sep_line[1].decode())
    elif fixed is None and options.separator:
        fixed = Splitting.on(options.separator)
    return _Settler(head, binder, options, fixed).layout()


class _Settler:
    def __init__(self, head: Head, binder: Binder, options: Options, fixed: Splitting | None) -> None:
        self.head, self.binder, self.job, self.options, self.fixed = head, binder, binder.job, options, fixed
        self.reach = _HEADER_ROWS + options.skip_rows
        self.top = head.first_lines(self.reach)
        present = [sep for sep in SEPARATORS.values() if sep.encode() in self.top]
        if "\t" in present and BLANKS not in present:
            present.append(BLANKS)
        # A file of one column shows no separator. Under tab, its cells may hold bare commas.
        absent = [sep for sep in ",\t" if sep not in present and (len(self.job.used) < 2 or not present)]
        self.splittings = [fixed] if fixed else [Splitting.on(sep) for sep in present + absent]

    def layout(self) -> Layout | None:
        if header := self._find_header():
            return self._below_header(header)
        position = self.binder.by_position
        if position is not None and self._is_many(position):
            self.head.end_last_line()
            first = self._first_record(LINES, position)
            return self._described(LINES, position, first.start, None) if first else self._empty()
        firsts = {s: row for s in self.splittings if (row := self._first_record(s, position))}
        if not firsts:
            return self._empty()
        fitting = [s for s, row in firsts.items() if position and not position.misfit(row)]
        if position is None or not fitting:
            raise self._neither_header_nor_record(firsts)
        splitting = self._vote(fitting, position)
        self._refuse_partial_header(splitting, firsts[splitting], position)
        return self._described(splitting, position, firsts[splitting].start, None)

    def _is_many(self, binding: Binding) -> bool:
        return self.job.many_per_line and binding.narrowest == 1

    def _holds_data(self, binding: Binding, row: Row) -> bool:
        return is_all_numbers(self.head.text(row)) if self._is_many(binding) else binding.holds_data(row)

    def _rows_after(self, splitting: Splitting, position: int, count: int) -> Iterator[Row]:
        return itertools.islice((row for row in self.head.rows(splitting) if row.start >= position), count)

    def _empty(self) -> None:
        if not self.head.whole:
            raise HeadTooShortError
        if self.head.open_quote is not None:
            raise InputError.unclosed_quote(self.head.name, self.head.lines_before(self.head.open_quote) + 1)

    def _find_header(self) -> _Header | None:
        if not self.binder.may_have_header(self.top.decode(errors="replace")):
            return None
        found: list[_Header] = []
        for splitting in self.splittings:
            if header := self._header_under(splitting):
                found.append(header)
                if header.confirmed and header.binding.widest > 1 and splitting.separator != "\t":
                    break
        if len(found) < 2:
            return next(iter(found), None)

        def merit(header: _Header) -> tuple[bool, int, int]:
            rows = self._rows_after(header.splitting, header.row.end, _VOTING_ROWS)
            misfits = sum(bool(header.binding.misfit(row)) for row in rows)
            return header.confirmed, min(2, header.binding.narrowest), -misfits

        return max(found, key=merit)

    def _header_under(self, splitting: Splitting) -> _Header | None:
        """The last line that names the columns before a record fits. Earlier ones were titles."""
        header = None
        for row in itertools.islice(self.head.rows(splitting), self.reach):
            if header and not header.binding.misfit(row):
                return header._replace(confirmed=True)
            binding = self.binder.by_name(row)
            if binding.lacking or (splitting.blanks and not self._is_split_by_blanks(row)):
                header = None if header and header.binding.guessed else header
            elif not (binding.guessed and header and not header.binding.guessed):
                header = _Header(splitting, row, binding, False)
        return header if header and not header.binding.guessed else None

    def _is_split_by_blanks(self, row: Row) -> bool:
        """`first name<TAB>score` has two headings, not three."""
        text = self.head.text(row)
        spaced_cell = "\t" in text and any(" " in cell.strip() for cell in text.split("\t"))
        return self.fixed is not None or not (spaced_cell or re.search("[;|,]", text))

    def _below_header(self, header: _Header) -> Layout:
        position = self.binder.by_position
        for row in self.head.rows(header.splitting):
            if row.start >= header.row.start:
                break
            bindings = filter(None, (header.binding, position))
            if row.line > self.options.skip_rows and any(self._holds_data(b, row) for b in bindings):
                raise self.head.error(
                    row,
                    f"{self.head.shown(row)} reads as a record, but stands above the header in line "
                    f"{header.row.line}. If it is a title, pass --skip-rows {header.row.line - 1}",
                )
        return self._described(header.splitting, self._choose_binding(header), header.row.end, header.row)

    def _choose_binding(self, header: _Header) -> Binding:
        named, given = header.binding, self.binder.by_position if self.options.columns else None
        if given and named.narrowest <= given.widest <= named.widest:
            below = self._rows_after(header.splitting, header.row.end, 1)
            if named.ambiguity or named.guessed or header.row.line <= self.options.skip_rows:
                return given
            if given.used_fields != named.used_fields and not any(map(given.misfit, below)):
                raise self.head.error(
                    header.row,
                    f"the header {self.head.shown(header.row)} and --columns disagree. Leave out --columns, "
                    f"or overrule the header with --skip-rows {header.row.line}",
                )
        if named.ambiguity:
            raise self.head.error(header.row, f"{named.ambiguity}; name all the fields with --columns")
        return named

    def _first_record(self, splitting: Splitting, position: Binding | None) -> Row | None:
        """The first row that --skip-rows leaves."""
        for row in self.head.rows(splitting):
            if row.line > self.options.skip_rows or position is None or self._holds_data(position, row):
                return row
        return None

    def _vote(self, fitting: list[Splitting], position: Binding) -> Splitting:
        """The first separator under which no other gives more records."""
        if len(fitting) == 1:
            return fitting[0]
        records = {
            s: {r.line: r for r in self._rows_after(s, 0, _VOTING_ROWS) if not position.misfit(r)} for s in fitting
        }
        best = max(fitting, key=lambda splitting: len(records[splitting]))
        rival = records.get(Splitting.on(BLANKS), {})
        if best.separator == "," and len(rival) == len(records[best]):
            for line, row in records[best].items():
                if line in rival and position.typed_cells(row) != position.typed_cells(rival[line]):
                    raise self.head.error(
                        row,
                        f"{self.head.shown(row)} gives other numbers split at the comma than split at the "
                        "blank. Pass --separator comma or --separator blanks",
                    )
        return best

    def _refuse_partial_header(self, splitting: Splitting, row: Row, position: Binding) -> None:
        """Any line fits a job that reads only text, even a header that lacks a column."""
        if not position.typed_cells(row) and not self.options.columns and self.binder.by_name(row).fields:
            raise self._neither_header_nor_record({splitting: row})

    def _neither_header_nor_record(self, firsts: dict[Splitting, Row]) -> InputError:
        position = self.binder.by_position
        rows = [(s, r) for s in firsts for r in self._rows_after(s, firsts[s].start, _VOTING_ROWS)]
        _, row = max(
            rows, key=lambda pair: (len(self.binder.by_name(pair[1]).fields), not pair[0].blanks, pair[1].filled)
        )
        named = self.binder.by_name(row)
        if named.lacking and (position is None or len(named.fields) > 1 or (named.fields and row.line == 1)):
            remedy = "If the line is no header, name the fields with --columns"
            return self.head.error(row, f"the header has {named.lack(row.cells)}. {remedy}")
        if position is None:
            return self.head.error(row, "no line is a header; name the fields with --columns")
        fits = {s: sum(not position.misfit(r) for at, r in rows if at == s) for s in firsts}
        splitting = max(firsts, key=lambda s: (fits[s], firsts[s].filled > 1))
        row = firsts[splitting]
        return self.head.error(
            row,
            f"{self.head.shown(row)} is neither a header nor a record of "
            f"{','.join(self.options.columns or self.job.columns)}: split at {splitting}, {position.misfit(row)}. "
            f"Correct it, skip a title with --skip-rows {row.line}, or name the fields with --columns",
        )

    def _described(self, splitting: Splitting, binding: Binding, body: int, header: Row | None) -> Layout:
        above = header.start if header else body
        titles = [r for r in itertools.takewhile(lambda r: r.start < above, self.head.rows(splitting))]
        notes = list(binding.notes)
        if titles:
            count = f"{len(titles)} title lines, from" if len(titles) > 1 else "the title line"
            notes.append(f"skipped {count} {self.head.shown(titles[0])}")
        if self._is_many(binding):
            splitting = many_splitting(self.head, body, self.fixed, self.options, first_line=header is None)
        dialect = Dialect(
            splitting,
            tuple(binding.used_fields.items()),
            binding.narrowest,
            1 if splitting.many else binding.widest,
            tuple(header.raw[: header.filled]) if header else (),
            () if (self.options.totals or self.job.totals) == "keep" else binding.labels,
            decimal_mark(self.head, body, splitting, binding, self.options),
        )
        words = [str(splitting), f"header in line {header.line}" if header else "no header"]
        words += ["decimal comma"] * (dialect.decimal == ",")
        return Layout(dialect, body, self.head.lines_before(body), ", ".join(words), tuple(notes))
