"""Which rows of a table are records, written slowly and plainly. Nothing here comes from `pipelines`."""

import itertools
import math
import re
from dataclasses import dataclass

from tests.formats import oracle

WORD = r"((sub[- ]?|grand\s+)?totals?|[合总小]\s*计)"
LIKE_A_NUMBER = r"(?i)\W{0,3}\d[\d.,'’\s]*(e[-+]?\d+|[^\W\d]{0,3})\W{0,3}"
ROW_COUNT = r"\(\d+ (rows?|records?)( affected)?\)|\d+ rows? in set|\+-[-+]*\+$"


@dataclass
class Row:
    position: int
    cells: list
    after_blank: bool = False
    line: bytes = b""

    @property
    def words(self):
        """Its cells as text, without the empty ones at the end."""
        words = [oracle.bare(cell).decode(errors="replace").replace('""', '"') for cell in self.cells]
        while words and not words[-1]:
            words.pop()
        return words

    @property
    def label(self):
        return next(filter(None, self.words), "")

    def kind(self, field):
        word = (self.words[field:] or [""])[0]
        if re.fullmatch(LIKE_A_NUMBER, word):
            return "number"
        return "empty" if not word else "missing" if word.lower() in oracle.MISSING else "text"


FIRST_WORD = (
    r"(?i)[\0- \"]?[ \xa0]*((sub)?totals?|sub|grand|sum|summe|somme|suma|soma|somma|gesamt(ergebnis)?|totaal|totale"
    r"|average|合|总|小)(?![A-Za-z])"
)


def says(pattern, word):
    return bool(re.fullmatch(pattern, word.strip(oracle.WIDE_PADDING), re.IGNORECASE))


def is_label(word):
    return says(rf"{WORD}\s*([:：(（].*)?", word)


def ends_in_label(word):
    return says(rf"(?s:.*)(\s{WORD}|[合总小]\s*计):?", word)


def is_loose_label(word):
    return ends_in_label(word) or says(
        rf"{WORD}\s(?s:.*)|(sum|summe|suma|somm?a|somme|gesamt(ergebnis)?|totaal|totale|average)\s*:?", word
    )


def has_totals_label(row, form):
    in_label_field = any(says(rf"{WORD}\s*[:：]?", word) for at, word in enumerate(row.words) if at in form.labels)
    return is_label(row.label) or in_label_field


def kind_by_width(row, form):
    words = [oracle.bare(cell).lower() for cell in row.cells][: len(row.words)]
    if not words:
        return "blank"
    if words == [heading.lower() for heading in form.header]:
        return "header"
    return "record" if len(row.cells) >= form.narrowest and len(words) <= form.widest else "wrong width"


class Table:
    def __init__(self, data, form):
        self.data, self.form, self.reading, self.rows = data, form, oracle.Reading(), []
        self.open_quote, after_blank = None, False
        try:
            for cells in oracle.lines_of_cells(data, form.body, form.separator, form.blanks):
                start, end = cells[0][0], cells[-1][0] + len(cells[-1][1])
                row = Row(start, [cell for _, cell in cells], after_blank, data[start:end])
                row.positions = [position for position, _ in cells]
                self.rows += [row] * bool(row.words)
                after_blank = not row.words
        except oracle.UnclosedQuoteError as problem:
            (self.open_quote,) = problem.args
        self.sample = [r for r in self.rows if self.has_width(r) and not self.is_header(r) and not self.is_total(r)]
        first = self.sample[:50]
        self.double_spaced = len(first) > 2 and all(row.after_blank for row in first[1:4])
        if not self.double_spaced:
            first = first[:1] + list(itertools.takewhile(lambda row: not row.after_blank, first[1:]))
        self.usual = {}
        for field in range(form.widest):
            kinds = [row.kind(field) for row in first]
            if kinds.count("empty") < len(kinds) / 2:
                self.usual[field] = "number" if kinds.count("number") > kinds.count("text") else "text"
        self.numeric = [field for field, kind in self.usual.items() if kind == "number"]

    def has_width(self, row):
        return self.form.many or (len(row.cells) >= self.form.narrowest and len(row.words) <= self.form.widest)

    def is_header(self, row):
        return kind_by_width(row, self.form) == "header"

    def is_total(self, row):
        return is_label(row.label) or says(rf"{WORD}\s*[:：]?", " ".join(row.words[:2]))

    def fits(self, row):
        filled = [f for f, kind in self.usual.items() if row.kind(f) not in ("empty", "text") or row.kind(f) == kind]
        has_number = not self.numeric or set(filled) & set(self.numeric)
        has_all_numbers = self.numeric and set(filled) >= set(self.numeric)
        return self.has_width(row) and (has_all_numbers or (has_number and len(filled) > len(self.usual) / 2))

    def lacks_a_label(self, row, at, kinds=("empty",)):
        fields = [f for f, kind in self.usual.items() if (kind == "text" or f < at) and f < len(row.cells)]
        return any(row.kind(field) in kinds for field in fields)

    def sums_up_others(self, row):
        if has_totals_label(row, self.form):
            return True
        if self.form.blanks and not self.has_width(row):
            return is_label(re.match(r"\s*(\D*?)[\s,;|]*([-+]?\d|$)", row.line.decode(errors="replace"))[1])
        labels = itertools.pairwise(other.label for other in self.rows)
        has_subtotals = any(says(rf"{re.escape(above)}\s+{WORD}:?", label) for above, label in labels)
        if ends_in_label(row.label) and has_subtotals:
            return True
        return is_loose_label(row.label) and self.lacks_a_label(row, row.words.index(row.label))

    def summed_fields(self, row):
        is_summary = says(r"(all( \w+)?|overall|mean|avg|median|min(imum)?|max(imum)?|count)\s*:?", row.label)
        label = row.words.index(row.label) if is_summary or is_loose_label(row.label) or is_label(row.label) else None
        kinds = {field: row.kind(field) for field in range(len(row.cells)) if field != label}
        numbers = [field for field, kind in kinds.items() if kind == "number"]
        if self.form.many or not self.has_width(row) or not numbers or "text" in kinds.values():
            return []
        return numbers if label is not None or self.lacks_a_label(row, numbers[0], ("empty", "missing")) else []

    def times_summed(self, row, others):
        """How many times over the records among `others` add up to the row."""
        form, fields = self.form, self.summed_fields(row)
        used = [field for name, field in form.fields.items() if name != "name"]

        def amounts(row):
            try:
                return [oracle.value("score", row.cells[field], form.marks) for field in fields]
            except oracle.BadCellError:
                return [None] * len(fields)

        if len(self.rows) < 8 and row.kind(0) == "missing" and any(r.words[0] == row.words[0] for r in others):
            return 0
        records = [r for r in others if kind_by_width(r, form) == "record" and not self.sums_up_others(r)]
        columns = [[n for n in column if n is not None] for column in zip(*map(amounts, records), strict=True)]
        for times, least in ((1, 2), (2, 5), (3, 7)):
            agreeing = [
                field
                for field, total, column in zip(fields, amounts(row), columns, strict=False)
                if total and len(column) >= least and (times == 1 or abs(total) > len(column))
                if math.isclose(times * total, sum(column), rel_tol=1e-11)
            ]
            if agreeing and (len(agreeing) >= len(fields) / 2 or set(agreeing) & set(used)):
                return times
        return 0

    def cut_off_footer(self):
        """Gives the rows below the table that count as bad records."""
        rows = self.rows

        def is_surely_the_tables(at):
            row = rows[at]
            like_a_record = any(other.label == row.label and self.fits(other) for other in rows[: at + 1])
            is_record = like_a_record and self.has_width(row) and not counts_rows(row)
            return is_record or self.is_total(row) or self.is_header(row)

        def counts_rows(row):
            return re.match(ROW_COUNT, row.line.decode(errors="replace").strip())

        def are_notes(notes, is_ended=True):
            first, blanks = notes[0], self.form.blanks
            fields = (range(len(row.words) - 1 if blanks else 0, len(row.words)) for row in notes)
            has_numbers = any(
                len(row.words) > 1 and "number" in map(row.kind, own) for row, own in zip(notes, fields, strict=True)
            )
            text = first.line.decode(errors="replace").strip() if blanks else first.label
            is_sentence = len(text.split()) > 2 and (blanks or sum(map(bool, first.words)) == 1)
            may_be_cut = not is_ended and len(notes) == 1 and not self.has_width(first)
            is_prose = re.search(r"\w:(\s|$)", text) or (is_sentence and not may_be_cut)
            return counts_rows(first) or (is_prose and not has_numbers)

        def stands_apart(at):
            after_total = self.is_total(rows[at - 1]) and are_notes(rows[at : at + 1])
            return (rows[at].after_blank and not self.double_spaced) or after_total or counts_rows(rows[at])

        table = max((at + 1 for at in range(len(rows)) if is_surely_the_tables(at)), default=len(rows))
        end = next(filter(stands_apart, range(table, len(rows))), len(rows))
        if self.form.header and self.heads_another_table(end):
            return []
        last = end + (end < len(rows) and bool(self.summed_fields(rows[end])))
        first = last
        while first > max(1, last - 8) and self.summed_fields(rows[first - 1]):
            first -= 1
        found = {at: self.is_total(rows[at]) or self.times_summed(rows[at], rows[:at]) for at in range(first, last)}
        if sums := [at for at, times in found.items() if times]:
            self.stop(next((rows[at] for at in sums if found[at] > 1), None))
            self.reading.totals_rows += last - sums[0]
        self.rows, notes = rows[: min(sums, default=end)], rows[last if sums else end :]
        return notes if notes and not are_notes(notes, self.data.endswith((b"\r", b"\n"))) else []

    def swallows_records(self, row):
        lines = oracle.LINE_END.split(row.line.rstrip(b"\r"))
        gaps = rb"[ \t]+" if self.form.blanks else re.escape(self.form.separator.encode())

        def is_whole(line):
            cells = [cell.lstrip(oracle.PADDING) for cell in re.split(gaps, line)]
            cells = [cell for cell in cells if cell] if self.form.blanks else cells
            number = cells[max(self.numeric)] if self.numeric and max(self.numeric) < len(cells) else b""
            is_word = re.match(rb'(?is)"*[a-mo-z]', number) or (re.match(rb'(?i)"*n', number) and number[4:])
            return cells in ([], [b""]) or (self.form.narrowest <= len(cells) <= self.longest and not is_word)

        return len(lines) > 1 and not self.form.many and all(map(is_whole, lines))

    def heads_another_table(self, at):
        for row, below in itertools.pairwise(self.rows[at : at + 4]):
            is_known = any(other.label == row.label and self.fits(other) for other in self.sample[:50])
            if self.is_header(row) or self.is_total(row):
                return None
            fields = range(len(row.cells))
            has_number = any(row.kind(field) != "empty" and below.kind(field) == "number" for field in fields)
            is_table = max(len(below.words), min(2, len(self.form.header))) <= len(row.words) <= len(below.cells)
            are_words = all(word[0].isalpha() and row.kind(at) == "text" for at, word in enumerate(row.words) if word)
            if (
                is_table
                and not below.after_blank
                and oracle.bare(row.cells[0]).lower() == self.form.header[0].lower() != b""
            ):
                return row
            if is_known or self.fits(row):
                return None
            if are_words and is_table and not below.after_blank and (has_number or not self.has_width(below)):
                return row
        return None

    def read(self):
        form, widest = self.form, self.form.widest
        open_ends = [len(row.cells) if len(row.words) < widest <= len(row.cells) else math.inf for row in self.sample]
        first = len(self.rows[0].cells) if self.rows else 0
        self.longest = widest if form.blanks else max(widest, min([first, *open_ends[:20]]))
        all_like_comments = all(row.line.startswith(b"# ") for row in self.rows[:20])
        starts_empty = form.separator and self.rows and self.rows[0].cells[0] in (b"", b'""')
        if (
            starts_empty
            and self.summed_fields(self.rows[0])
            and (times := self.times_summed(self.rows[0], self.rows[1:]))
        ):
            self.reading.totals_rows += 1
            self.stop(self.rows[0] if times > 1 else None)
            del self.rows[0]
        notes = self.cut_off_footer()
        for at, row in enumerate(self.rows):
            if row.after_blank and form.header and not self.double_spaced and not form.many:
                self.stop(self.heads_another_table(at))
            kind = kind_by_width(row, form)
            if kind != "header" and self.swallows_records(row):
                self.stop(row)
            if row.line.startswith(b"# ") and not all_like_comments:
                self.stop(row)
            elif form.many:
                self.read_cells(row)
            elif kind == "header":
                self.reading.repeated_headers += 1
            elif self.sums_up_others(row):
                self.reading.totals_rows += 1
            elif kind != "record" or (not form.blanks and len(row.cells) > max(self.longest, min(open_ends))):
                self.reject(row.position)
            elif len(row.words) < widest <= len(row.cells) < self.longest:
                self.stop(row)
            else:
                self.read_record(row)
        for row in notes:
            self.reject(row.position)
        if self.open_quote is not None:
            self.reading.stops.append(oracle.line_of(self.data, self.open_quote))
        return self.reading

    def read_cells(self, line):
        """Each cell is a record, but a totals word takes the rest of its line with it."""
        for position, cell in zip(line.positions, line.cells, strict=True):
            row, rest = Row(position, [cell]), line.line[position - line.position :].decode(errors="replace")
            if rest.startswith("# "):
                self.stop(row)
                return
            if self.is_header(row):
                self.reading.repeated_headers += 1
            elif re.match(FIRST_WORD, row.label):
                words = re.match(r"\s*(\D*?)[\s,;|]*([-+]?\d|$)", rest)[1]
                if is_label(row.label) or is_label(words) or is_loose_label(words):
                    self.reading.totals_rows += 1
                else:
                    self.reject(position)
                return
            elif row.words:
                self.read_record(row)

    def read_record(self, row):
        headings = [heading.decode(errors="replace").lower() for heading in self.form.header]
        if (
            headings
            and len(row.words) >= len(headings)
            and all(w.lower() in headings for w in row.words[: len(headings)])
        ):
            self.stop(row)
        try:
            values = {name: oracle.value(name, row.cells[at], self.form.marks) for name, at in self.form.fields.items()}
        except oracle.BadCellError:
            self.reject(row.position)
        else:
            self.reading.records.append(values)

    def reject(self, position):
        self.reading.bad_lines.append(oracle.line_of(self.data, position))

    def stop(self, row):
        self.reading.stops += [oracle.line_of(self.data, row.position)] if row else []


def read(data, form):
    return Table(data, form).read()
