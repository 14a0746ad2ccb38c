"""Other quotes, escapes, separators and comments, and what the files of a run must agree on."""

import csv
import io
from collections import Counter
from random import Random

import pytest
import xlsxwriter

BY_DEPOT = "--by depot --sum crates"
NAMES = ["Leeds", "York, North", 'The "Yard"', "O'Hare", "a:b", "a::b", "back\\,slash\\", "two\nlines", "#7", "x" * 70]


def backslashed(cell, quoted):
    cell = cell.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{cell}"' if quoted else cell.replace(",", "\\,").replace("\n", "\\\n")


def in_quotes(cell, quote, separator):
    return quote + cell.replace(quote, 2 * quote) + quote if {*cell} & {quote, "\n", *separator} else cell


WRITERS = {
    '--quote "\'"': (",", lambda cell: in_quotes(cell, "'", ",")),
    "--escape backslash": (",", lambda cell: backslashed(cell, quoted=len(cell) % 2)),
    "--separator ::": ("::", lambda cell: in_quotes(cell, '"', "::")),
    "--separator ', '": (", ", lambda cell: in_quotes(cell, '"', ", ")),
    "--separator ¦ --quote '|'": ("¦", lambda cell: in_quotes(cell, "|", "¦")),
    "--separator '\\x1f'": ("\x1f", lambda cell: in_quotes(cell, '"', "\x1f")),
    "--comment '//'": (",", lambda cell: in_quotes(cell, '"', ",")),
    "": ("\x01", lambda cell: in_quotes(cell, '"', "\x01")),
}


@pytest.mark.parametrize("flags", WRITERS)
def test_what_other_programs_write(ask_each_way, flags):
    (separator, written), random, sums = WRITERS[flags], Random(flags), Counter()
    lines = [separator.join(["crates", "depot", "note"])]
    for _ in range(4000):
        depot, crates = random.choice(NAMES), random.randrange(100)
        sums[depot] += crates
        lines.append(separator.join(map(written, [str(crates), depot, random.choice(NAMES)])))
        lines += ['// 5,"never closed'] * ("comment" in flags and random.random() < 0.1)
    answer = ask_each_way(f"{BY_DEPOT} {flags}", "\n".join(lines))
    assert answer.rows == [f"{depot},{total}" for depot, total in sorted(sums.items())], answer.said


def test_a_bad_record_is_shown_with_its_own_separator(command, folder):
    root = folder({"t.txt": "depot::crates\nLeeds::4\nYork::x::y\n"})
    flags = ["--separator", "::", "--max-rejects", "1", "--output", "out"]
    assert command("group", root, *BY_DEPOT.split(), *flags)[0] == 0
    with open("out/_report/rejects.csv", encoding="utf-8-sig") as rejects:
        assert [row["text"] for row in csv.DictReader(rejects)] == ["York::x::y"]


def test_quotes_that_swallow_records(ask_each_way):
    text = "depot\tcrates\n" + "Leeds\t1\n" * 9000 + '"Old yard\t10\nHull\tNA\nBay 3"\t30\n' + "York\t1\n" * 9000
    answer = ask_each_way("--sum crates", text)
    assert ":9002: the quote that opens here" in answer.said
    assert ask_each_way("--sum crates --quote none", text).rows == ["18040"]
    assert ask_each_way("--sum crates --quote '\"'", text).rows == ["18030"]


def test_an_address_of_two_lines_is_one_cell(ask):
    file = io.StringIO()
    csv.writer(file).writerows([["crates", "address"], [4, "1 High Street\nLeeds, England"], [5, "Hull"]])
    assert ask("--count --sum crates", file.getvalue()).rows == ["2,9"]


def test_a_bad_record_with_backslashes_names_the_option(ask):
    assert "--escape backslash" in ask(BY_DEPOT, 'depot,crates\nHull,1\n"A \\"big\\", old yard",10\n').said


def test_a_record_that_may_be_commented_out(ask_each_way):
    text = "depot,crates\n" + "Leeds,1\n" * 9000 + "# York,500\nHull,2\n"
    assert ":9002: '# York,500' may be commented out" in ask_each_way("--sum crates --max-rejects 9", text).said
    assert ask_each_way("--sum crates --comment '#'", text).rows == ["9002"]
    assert ask_each_way("--sum crates --comment none", text).rows == ["9502"]


@pytest.mark.parametrize("key", ["#{}", "# {}"])
def test_keys_that_all_start_with_a_hash(ask, key):
    assert ask("--sum crates", f"bay,crates\n{key.format(1)},4\n{key.format(2)},5\n").rows == ["9"]


def test_comments_above_a_file_without_a_header(compute):
    text = "# marks, as of today\n" * 80 + "Ida 80\n#Ida 0\nIda 90\n"
    assert compute("average", text, comment="#").table["total"].to_list() == [170]
    assert compute("even_odd", "# 7\n1 2\n# 9 11\n3\n", comment="#").table["sum"].to_list() == [2, 4]


@pytest.mark.parametrize("title", ["Sorted by:,depot\n", "depot,report\n\n"])
def test_a_title_that_names_a_column(ask, title):
    answer = ask("--by depot --count", title + "depot,crates\nLeeds,4\nYork,2\n")
    assert answer.rows == ["Leeds,1", "York,1"] or "--skip-rows" in answer.said


@pytest.mark.parametrize("name", ["part-00000", "part-m-00003", "part-r-00001"])
def test_hadoops_output_has_no_quotes_or_totals(ask, name):
    assert ask("--columns word,n --sum n", {name: '"so\t1\ntotal\t2\n# x\t4\nit"\t8\n'}).rows == ["15"]


def test_sparks_csv_parts_are_csv(ask):
    assert ask(BY_DEPOT, {"part-00000-ab12.csv": 'depot,crates\n"York, North",4\n'}).rows == ["York, North,4"]


@pytest.mark.parametrize(
    "unproven", ["depot\tcrates\n" + "Hull\t7\n" * 20000 + "Hull\t2.500\n", 'depot,crates\nHull,"2,500"\n'], ids=len
)
def test_one_spelling_has_one_meaning_in_a_run(ask, unproven):
    files = {"a.csv": "depot;crates\nLeeds;0,5\n", "b.txt": unproven}
    said = ask("--sum crates", files).said
    assert "b.txt: '2" in said
    assert "--decimal" in said
    assert ask("--sum crates", {"b.txt": unproven}).rows


def test_files_that_each_prove_their_mark_may_differ(ask):
    files = {"a.csv": "depot;crates\nLeeds;1.000\nHull;0,5\n", "b.csv": "depot,crates\nYork,1.000\nHull,0.25\n"}
    assert ask("--sum crates", files).rows == ["1001.75"]


def test_a_late_decimal_comma_contradicts_the_same_file(ask_each_way):
    text = "depot\tcrates\nHull\t2.500\n" + "Hull\t7\n" * 20000 + "Hull\t0,5\n"
    assert "--decimal" in ask_each_way("--sum crates", text).said


def test_two_currencies_in_different_files(ask):
    files = {"a.csv": "depot,fee\nLeeds,£4\n", "b.csv": "depot,fee\nYork,4 €\n"}
    assert "in £ and €" in ask("--sum fee", files).said


def test_the_first_rows_prove_the_order_of_day_and_month(ask_each_way):
    text = "day,crates\n" + "02/01/2026,1\n" * 900 + "02/13/2026,1\n" + "03/04/2026,1\n" * 9000
    assert ask_each_way("--by 'month(day) AS m' --sum crates", text).rows == ["2,901", "3,9000"]


def test_euros_with_a_point_are_in_doubt(ask):
    assert "--decimal" in ask("--sum fee", "depot\tfee\nLeeds\t1.200 €\nYork\t950 €\n").said


def test_a_decimal_comma_leaves_typed_numbers_and_folders_alone(ask):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        book.add_worksheet().write_column(0, 0, ["fee", 1.234, "2,5", "1.000", 7])
    files = {"rate=1.125/a.xlsx": content.getvalue()}
    assert ask("--sum fee --max rate --decimal comma", files).rows == ["1010.734,1.125"]
