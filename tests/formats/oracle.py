"""Cells, their values and the three jobs, written slowly and plainly. Nothing here comes from `pipelines`."""

import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from fractions import Fraction

BOM = b"\xef\xbb\xbf"
PADDING = bytes(range(33))
WIDE_PADDING = PADDING.decode() + "\x85\xa0\u2002\u2003\u2007\u2009\u202f\u3000\ufeff\u200b\u200e\u200f\u2060"
LINE_END = re.compile(rb"\r\n|\r|\n")
QUOTED = re.compile(rb'"(?:[^"]|"")*+"')
MISSING = {"", "-", "--", "–", "—", "na", "n/a", "#n/a", "nan", "null", r"\n"}
NO_INNINGS = {"dnb", "tdnb", "absent", "sub"}
PLAIN = str.maketrans("０１２３４５６７８９＋－−．，\xa0\u2009\u202f’'", "0123456789+--.,     ")


class UnclosedQuoteError(Exception):
    """Its argument is the position of the quote."""


class BadCellError(Exception):
    pass


@dataclass
class Form:
    """How one file is written. `marks` are those that are decimal marks in 1,234 and 1.234."""

    separator: str
    blanks: bool
    many: bool
    fields: dict
    narrowest: int
    widest: int
    header: list
    labels: list
    body: int
    marks: str


@dataclass
class Reading:
    records: list = field(default_factory=list)
    bad_lines: list = field(default_factory=list)
    totals_rows: int = 0
    repeated_headers: int = 0
    stops: list = field(default_factory=list)  # the lines of the rows that end the run


def line_of(data, position):
    return len(LINE_END.findall(data[:position])) + 1


def cell_spans(data, start, separator, blanks, quoting=True):
    """Where each cell starts and ends, and whether its line ends with it. `data` ends in a line end."""
    enders = b"\r\n" + separator.encode() + b" \t" * blanks

    def past_padding(at, boms):
        while True:
            if boms and data.startswith(BOM, at):
                at += len(BOM)
            elif data[at] in PADDING and data[at] not in enders:
                at += 1
            else:
                return at

    while start < len(data):
        end = start
        while blanks and data[end] in b" \t":
            end += 1
        if quoting and data[opened := past_padding(end, boms=True)] == ord('"'):
            quoted = QUOTED.match(data, opened)
            if not quoted or (LINE_END.search(quoted[0]) and data[past_padding(quoted.end(), False)] not in enders):
                raise UnclosedQuoteError(opened)
            end = quoted.end()
        while data[end] not in enders:
            end += 1
        end += data[end : end + 2] == b"\r\n"
        yield start, end, data[end] in b"\r\n"
        start = end + 1


def lines_of_cells(data, start, separator, blanks):
    """Each line as a list of (position, cell)."""
    data += b"\n" * (not data.endswith(b"\n"))
    line = []
    for begin, end, ends_line in cell_spans(data, start, separator, blanks):
        line.append((begin, data[begin:end]))
        if ends_line:
            yield line
            line = []


def bare(cell):
    cell = cell.removeprefix(BOM).strip(PADDING)
    return cell[1:-1].strip(PADDING) if len(cell) > 1 and cell[0] == cell[-1] == ord('"') else cell


def text(cell):
    try:
        value = cell.strip(PADDING).decode()
    except UnicodeDecodeError:
        raise BadCellError from None
    value = value.strip(WIDE_PADDING)
    if len(value) > 1 and value[0] == value[-1] == '"':
        value = value[1:-1].replace('""', '"').strip(WIDE_PADDING)
    if "\0" in value:
        raise BadCellError
    return unicodedata.normalize("NFC", value)


def signed_amount(spelt):
    """The sign and the rest of a number, which may be written as money: -$4, (30.25), 7.10-, 5 €."""
    spelt = re.sub(r"^([-+(]?) *[$€£] *| *[$€£](?=[-)]?$)", r"\1", spelt, count=1)
    if negative := re.fullmatch(r"\( *([^-+]*?) *\)|([^-+]*?) *-", spelt, re.DOTALL):
        return "-", negative[1] or negative[2] or ""
    return re.fullmatch("([-+]?)(.*)", spelt, re.DOTALL).groups()


def number(cell, marks):
    """The exact value of a number that is not missing."""
    spelt = cell.lower().translate(PLAIN).rstrip()
    sign, spelt = signed_amount(spelt)
    if two_ways := re.fullmatch("[1-9][0-9]{0,2}([.,])[0-9]{3}", spelt):
        if not marks or (marks == ".?" and two_ways[1] == ","):
            raise BadCellError
        spelt = spelt.replace(two_ways[1], "." * (two_ways[1] in marks))
    elif re.fullmatch(r"([1-9][0-9]{0,2}(,[0-9]{3})+|[1-9][0-9]?(,[0-9]{2})+,[0-9]{3})(\.[0-9]*)?", spelt):
        spelt = spelt.replace(",", "")
    elif grouped := re.fullmatch(r"[1-9][0-9]{0,2}(?:(\.)[0-9]{3})+(,[0-9]*)?", spelt) or re.fullmatch(
        "[1-9][0-9]{0,2}(?:( )[0-9]{3})+([.,][0-9]*)?", spelt
    ):
        spelt = spelt.replace(grouped[1], "").replace(",", ".")
    elif marks != ".":
        spelt = spelt.replace(",", ".")
    parts = re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+)(?:e([-+]?[0-9]+))?", spelt)
    if not parts:
        raise BadCellError
    value = Fraction(sign + parts[1]) * Fraction(10) ** max(-999, min(999, int(parts[2] or 0)))
    if len(parts[1].replace(".", "").strip("0")) > 38 or (value and not Fraction(1, 10**400) < abs(value) < 10**309):
        raise BadCellError
    return value


def value(column, cell, marks):
    cell = text(cell)
    if column == "name":
        return cell
    counts = column in ("runs", "fours", "sixes")
    if column == "runs":
        cell = re.sub(r"^([-+−]?)\s*\*\s*|\*$", r"\1", cell).strip()
    if cell.lower() in MISSING or (counts and cell.lower() in NO_INNINGS):
        return None
    found = number(cell, marks)
    if (column != "score" and (found.denominator > 1 or abs(found) >= 10**38)) or (counts and found < 0):
        raise BadCellError
    return found


def present(records, column):
    return [record[column] for record in records if record[column] is not None]


def cricket(records):
    runs, fours, sixes = (present(records, column) for column in ("runs", "fours", "sixes"))
    totals = {
        "Total 50's": sum(50 <= score < 100 for score in runs) or None,
        "Total Boundries": sum(fours) if fours else None,
        "Total Centuries": sum(score >= 100 for score in runs) or None,
        "Total Six": sum(sixes) if sixes else None,
    }
    return [(name, total) for name, total in totals.items() if total is not None]


def average(records):
    """Name, average, count, lowest, highest and total of each student with a score."""
    students = defaultdict(list)
    for record in records:
        students[record["name"].lower()].append(record)
    rows = []
    for own in students.values():
        spellings = Counter(record["name"] for record in own)
        name = min(spellings, key=lambda spelling: (-spellings[spelling], spelling.encode()))
        if scores := present(own, "score"):
            rows.append((name, int(sum(scores) / len(scores)), len(scores), min(scores), max(scores), sum(scores)))
    return sorted(rows, key=lambda row: row[0].encode())


def even_odd(records):
    numbers = present(records, "number")
    parities = {"even": [n for n in numbers if n % 2 == 0], "odd": [n for n in numbers if n % 2]}
    return [(name, sum(own), len(own)) for name, own in parities.items() if own]
