import io
import zipfile
from datetime import date, datetime, time
from decimal import Decimal as D
from pathlib import Path

import pytest
import xlsxwriter

import pipelines
from pipelines import Count, Date, Job, Number, Sum, TallyflowError, Text
from pipelines.formats.workbook import markup

JOB = Job(name="sums", columns={"shop": Text(), "amount": Number()}, key="shop", measures={"sum": Sum("amount")})
HEADER = ["Shop", "Amount"]


def workbook(corner=(0, 0), finish=lambda book: None, **sheets):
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
        finish(book)
    return buffer.getvalue()


def edited(content, old, new):
    """The workbook with its XML changed, to be as another program saves it."""
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(buffer := io.BytesIO(), "w") as target:
        assert any(old in source.read(name) for name in source.namelist())
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return buffer.getvalue()


@pytest.fixture
def compute(folder):
    return lambda content, job=JOB, **options: pipelines.compute(job, folder({"a.xlsx": content}), **options)


def test_numbers_are_what_the_sheet_shows(compute):
    amounts = {"a": 0.1234567890123, "b": 1e-12, "c": 1e20, "d": ("=0.1+0.2", 0.1 + 0.2), "e": "12", "f": 1.234}
    table = compute(workbook(Sheet=[HEADER, *amounts.items(), ["g", None]])).table
    assert table["sum"].to_list() == [D("0.1234567890123"), D("1e-12"), 10**20, D("0.3"), 12, D("1.234"), None]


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


def test_a_damaged_file_is_named(compute):
    with pytest.raises(TallyflowError, match=r"a\.xlsx.*damaged or not a workbook"):
        compute(workbook(Sheet=[HEADER])[:900])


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


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!", "#BLOCKED!", "#N/A", "#REF!"])
def test_an_error_value_is_a_bad_cell_where_it_is_used(compute, monkeypatch, error):
    monkeypatch.setattr(markup, "_CHUNK_BYTES", 50)
    rows = [[*HEADER, "Other"], ["x", 1, ("=A1", "#NUM!")], ["x", 2], ["x", ("=A1", "#NUM!")]]
    content = edited(workbook(Sheet=rows), b"#NUM!", error.encode())
    with pytest.raises(TallyflowError, match=rf"\[Sheet\]:4: amount '{error}"):
        compute(content)
    assert compute(content, max_rejects=1).table.rows() == [("x", 3)]


@pytest.mark.parametrize("value", [b"<v>0</v>", b"<v></v>", b"<v/>", b""])
def test_a_formula_that_was_never_computed_is_not_zero(compute, value):
    rows = [[*HEADER, "Other"], ["x", 1, ("=2", 0)], ["y", 2], ["z", ("=B2*2", 0)]]
    content = edited(workbook(Sheet=rows), b"</f><v>0</v>", b"</f>" + value)
    with pytest.raises(TallyflowError, match=r":4: amount .*formula with no computed value"):
        compute(content)
    assert compute(content, max_rejects=1).table.rows() == [("x", 1), ("y", 2)]


def test_nor_is_a_shared_formula(compute):
    content = edited(workbook(Sheet=[HEADER, ["x", 1], ["y", ("=B2", 0)]]), b"<f>B2</f>", b'<f t="shared" si="0"/>')
    with pytest.raises(TallyflowError, match=r":3: amount .*formula with no computed value"):
        compute(content)


def test_nor_is_it_a_key(compute):
    with pytest.raises(TallyflowError, match=r":3: shop .*formula with no computed value"):
        compute(workbook(Sheet=[HEADER, ["x", 1], [("=A2", 0), 2]]))


def test_a_spreadsheet_may_compute_zero_or_nothing(compute):
    content = edited(workbook(Sheet=[HEADER, ["x", ("=1-1", 0)], ["y", ("=T(1)", "none")]]), b">none<", b"><")
    assert compute(edited(content, b' fullCalcOnLoad="1"', b"")).table.rows() == [("x", 0), ("y", None)]


@pytest.mark.parametrize("hide", ["hide", "very_hidden"])
def test_a_hidden_sheet_is_read_only_by_name(compute, hide):
    sheets = {"Shown": [HEADER, ["x", 1]], "Lists": [HEADER, ["x", 10]]}
    content = workbook(finish=lambda book: getattr(book.worksheets()[1], hide)(), **sheets)
    assert [compute(content, sheet=sheet).table["sum"][0] for sheet in (None, "all", "Lists")] == [1, 1, 10]
    assert "hidden sheet 'Lists'" in compute(content).account.notes[0]


def test_merged_cells_fill_their_rows_in_a_table_that_starts_in_column_b(compute):
    def merge(book):
        for cells, text in (("A1:C1", "Sales"), ("B4:B6", "x"), ("B8:B20", "z")):
            book.worksheets()[0].merge_range(cells, text)

    rows = [HEADER, [None, 1], [None, 2], [None, 4], ["y", 8], [None, 16], [None, 32]]
    assert compute(workbook((2, 1), merge, Sheet=rows)).table.rows() == [("x", 7), ("y", 8), ("z", 48)]


@pytest.mark.parametrize("date1904", [False, True])
def test_times_and_durations_are_as_shown(compute, date1904):
    cells = [(26.5 / 24, "[h]:mm"), (2000 / 24, "[h]:mm"), (-0.5, "[h]:mm"), (0.25, "[h]:mm"), (0.375, "h:mm")]
    cells += [(datetime(1904, 1, 5), "yyyy-mm-dd"), (datetime(2026, 3, 1, 9, 5), "yyyy-mm-dd hh:mm")]
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"date_1904": date1904}) as book:
        sheet = book.add_worksheet()
        sheet.write_row("C1", HEADER[::-1])
        for row, (value, form) in enumerate(cells, 1):
            sheet.write(row, 2, row)
            sheet.write(row, 3, value, book.add_format({"num_format": form}))
    assert compute(buffer.getvalue()).table.sort("sum")["shop"].to_list() == [
        *("26:30:00", "2000:00:00", "-12:00:00", "06:00:00", "09:00:00", "1904-01-05 00:00:00", "2026-03-01 09:05:00")
    ]


@pytest.mark.parametrize("name", ["merged.xls", "merged.ods"])
def test_the_older_and_the_open_format(name):
    """Each has x merged over two rows, a duration as a key, an error in row 5, and a hidden sheet."""
    result = pipelines.compute(JOB, Path(__file__).parents[1] / "fixtures" / name, max_rejects=1)
    assert result.table.rows() == [("26:30:00", 4), ("x", D("3.0000000000125"))]
    assert result.rejects.select("line", "reason").rows() == [(5, "'#N/A!' is not a number")]


def test_content_says_what_a_file_is(folder):
    content = workbook(Sheet=[HEADER, *(["x", n] for n in range(2000))])
    files = {"export": content, "b.csv": content, "c.xls": "shop\tamount\ny\t1\n"}
    assert pipelines.compute(JOB, folder(files), block_size="4KB").table.rows() == [("x", 2 * 1_999_000), ("y", 1)]
    with pytest.raises(TallyflowError, match=r"a\.xls: it is a web page"):
        pipelines.compute(JOB, folder({"a.xls": "<html><table><tr><td>x</td><td>1</td></tr></table></html>"}))


def test_a_stray_cell_far_away_is_refused_before_it_takes_the_memory(compute):
    content = workbook(finish=lambda book: book.worksheets()[0].write("XFD1048576", 1), Sheet=[HEADER, ["x", 1]])
    with pytest.raises(TallyflowError, match="50,000,000 cells"):
        compute(content)
