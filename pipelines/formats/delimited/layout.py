"""Settles a file's layout from its first lines: separator, header, titles and decimal mark.

`docs/input.md` gives the rules. Whatever could be read in two ways is an error that names the remedy.
"""

from __future__ import annotations

import itertools
import re
from dataclasses import replace

from pipelines.errors import InputError, excerpt
from pipelines.formats.agreement import Evidence
from pipelines.formats.binding import Binder, Binding
from pipelines.formats.delimited.date_order import date_order
from pipelines.formats.delimited.first_lines import Head, HeadTooShortError
from pipelines.formats.delimited.header import Header, find_header
from pipelines.formats.delimited.number_style import many_splitting, number_style
from pipelines.formats.delimited.shape import Shape, TableLayout
from pipelines.formats.records import Row
from pipelines.formats.scanning.dialect import LIKE_A_COMMENT, LINES, Dialect, Splitting
from pipelines.model.options import BLANKS, SEPARATORS

_FIRST_RECORDS = 20
_HIVE_SEPARATOR = "\x01"
_COMMA_IN_NUMBER = re.compile(r"\d,\d")
_RULE = re.compile(rb"\n?[ \t|+:]*+[-=]{3}[-=+|:,; \t]*+[\r\n]")  # Markdown and SQL shells draw one below the header
_ENDS_IN_NUMBER = re.compile(r"[\s,;|][-+]?[\d.]*\d$")


def settle(head: Head, binder: Binder, evidence: Evidence, name: str) -> TableLayout | None:
    """The layout, or None for a file with nothing in it. What it proves goes into `evidence`, under `name`."""
    return _Settler(head, binder, evidence, name).layout()


def possible_splittings(head: Head, fields: int = 1) -> list[Splitting]:
    """For a file that has at least so many `fields`, in order of preference."""
    options = head.options
    if stated := head.stated_separator or options.separator:
        return [Splitting.on(stated, options)]
    present = [sep for sep in (_HIVE_SEPARATOR, *SEPARATORS.values()) if sep.encode() in head.top]
    if "\t" in present and BLANKS not in present:
        present.append(BLANKS)
    # A file of one column shows no separator. Under tab, its cells may hold bare commas.
    absent = [sep for sep in ",\t" if sep not in present and (fields < 2 or not present)]
    return [Splitting.on(sep, options) for sep in present + absent]


class _Settler:
    def __init__(self, head: Head, binder: Binder, evidence: Evidence, name: str) -> None:
        self.head, self.binder, self.job, self.options = head, binder, binder.job, head.options
        self.evidence, self.name = evidence, name
        self.splittings = possible_splittings(head, len(set(map(binder.heading, binder.required))))
        self.fixed = self.splittings[0] if head.stated_separator or head.options.separator else None

    def layout(self) -> TableLayout | None:
        if header := find_header(self.head, self.binder, self.splittings, self.options):
            return self._below_header(header)
        position = self.binder.by_position
        if position is not None and position.takes_many:
            self.head.end_last_line()
            first = self._first_record(LINES, position)
            return self._described(LINES, position, first.start, None, []) if first else self._no_first_record()
        firsts = {s: row for s in self.splittings if (row := self._first_record(s, position))}
        if not firsts:
            return self._no_first_record()
        fitting = [s for s, row in firsts.items() if position and not position.misfit(row)]
        if position is None or not fitting:
            raise self._why_nothing_fits(firsts)
        splitting = self._vote(fitting, position) if len(fitting) > 1 else fitting[0]
        self._refuse_hollow_fit(splitting, firsts[splitting], position)
        first, notes = firsts[splitting], []
        if any(position.fields.get(name) == at for name, at in self.binder.by_name(first).fields.items()):
            notes.append(f"read {self.head.shown(first)} as a record; if it is a header, reword its other headings")
        return self._described(splitting, position, first.start, None, notes)

    def _below_header(self, header: Header) -> TableLayout:
        splitting, row, binding, _ = header
        rule = _RULE.match(self.head.data, row.end)
        body, notes = rule.end() if rule else row.end, list(binding.notes)
        for below in self.head.rows(splitting) if self.options.skip_rows > row.line else ():  # a row of units
            if below.start >= body:
                if below.line > self.options.skip_rows or binding.is_data(below):
                    break
                body = below.end
        if self.job.many_per_line and splitting.blanks and not binding.takes_many:
            headings = " ".join(row.cells[at] for fields in binding.used_fields.values() for at in fields)
            notes.append(f"read only the numbers under {excerpt(headings)} in {self.head.shown(row)}")
        elif binding.widest > binding.narrowest and not binding.takes_many:
            wider = [below for below in self.head.sample(splitting, body) if below.filled > binding.narrowest]
            notes += [f"ignored values after the last heading, as in line {below.line}" for below in wider[:1]]
        return self._described(splitting, binding, body, row, notes)

    def _no_first_record(self) -> TableLayout | None:
        if problem := self.head.unfinished_record():
            raise problem
        return None

    def _first_record(self, splitting: Splitting, position: Binding | None) -> Row | None:
        """The first row that --skip-rows leaves."""
        for row in self.head.rows(splitting):
            if row.line > self.options.skip_rows or position is None or position.is_data(row):
                return row
        return None

    def _vote(self, fitting: list[Splitting], position: Binding) -> Splitting:
        """The first separator under which no other gives more records with values."""
        votes = {s: position.votes(s.separator, self.head.sample(s, 0)) for s in fitting}
        best, blanks = max(fitting, key=votes.__getitem__), Splitting.on(BLANKS, self.options)
        if best.separator == "," and votes.get(blanks) == votes[best]:
            for row in filter(position.holds_data, self.head.sample(blanks, 0)):
                if any(_COMMA_IN_NUMBER.search(cell) for _, _, cell in position.typed_cells(row)):
                    raise self.head.error(
                        row,
                        f"{self.head.shown(row)} gives other numbers split at the comma than split at the "
                        "blank. Pass --separator comma or --separator blanks",
                    )
        return best

    def _refuse_hollow_fit(self, splitting: Splitting, row: Row, position: Binding) -> None:
        """Some lines fit only because they have no number to fail on."""
        if not self.binder.typed:
            if not self.options.columns and self.binder.by_name(row).fields:  # a header that lacks a column
                raise self._why_nothing_fits({splitting: row})
        elif row.filled == 1 < position.narrowest and not self.fixed:
            sample = self.head.sample(splitting, row.start)
            if all(below.filled == 1 for below in sample) and _ENDS_IN_NUMBER.search(row.cells[0]):  # Ann,90;;
                raise self.head.error(
                    row,
                    f"split at {splitting}, {self.head.shown(row)} has all its values in the first field. "
                    "Remove the separators that end the lines or, if that is right, pass --separator",
                )

    def _why_nothing_fits(self, firsts: dict[Splitting, Row]) -> Exception:
        position = self.binder.by_position
        rows = [(s, r) for s in firsts for r in self.head.sample(s, firsts[s].start)]
        quoted_away = self.head.open_quote is not None and len(firsts) < len(self.splittings)
        if quoted_away and (problem := self.head.unfinished_record()):
            return problem
        if self.head.has_more_top:
            return HeadTooShortError()
        _, row = max(
            rows, key=lambda pair: (len(self.binder.by_name(pair[1]).fields), not pair[0].blanks, pair[1].filled)
        )
        named = self.binder.by_name(row)
        if named.lacking and (position is None or len(named.fields) > 1 or (named.fields and row.line == 1)):
            remedy = "If only some files have a column, pass --optional; if the line is no header, pass --columns"
            return self.head.error(row, f"the header has {named.lack(row.cells)}. {remedy}")
        if position is None:
            return self.head.error(row, "no line is a header; name the fields with --columns")
        return self._neither_header_nor_record(firsts, position)

    def _neither_header_nor_record(self, firsts: dict[Splitting, Row], position: Binding) -> InputError:
        fits = {s: sum(not position.misfit(r) for r in self.head.sample(s, row.start)) for s, row in firsts.items()}
        splitting = max(firsts, key=lambda s: (fits[s], firsts[s].filled > 1))
        row = firsts[splitting]
        other = ", their separator with --separator" if row.filled == 1 and not fits[splitting] else ""
        return self.head.error(
            row,
            f"{self.head.shown(row)} is neither a header nor a record of "
            f"{','.join(self.options.columns or self.job.columns)}: split at {splitting}, {position.misfit(row)}. "
            f"Correct it, skip a title with --skip-rows {row.line}, or name the fields with --columns{other}",
        )

    def _described(
        self, splitting: Splitting, binding: Binding, body: int, header: Row | None, notes: list[str]
    ) -> TableLayout:
        if titles := [row for row in self.head.rows_before(splitting, body) if row is not header]:
            count = f"{len(titles)} title lines, from" if len(titles) > 1 else "the title line"
            notes.append(f"skipped {count} {self.head.shown(titles[0])}")
        head, options = self.head, self.options
        if binding.takes_many:
            splitting = many_splitting(head, body, self.fixed, first_line=header is None)
        style = number_style(head, body, splitting, binding)
        style.enter(self.evidence, self.name)
        dialect = Dialect(
            splitting,
            tuple(binding.used_fields.items()),
            binding.narrowest,
            1 if splitting.many else binding.widest,
            0 if splitting.blanks or splitting.many else binding.widest,
            tuple(header.raw[: header.filled]) if header else (),
            () if (options.totals or self.job.totals) == "keep" else binding.labels,
            splitting.comment or self._watched_comment(splitting, body),
            style.mark,
            date_order(head, body, splitting, binding),
        )
        shape = Shape(head, body, dialect)
        if (
            dialect.longest
            and (first := next(head.rows_from(splitting, body), None))
            and len(first.cells) > dialect.widest
        ):
            # Records that all end in a separator take no closer look.
            longest = min(len(first.cells), shape.narrowest_with_open_end(_FIRST_RECORDS) or len(first.cells))
            dialect = replace(dialect, longest=longest)
        words = [str(splitting), f"header in line {header.line}" if header else "no header"]
        words += ["decimal comma"] * (dialect.decimal == ",")
        lines = head.lines_before(body)
        return TableLayout(dialect, body, lines, ", ".join(words), notes, shape=shape, is_mark_open=style.is_open)

    def _watched_comment(self, splitting: Splitting, body: int) -> str:
        """Nothing where all records start like comments."""
        if self.options.comment is not None:
            return ""
        if self.head.data.startswith(LIKE_A_COMMENT.encode(), body):
            rows = itertools.islice(self.head.rows_from(splitting, body), _FIRST_RECORDS)
            if all(row.text.startswith(LIKE_A_COMMENT) for row in rows):
                return ""
        return LIKE_A_COMMENT
