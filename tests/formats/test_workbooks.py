import io
from datetime import date, datetime, time
from decimal import Decimal as D

import pytest
import xlsxwriter

import pipelines
from pipelines import Count, Date, Job, Number, Sum, TallyflowError, Text

JOB = Job(name="sums", columns={"shop": Text(), "amount": Number()}, key="shop", measures={"sum": Sum("amount")})
HEADER = ["Shop", "Amount"]


def workbook(corner=(0, 0), **sheets):
    """A tuple is a formula and the value that the spreadsheet last worked out."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for row, cells in enumerate(rows, corner[0]):
                for column, cell in enumerate(cells, corner[1]):
                    if isinstance(cell, tuple):
                        sheet.write_formula(row, column, cell[0], None, cell[1])
                    else:
                        sheet.write(row, column, cell)
    return buffer.getvalue()


@pytest.fixture
def compute(folder):
    return lambda content, job=JOB, **options: pipelines.compute(job, folder({"a.xlsx": content}), **options)


def test_numbers_are_what_the_sheet_shows(compute):
    amounts = {"a": 0.1234567890123, "b": 1e-12, "c": 1e20, "d": ("=0.1+0.2", 0.1 + 0.2), "e": "12", "f": 1.234}
    table = compute(workbook(Sheet=[HEADER, *amounts.items(), ["g", None], ["h", ("=NA()", "#N/A")]])).table
    assert table["sum"].to_list() == [D("0.1234567890123"), D("1e-12"), 10**20, D("0.3"), 12, D("1.234"), None, None]


def test_keys_stay_as_written(compute):
    keys = ["007", 7, 'say "hi"', "a\tb", "two\nlines", date(2025, 3, 4), time(9, 30), True]
    table = compute(workbook(Sheet=[HEADER, *([key, 1] for key in keys)])).table
    assert set(table["shop"]) == {"007", "7", 'say "hi"', "a\tb", "two lines", "2025-03-04", "09:30:00", "true"}


def test_dates_need_no_order(compute):
    job = Job(name="days", columns={"day": Date()}, key="day", measures={"count": Count()})
    rows = [["Day"], [date(2025, 3, 4)], [datetime(2025, 3, 4, 23, 59)], ["4 Mar 2025"]]
    assert compute(workbook(Sheet=rows), job).table.rows() == [(date(2025, 3, 4), 3)]


def test_titles_totals_and_row_numbers(compute):
    rows = [["Sales, March"], [], HEADER, ["x", 1], [], ["y", ("=1/0", "#DIV/0!")], ["x", 2], ["Total", 3]]
    content = workbook((2, 1), March=rows)
    with pytest.raises(TallyflowError, match=r"a\.xlsx\[March\]:8: amount '#DIV/0!' is not a number"):
        compute(content, totals="skip")
    assert compute(content, totals="skip", max_rejects=1).table.rows() == [("x", 3)]


def test_several_sheets_need_a_choice(compute):
    content = workbook(Empty=[], Jan=[HEADER, ["x", 1]], Feb=[HEADER[::-1], [2, "x"]])
    with pytest.raises(TallyflowError, match=r"'Jan', 'Feb'.*--sheet"):
        compute(content)
    with pytest.raises(TallyflowError, match=r"no sheet 'Mar'.*'Jan'"):
        compute(content, sheet="Mar")
    assert compute(content, sheet="Feb").table.rows() == [("x", 2)]
    both = compute(content, sheet="all")
    assert both.table.rows() == [("x", 3)]
    assert both.summary["files"][0]["layout"] == "sheet 'Jan', header in line 1; sheet 'Feb', header in line 1"
    assert compute(workbook(Empty=[], Jan=[["x", 1]])).table.rows() == [("x", 1)]


@pytest.mark.parametrize("content", [workbook(Sheet=[HEADER])[:900], b"shop,amount\nx,1\n"], ids=["cut", "text"])
def test_a_damaged_file_is_named(compute, content):
    with pytest.raises(TallyflowError, match=r"a\.xlsx.*damaged or not a workbook"):
        compute(content)


def test_group_finds_odd_headings(folder, command):
    source = folder({"a.xlsx": workbook(Sheet=[["Day", "Unit Price"], [date(2025, 3, 4), 1.25]])})
    status, printed, _ = command("group", source, "--max", "Day", "--sum", "Unit Price * 2")
    assert (status, printed.split()[-2:]) == (0, ["2025-03-04", "2.5"])


def test_an_autosum_without_a_label_is_a_totals_row(compute):
    rows = [HEADER, ["a", 0.1], ["b", 0.2]]
    summed = workbook(Sheet=[*rows, [None, ("=SUM(B2:B3)", 0.1 + 0.2)]])
    with pytest.raises(TallyflowError, match=r"4: .*totals row"):
        compute(summed)
    assert compute(summed, totals="skip").table["shop"].to_list() == ["a", "b"]
    assert compute(workbook(Sheet=[*rows, [None, 0.4]])).table["shop"].to_list() == ["", "a", "b"]
