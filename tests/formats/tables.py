"""Random tables for the three jobs, saved in random dialects that are never ambiguous."""

import unicodedata
from dataclasses import dataclass

from tests.formats.oracle import Form, bare

JOBS = {
    "cricket": ["id", "player", "runs", "fours", "sixes"],
    "average": ["name", "score"],
    "even_odd": ["number"],
}
UNUSED = ("id", "player", "remark")
HEADINGS = {
    "player": ["Player", "Batter"],
    "runs": ["Runs", "R", "Score"],
    "fours": ["4s", "Fours", "Boundaries"],
    "sixes": ["6s", "Sixes"],
    "name": ["Name", "Student", "姓名"],
    "score": ["Score", "Marks", "成绩"],
    "number": ["Number", "Value", "N"],
}
NAMES = [
    *("Ada", "ada", "ADA", "Zoë", unicodedata.normalize("NFD", "Zoë"), "李雷", "O'Hara", "🙂", "x", "Totalle"),
    *("fifteen-bytes-a", "sixteen-bytes-ab", "sixteen-bytes-ac", "a" * 70 + "b" + "a" * 70, "a" * 141),
    *("Ito, Ken", "Ken Ito", 'Ken "K" Ito', '"', "a;b", "a|b", "a\tb", "two\nlines", "x\r\nAda,x\r\ny", "a\rb"),
]
REMARKS = ["ok", "late, again", 'said "no"\nAda,1\nAda;1\nAda 1\n', "\n\n", '"\n"', "é"]
TITLES = ["Spring results", "Exported by the office", "Ergebnisse (vorläufig)"]
BAD_NUMBERS = ["x", "1x", "1.2.3", "--4", "1e", "?", "1_0", "1e99", "9" * 39, "½"]
WIDE_DIGITS = str.maketrans("0123456789-", "０１２３４５６７８９−")


@dataclass
class Table:
    data: bytes
    form: Form


class Writer:
    def __init__(self, random, job):
        self.random, self.job = random, job
        self.separator = random.choice(",,;\t| ")
        self.line_ends = random.choice([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n", "\r"]])
        self.quote_share, self.pad_share, self.odd_share = (random.choice([0, 0, 0.3, 1]) for _ in range(3))
        self.columns, self.has_header = list(JOBS[job]), self.chance(0.6)
        if self.has_header and self.chance(0.6):
            self.columns.append("remark")
            random.shuffle(self.columns)
        self.many = len(self.columns) == 1
        decimal_commas = not self.many and (self.separator in ";\t|" or (self.separator == " " and self.has_header))
        self.mark = "," if decimal_commas and self.chance(0.4) else "."

    def chance(self, share):
        return self.random.random() < share

    def number(self, column):
        random = self.random
        digits = str(random.randrange(10 ** random.choice([1, 2, 2, 2, 3, 7, 8, 9, 16, 17, 18, 19, 20, 25])))
        sign = "-" if column in ("score", "number") and self.chance(0.2) else ""
        if column == "score" and self.chance(0.4):
            return sign + digits + self.mark + "".join(random.choices("0159", k=random.choice([1, 2, 4, 8])))
        spellings = [sign + digits]
        if self.chance(self.odd_share):
            spellings = [(sign or "+") + digits, f"{sign}00{digits}", f"{sign}{digits}{self.mark}0", f"{digits}e2"]
            spellings += [(sign + digits).translate(WIDE_DIGITS), sign + digits + "*" * (column == "runs")]
            if not self.many:
                thousands = "." if self.mark == "," else ","
                spellings.append(f"{sign}{int(digits):,}".replace(",", thousands) + f"{self.mark}00")
        return random.choice(spellings)

    def cell(self, column, first):
        if column in ("name", "player", "remark"):
            return self.random.choice(REMARKS if column == "remark" else NAMES)
        if column == "id":
            return str(self.random.randrange(1000))
        if not first and self.chance(0.08):
            return self.random.choice(["", "-", "NA", "n/a", "NaN", "null", *["DNB"] * (self.job == "cricket")])
        return self.number(column)

    def written(self, cell):
        special = self.separator + '"\r\n' + "\t," * (self.separator == " ")
        if any(mark in cell for mark in special) or self.chance(self.quote_share) or cell + self.separator == " ":
            cell = '"' + cell.replace('"', '""') + '"'
        if self.chance(self.pad_share):
            cell = " " * self.random.randrange(3) + cell + " " * self.random.randrange(3)
        return cell

    def line(self, cells):
        return self.separator.join(map(self.written, cells)) + self.random.choice(self.line_ends)

    def record(self, first=False):
        columns = self.columns * (self.random.choice([1, 1, 2, 9]) if self.many else 1)
        cells = [self.cell(column, first) for column in columns]
        if self.many and self.separator == "," and len(cells) > 1:
            cells.append("0")  # 1,234 alone could be one number
        return cells

    def bad_record(self):
        cells = self.record(first=True)
        numeric = [at for at, column in enumerate(self.columns) if column not in (*UNUSED, "name")]
        wrong = BAD_NUMBERS + [f"2{self.mark}5"] * (self.job != "average") + ["-1"] * (self.job == "cricket")
        if self.many or self.chance(0.6):
            cells[self.random.choice(numeric)] = self.random.choice(wrong)
            return cells
        return self.random.choice([cells[:-1], [*cells, "x"], [*cells, ""]])

    def totals_row(self):
        word = self.random.choice(["Total", "TOTAL", "Subtotal", "Grand Total", "合计"])
        if not self.many and self.separator != " " and self.chance(0.4):
            label = self.random.choice([f"{word}: all", f"{word} (net)", word])
            return ["", label][-1 - self.chance(0.5) :] + ["7"] * (len(self.columns) - 1)
        return [word, *["7"] * max(1, len(self.columns) - 1)]

    def footer(self):
        notes = self.random.choice([["Source: the office"], ["See the notes below", "and more"], ["Draft"]])
        return [[""], *([note] + [""] * (len(self.columns) - 1) * self.chance(0.5) for note in notes)]

    def table(self, rows, bad_share):
        random = self.random
        top = "\ufeff" * self.chance(0.3) + self.line([""]) * self.chance(0.1)
        header = [random.choice(HEADINGS.get(column, [column])) for column in self.columns] * self.has_header
        header = [random.choice([str, str.lower, str.upper])(heading) for heading in header]
        if header:
            top += "".join(title + self.line_ends[0] for title in random.sample(TITLES, random.choice([0, 0, 1, 2])))
            top += self.line(header)
        kinds = {self.record: 1, self.bad_record: bad_share, self.totals_row: 0.05, lambda: header: 0.05}
        kinds[lambda: [""] * len(self.columns)] = 0.05
        body = [self.record(first=True), *(make() for make in random.choices([*kinds], [*kinds.values()], k=rows))]
        body += self.footer() if self.chance(0.2) else []
        text = top + "".join(map(self.line, body))
        return Table((text.rstrip("\r\n") if self.chance(0.3) else text).encode(), self.form(top, header))

    def form(self, top, header):
        return Form(
            separator=self.separator.strip(" " + "\t" * self.many),
            blanks=self.many or self.separator == " ",
            many=self.many,
            fields={column: at for at, column in enumerate(self.columns) if column not in UNUSED},
            narrowest=len(self.columns),
            widest=len(self.columns),
            header=[bare(heading.encode()) for heading in header],
            labels=[0, *(at for at, column in enumerate(self.columns) if column in ("name", "player", "number"))],
            body=len(top.encode()),
            marks=self.mark,
        )


def random_table(random, job, most_rows=20):
    return Writer(random, job).table(random.randrange(most_rows), random.choice([0, 0.1, 0.3]))
