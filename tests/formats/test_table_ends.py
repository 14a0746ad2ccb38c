"""Totals rows, notes and second tables, in small files and below many records."""

import io

import pytest
import xlsxwriter

HEADER = "week,depot,crates\n"
RECORDS = "W1,Leeds,4\nW1,York,11\nW2,Leeds,6\n"
TIMES = 5000  # past the bytes that a file's layout and its footer are judged by
TOTAL = 21 * TIMES
LARGE, LAST_LINE = HEADER + RECORDS * TIMES, 3 * TIMES + 1

TOTALS_ROWS = [
    "Total,,{}",
    ",TOTALS,{}",
    "Total: all depots, --,{}",
    "Total (2 weeks),both,{}",
    "W2 Total,,{}",
    '"W2 total",,{}',
    "Total crates,,{}",
    ",Leeds Total,{}",
    "Sum,,{}",
    "Somme,,{}",
    "小计,,{}",
    "All,,{}",
    "All depots,,{}",
    "Sum,,{}\nAverage,,7",
    ",,{}",
    "-,-,{}",
    "\n,,{}",
    ",,{}\n\nCounted by the night shift\n",
]


@pytest.mark.parametrize("row", TOTALS_ROWS)
def test_a_totals_row_stops_the_run(ask, row):
    answer = ask("--sum crates", HEADER + RECORDS + row.format(21))
    assert answer.rows is None
    assert f"t.csv:{5 + row.startswith(chr(10))}:" in answer.said
    assert "--totals skip" in answer.said


@pytest.mark.parametrize("row", ["W2 Total,,{}", ",,{}", ",,{}\n\nCounted by the night shift\n"])
def test_totals_below_many_records(ask_each_way, row):
    assert f":{LAST_LINE + 1}:" in ask_each_way("--sum crates", LARGE + row.format(TOTAL)).said
    answer = ask_each_way("--count --sum crates --totals skip", LARGE + row.format(TOTAL))
    assert answer.rows == [f"{3 * TIMES},{TOTAL}"]
    assert "skipped 1 totals row" in answer.said


@pytest.mark.parametrize("key", ["-", "NA"])
def test_a_key_that_looks_like_no_label_is_a_key_where_a_short_table_repeats_it(ask, key):
    assert ask("--sum crates", f"region,crates\nEU,1\n{key},1\n{key},2\n").rows == ["4"]


def test_the_first_of_several_totals_rows_is_named(ask):
    assert "t.csv:5:" in ask("--sum crates", HEADER + RECORDS + "W2 Total,,21\nW3,Hull,1\nGrand Total,,22\n").said


def test_totals_rows_can_be_kept(ask):
    assert ask("--sum crates --totals keep", HEADER + RECORDS + ",,21\n").rows == ["42"]


@pytest.mark.parametrize("row", ["Total Recall,Hull,21", "W3,Total Oil,21", "Summer,Hull,21", "Metal,,21"])
def test_a_name_is_no_totals_word(ask, row):
    assert ask("--sum crates", HEADER + RECORDS + row + "\nW3,Hull,0\n").rows == ["42"]


def test_a_last_row_without_a_label_is_a_record_unless_it_holds_the_sums(ask_each_way):
    assert ask_each_way("--sum crates", f"{LARGE},,{TOTAL + 1}\n").rows == [str(2 * TOTAL + 1)]
    assert ask_each_way("--sum crates", f"{LARGE},,2\n").rows == [str(TOTAL + 2)]


@pytest.mark.parametrize(
    ("text", "total"),
    [
        ("depot;crates\nLeeds;1.200,50 €\nYork;-0,25 €\n;1.200,25 €\n", "1200.25"),
        ("depot,crates\nLeeds,0.33\nYork,0.33\nHull,100.33\n,101.00\n", "100.99"),  # thirds, each rounded
        ("id,crates,mean\n7,4,2\n8,6,3\n,10,2.5\n", "10"),
        ("depot,crates\nLeeds,4\nSubtotal,4\nYork,6\nSubtotal,6\n,10\n", "10"),
        ("depot,crates\nLeeds,4\nYork,6\nTotal crates,10\n", "10"),
        ("depot,crates\nLeeds,4\nLeeds,5\nLeeds Total,9\nYork,6\nYork Total,6\nGrand Total,15\n", "15"),
        ("depot,crates\nLeeds,4\nYork,6\nTotal,10\nAverage,5\nMax,6\n", "10"),
        ("depot,crates,a,b,c\nLeeds,4,1,2,3\nYork,6,3,4,5\n,10,2,3,4\n", "10"),
        ("depot,crates\n,10\nLeeds,4\nYork,6\n", "10"),
        ("depot,crates\n,9\nLeeds,4\nYork,6\n", "19"),
        ("depot,crates\nLeeds,4\nYork,6\nMax,6\n", "16"),
        ("id,crates\n1,5\n2,6\n3,\n", "11"),
        ("depot,crates\nLeeds,4\n,4\n", "8"),
    ],
)
def test_which_rows_sum_up_others(ask, text, total):
    assert ask("--sum crates --totals skip", text).rows == [total]


def test_built_in_jobs_skip_them(compute):
    result = compute("average", "name,class,score\nIda,7b,80\nIda,7b,90\nIda Total,,170\nBen,7c,60\n,,230\n")
    assert result.table.select("name", "total").rows() == [("Ben", 60), ("Ida", 170)]
    assert "skipped 2 totals rows" in result.summary["notes"][0]


def test_a_sheet_follows_the_same_rules(ask):
    rows = [["depot", "crates"], ["Leeds", 4], ["York", 11], [None, 15], [], ["Source: the yard"]]
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 1, row)
    assert "[Sheet1]:4:" in ask("--sum crates", {"t.xlsx": content.getvalue()}).said
    assert ask("--count --sum crates --totals skip", {"t.xlsx": content.getvalue()}).rows == ["2,15"]


@pytest.mark.parametrize("notes", ["\nSource: the yard\n,ask first,\n", ",,\nPage 3 of 3,,", "(15000 rows)\n\n"])
def test_notes_below_the_table_are_skipped(ask_each_way, notes):
    answer = ask_each_way("--by week --count", LARGE + notes)
    assert answer.rows == [f"W1,{2 * TIMES}", f"W2,{TIMES}"]
    assert "below the table" in answer.said


@pytest.mark.parametrize("notes", ["\nConfidential,,\n", "End of list\n", "\nPrinted,2026-03-01,\n"])
def test_what_may_be_a_note_names_the_option(ask_each_way, notes):
    answer = ask_each_way("--by week --count", LARGE + notes)
    assert answer.rows is None
    assert f":{LAST_LINE + notes.count(chr(10))}:" in answer.said
    assert "--skip-footer" in answer.said
    assert ask_each_way("--count --by week --skip-footer 1", LARGE + notes).rows == [f"W1,{2 * TIMES}", f"W2,{TIMES}"]


def test_skip_footer_costs_other_files_no_record(ask):
    files = {"a.csv": HEADER + RECORDS + "Done,,\nAt last\n", "b.csv": HEADER + RECORDS + "W1,,\n"}
    assert ask("--by week --count --skip-footer 3", files).rows == ["W1,5", "W2,2"]


def test_skip_footer_for_bare_numbers(compute):
    assert compute("even_odd", "1 2\n3\nThat was all\n", skip_footer=1).table["sum"].to_list() == [2, 4]


@pytest.mark.parametrize("end", ["W3,Hull", "\nW3,Hull", '\n"W3 and all the rest,Hull,3\nW4,Hull,1\n'])
def test_a_record_that_is_cut_off_is_no_footer(ask_each_way, end):
    answer = ask_each_way("--sum crates", LARGE + end)
    assert answer.rows is None
    assert f":{LAST_LINE + 1 + end.startswith(chr(10))}:" in answer.said


def test_blank_lines_between_records_end_nothing(ask):
    assert ask("--by week --count", (HEADER + RECORDS + "W3,,\n").replace("\n", "\r\r\n")).rows[-1] == "W3,1"
    assert ask("--by week --count", HEADER + RECORDS + "\nW3,,\n" + RECORDS).rows[-1] == "W3,1"


def test_what_looks_like_notes_inside_a_long_last_cell_is_its_text(ask_each_way):
    cell = '"' + "W9,Hull,1,x\n" * 4000 + 'W9,Hull,1\n\nSee the next page"'
    assert ask_each_way("--count --sum crates", f"crates,note\n1,a\n2,b\n3,{cell}\n").rows == ["3,6"]
    cell = '"' + "5,x,y\n" * 8000 + '5,x\n\nSee the next page"'
    assert ask_each_way("--count --sum crates", f"crates,note\n1,a\n2,b\n3,{cell}\n").rows == ["3,6"]


@pytest.mark.parametrize("above", ["\n", ",,\nDrivers in 2026,,\n"])
@pytest.mark.parametrize("table", ["driver,van,hours\n" + "Ida,V1,8\n" * 9000, "driver,hours\nIda,8\nBen,6\n"], ids=len)
def test_a_second_table_stops_the_run(ask_each_way, above, table):
    answer = ask_each_way("--by week --count --max-rejects 100%", LARGE + above + table + RECORDS)
    assert answer.rows is None
    assert f":{LAST_LINE + 1 + above.count(chr(10))}: 'driver," in answer.said
    assert "second table" in answer.said


def test_the_same_header_again_is_the_same_table(ask):
    assert ask("--sum crates", HEADER + RECORDS + "\n" + HEADER + RECORDS).rows == ["42"]


@pytest.mark.parametrize(
    ("records", "outcome"),
    [
        ("Leeds,4,\nYork,1,200,\nHull,6,\n", "t.csv:3: it has 4 fields"),
        ("York,1,200,\nLeeds,4,\n", "t.csv:2: it has 4 fields"),
        ("Leeds,4,,\nYork,1,200,,\n", "t.csv:3: it has 5 fields"),
        ("York,1,200,\n" * 30 + "Leeds,4,\n", "t.csv:32: 'Leeds,4,' lacks the empty last field"),
        ("Leeds,4,,\nYork,1,late,\n", ["5"]),
        ("Leeds,4,ok\nYork,1,late,,\nHull,6,ok\n", ["11"]),
    ],
)
def test_one_field_too_many(ask, records, outcome):
    answer = ask("--sum crates", "depot,crates,note\n" + records)
    assert outcome == answer.rows or outcome in answer.said


def test_a_shifted_row_far_down(ask_each_way):
    text = "depot,crates,note\n" + "Leeds,4,\nHull,6,late\n" * 9000 + "York,1,200,\n" + "Hull,6,\n" * 9000
    assert ":18002: it has 4 fields" in ask_each_way("--sum crates", text).said


def test_sums_in_the_first_row(ask_each_way):
    text = f"{HEADER},,{TOTAL}\n{RECORDS * TIMES}"
    assert ":2: ',,105000' looks like a totals row" in ask_each_way("--sum crates", text).said
    assert f":{LAST_LINE + 2}:" in ask_each_way("--sum crates --totals skip", text + "W3,Hull,x\n").said
    assert ask_each_way("--sum crates --totals skip", text).rows == [str(TOTAL)]


@pytest.mark.parametrize(
    "records",
    [
        "W1,Leeds,4\nW1,York,11\nW1,,15\nW2,Leeds,6\nW2,,6\n,,21\n",
        "W1,Leeds,4\nW1,York,11\n,,15\nW2,Leeds,6\nW2,Hull,0\n,,6\nTotal,,21\n",
        "North,all,15\nLeeds,one,4\nYork,one,11\nGrand Total,,15\n",
    ],
)
def test_subtotals_without_a_word_show_in_the_grand_total(ask, records):
    answer = ask("--sum crates --totals skip", HEADER + records)
    assert answer.rows is None
    assert "subtotals must be among them" in answer.said


@pytest.mark.parametrize(
    "below", ["\nweek,depot,crates,note\nW3,Hull,5,x\n", "\nweek,depot,2026\nW3,Hull,5\n", "week,crates,depot\n7,8,9\n"]
)
def test_a_second_table_much_like_the_first(ask, below):
    assert "heads a second table" in ask("--sum crates --max-rejects 9", HEADER + RECORDS + below).said


@pytest.mark.parametrize(
    "end", ["W3,Smith, Jones and Co,500\n", "Card payment to the depot,2026-0", "Card payment to the de"]
)
def test_a_damaged_last_record_is_no_note(ask, end):
    assert "t.csv:6:" in ask("--sum crates", f"{HEADER}{RECORDS}\n{end}").said


def test_the_box_that_mysql_draws(ask):
    rule = "+-------+--------+\n"
    assert ask("--sum crates", f"{rule}| depot | crates |\n{rule}| Leeds |      4 |\n{rule}1 row in set\n").rows == [
        "4"
    ]


@pytest.mark.parametrize("label", ['"\ufeffTotal"', "\ufeff\ufeffTotal", " \ufeffTotal"])
def test_a_totals_row_behind_a_bom_is_no_record(compute, label):
    lines = f"name,score\nAnn,1\nBob,2\n{label},3\nCat,4\nDan,5\n"
    assert compute("average", lines, totals="skip").table["name"].to_list() == ["Ann", "Bob", "Cat", "Dan"]
