"""Finds a file's header among its first lines, and makes sure that no record stands above it."""

from __future__ import annotations

import itertools
import re
from typing import NamedTuple

from pipelines.formats.binding import Binder, Binding, is_like_a_number
from pipelines.formats.delimited.first_lines import Head
from pipelines.formats.records import Row
from pipelines.formats.scanning.dialect import Splitting
from pipelines.model.options import Options


class Header(NamedTuple):
    splitting: Splitting
    row: Row
    binding: Binding
    confirmed: bool  # a record of its shape follows


def find_header(head: Head, binder: Binder, splittings: list[Splitting], options: Options) -> Header | None:
    """The best header under any of `splittings`, bound as it and --columns say."""
    if not binder.may_have_header(head.top.decode(errors="replace")):
        return None
    found: list[Header] = []
    for splitting in splittings:
        header = _header_under(head, binder, splitting, certain=len(splittings) == 1)
        if header and (header.confirmed or not _is_skipped_title(head, binder, header, splittings, options)):
            found.append(header)
            if header.confirmed and header.binding.narrowest > 1 and splitting.separator != "\t":
                break
    if not found:
        return None

    def merit(header: Header) -> tuple[bool, int, int]:
        votes = header.binding.votes(header.splitting.separator, head.sample(header.splitting, header.row.end))
        return header.confirmed, min(2, header.binding.narrowest), votes

    best = max(found, key=merit) if len(found) > 1 else found[0]
    _refuse_records_above(head, binder, best, options)
    return best._replace(binding=_choose_binding(head, binder, best, options))


def _header_under(head: Head, binder: Binder, splitting: Splitting, certain: bool) -> Header | None:
    """The last line that names the columns before a record fits. Earlier ones were titles."""
    header = None
    for row in itertools.islice(head.rows(splitting), head.reach):
        fits: bool = header is not None and header.binding.fits(row)
        if header and fits and not _is_the_real_header(row, header, binder):
            return header._replace(confirmed=True)
        binding = binder.by_name(row)
        if binding.lacking or (splitting.blanks and not _has_headings(binder, row, certain)):
            continue
        if not (binding.guessed and header and not header.binding.guessed):
            if splitting.blanks:  # a blank at the end of the line is no column
                binding.widest = binding.narrowest
            header = Header(splitting, row, binding, False)
    return header if header and (not header.binding.guessed or _is_safe_guess(head, binder, header)) else None


def _is_the_real_header(row: Row, title: Header, binder: Binder) -> bool:
    """A title may name the columns too: one that is padded with separators, or `Grouped by:,shop`."""
    if not binder.required and row.filled <= title.row.filled:
        return False
    binding = binder.by_name(row)
    if binding.lacking or row.filled > title.row.filled:
        return not binding.lacking
    stands_apart = row.after_blank or binding.used_fields != title.binding.used_fields
    return stands_apart and not binding.guessed and not any(map(is_like_a_number, row.cells))


def _is_safe_guess(head: Head, binder: Binder, header: Header) -> bool:
    """`Name,Art` heads a file that has no good record yet. `Mark 9O` is a typo."""
    in_order = binder.by_position is not None and binder.by_position.fields == header.binding.fields
    below = head.sample(header.splitting, header.row.end)
    return in_order and header.row is next(head.rows(header.splitting)) and all(row.filled == 2 for row in below)


def _has_headings(binder: Binder, row: Row, certain: bool) -> bool:
    """Whether each word is a heading. Not so in `first name<TAB>score`, nor in `Numbers: 1 2 3`."""
    if binder.job.many_per_line and any(map(is_like_a_number, row.cells)):
        return False
    text = row.text
    spaced_cell = "\t" in text and any(" " in cell.strip() for cell in text.split("\t"))
    return certain or not (spaced_cell or re.search("[;|,]", text))


def _is_skipped_title(
    head: Head, binder: Binder, header: Header, splittings: list[Splitting], options: Options
) -> bool:
    """`Student marks report` names both columns, but --skip-rows and the records below say that it is a title."""
    position = binder.by_position
    if position is None or header.row.line > options.skip_rows:
        return False
    return any(position.is_data(row) for s in splittings for row in head.sample(s, header.row.end))


def _refuse_records_above(head: Head, binder: Binder, header: Header, options: Options) -> None:
    bindings = [binding for binding in (header.binding, binder.by_position) if binding]
    for row in head.rows_before(header.splitting, header.row.start):
        if row.line > options.skip_rows and any(binding.is_data(row) for binding in bindings):
            raise head.error(
                row,
                f"{head.shown(row)} reads as a record, but stands above the header in line "
                f"{header.row.line}. If it is a title, pass --skip-rows {header.row.line - 1}",
            )


def _choose_binding(head: Head, binder: Binder, header: Header, options: Options) -> Binding:
    named, given = header.binding, binder.by_position if options.columns else None
    if given and named.narrowest <= given.widest <= named.widest:
        if named.ambiguity or named.guessed or header.row.line <= options.skip_rows:
            return given
        below = head.sample(header.splitting, header.row.end)[:1]
        if given.used_fields != named.used_fields and not any(map(given.misfit, below)):
            raise head.error(
                header.row,
                f"the header {head.shown(header.row)} and --columns disagree. Leave out --columns, "
                f"or overrule the header with --skip-rows {header.row.line}",
            )
    if named.ambiguity:
        raise head.error(header.row, f"{named.ambiguity}; name all the fields with --columns")
    return named
