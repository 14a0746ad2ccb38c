"""One small table for each job, in the ways that people, Windows and spreadsheets save it."""

import bz2
import gzip
import importlib
import lzma
import sys

import pytest

zstd = importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")

CARD = "7,Ada Obi,104,11,3\n8,Bo Lund,57,4,0\n9,Cy,3,0,1\n"
SCORES = "Ada 70\nZoë 61\nAda 80\n"
COMMAS = SCORES.replace(" ", ",")
NUMBERS = "4\n-7\n1200\n9\n"
CLEAN = {"cricket": CARD, "average": SCORES, "even_odd": NUMBERS}
ANSWERS = {
    "cricket": [("Total 50's", 1), ("Total Boundries", 15), ("Total Centuries", 1), ("Total Six", 4)],
    "average": [("Ada", 75), ("Zoë", 61)],
    "even_odd": [("even", 1204), ("odd", 2)],
}


def answer(result):
    return result.table.select(result.summary["part"]).drop_nulls().rows()


def packed(name, compress):
    return lambda text: {name: compress(text.encode())}


FOR_ANY_JOB = {
    "clean": lambda text: text,
    "BOM, CRLF and no last line end": lambda text: "\ufeff" + text.replace("\n", "\r\n").strip(),
    "CR": lambda text: text.replace("\n", "\r"),
    "CRLF converted twice": lambda text: text.replace("\n", "\r\r\n"),
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\t \n"),
    "indented": lambda text: "".join(f"  {line} \n" for line in text.splitlines()),
    "tab at each line's end": lambda text: text.replace("\n", "\t\n"),
    "Ctrl-Z at the end": lambda text: text + "\x1a",
    "joined with BOMs": lambda text: text.replace("\n", "\n\ufeff"),
    "many emptied rows on top": lambda text: ",,,,\r\n" * 100_000 + text,
    "gzip": packed("a.txt.gz", gzip.compress),
    "gzip members": packed("a.gz", lambda data: gzip.compress(data[:5]) + gzip.compress(data[5:])),
    "bzip2": packed("term [1]/a.bz2", bz2.compress),
    "xz": packed("A.XZ", lzma.compress),
    "zstd": packed("a.zst", zstd.compress),
}


@pytest.mark.parametrize("job", CLEAN)
@pytest.mark.parametrize("save", FOR_ANY_JOB.values(), ids=FOR_ANY_JOB)
def test_forms_that_any_job_meets(compute, job, save):
    assert answer(compute(job, save(CLEAN[job]))) == ANSWERS[job]


@pytest.mark.parametrize("job", CLEAN)
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "cp1252", "gb18030", "utf-8-sig"])
def test_encodings(compute, job, encoding):
    data = CLEAN[job].replace("\n", "\r\n").encode(encoding)
    assert answer(compute(job, data, encoding=encoding)) == ANSWERS[job]


FORMS = {
    "cricket": {
        "semicolons": CARD.replace(",", ";"),
        "tabs": CARD.replace(",", "\t"),
        "bars": CARD.replace(",", " | "),
        "space after commas, one-word names": CARD.replace(" ", "").replace(",", ", "),
        "empty last fields": CARD.replace("\n", ",,\n") + ",,,,,,\n",
        "quoted comma": CARD.replace("Ada Obi", '"Obi, Ada"'),
        "quote inside a name": CARD.replace("Bo Lund", 'Bo "Bat Lund'),
        "name that starts with a quote": CARD.replace("Bo Lund", '"Bat" Lund'),
        "not out, did not bat": CARD.replace("104", "104*") + "10,Di,DNB,-,-\n11,Ed,absent,,\n",
        "sixes before fours": "Batter,6s,R,B,4s\nAda,3,104,90,11\nBo,0,57,61,4\nCy,1,3,2,0\n",
        "titles": "Cup final, day 2\n\nFirst innings,,,,\nID,Player,Runs,Fours,Sixes\n" + CARD,
        "totals": CARD.replace("9,", ",Subtotal,161,15,3\n9,") + "TOTAL:,,164,15,4\n",
        "other bytes in an unused cell": CARD.encode().replace(b"Cy", b"C\xff"),
        "written as floats": "7,Ada,104.0,11.0,3.0\n8,Bo,57.0,4.0,0.0\n9,Cy,3.0,0.0,1.0\n",
    },
    "average": {
        "runs of blanks": " Ada     70\nZoë \t61\nAda\t80\n",
        "aligned with tabs": "Name\t\tScore\n" + SCORES.replace(" ", "\t\t"),
        "comma at each line's end": SCORES.replace("\n", ",\n"),
        "space before commas": SCORES.replace(" ", " ,"),
        "header": "NAME   Score \n" + SCORES,
        "header in another order": "mark;class;student\n70;1;Ada\n61;1;Zoë\n80;2;Ada\n",
        "header that names the course": "Student,Physics\n" + COMMAS,
        "Chinese header": "姓名\t分数\n" + SCORES.replace(" ", "\t"),
        "spaced heading": "Student name\tScore\n" + SCORES.replace(" ", "\t"),
        "a data frame's index": ",name,score\n0,Ada,70\n1,Zoë,61\n2,Ada,80\n",
        "title that names the columns": "Student marks\n\nname,score\n" + COMMAS,
        "joined files": '\ufeffname,score\r\nAda,70\r\n\ufeff"Name","Score"\r\nZoë,61\nAda,80\n',
        "sep line": "sep=:\r\nname:score\n" + SCORES.replace(" ", ":"),
        "everything quoted": '"Ada","70"\n"Zoë","61"\n"Ada","80"\n',
        "grand total at blanks": SCORES + "Grand Total 211\n",
        "total from a web page": COMMAS + "Total\xa0,211\n",
        "total first": "Total\n" + SCORES,
        "number spellings": "Ada 7e1\nZoë ６１\nAda +080.00\n",
        "decimal commas": "Ada;69,5\nZoë;61\nAda;80,5\n",
        "quoted decimal commas": 'Ada,"69,5"\nZoë,61\nAda,"80,5"\n',
        "German thousands": "Ada;1.150\nZoë;61,0\nAda;-1.000\n",
        "English thousands": 'Ada,"1,150"\nZoë,61\nAda,"−1,000"\n',
        "French and Swiss thousands": "Ada;1\u202f150\nZoë;61\nAda;-1'000\n",
        "three decimals": "Ada 69.875\nZoë 61\nAda 80.125\n",
        "letter case and NFD": "Ada 70\nZoe\u0308 61\nADA 80\nAda 75\n",
        "no-break spaces around cells": "Ada\xa0,\xa070\nZoë,61\nAda,80\n",
        "missing scores": COMMAS + "Ada,\nAda,N/A\nAda,#N/A\nZoë,null\n",
        "a course without scores yet": {"a": SCORES, "b": "Name,Art\n", "c": "name,score\n"},
        "a header past the first 64 KB": "Results\n" + "x," * 40_000 + "name,score\n"
        + "".join("," * 40_000 + line for line in COMMAS.splitlines(True)),
    },
    "even_odd": {
        "commas": "4,-7\r\n1200,9\r\n",
        "blanks": "4 -7\t1200 \n9",
        "semicolons": "4; -7;1200;9;\n",
        "header": "Numbers\n4,-7,1200\n9\n",
        "header picks the column": "id,value\n1,4\n2,-7\n3,1200\n4,9\n",
        "quoted thousands": NUMBERS.replace("1200", '"1,200"'),
        "totals": NUMBERS + "Total 1206\nGrand Total,1206\n",
        "one long line": "0, " * 100_000 + "4, -7, 1200, 9",
        "one long line without blanks": "0," * 100_000 + "4,-7,1200,9",
        "header above one long line": "n\n" + "0 " * 100_000 + "4 -7 1200.0 9",
    },
}  # fmt: skip


@pytest.mark.parametrize(("job", "form"), [(job, form) for job, forms in FORMS.items() for form in forms])
def test_forms_of_each_job(compute, job, form):
    assert answer(compute(job, FORMS[job][form])) == ANSWERS[job]


WITH_OPTIONS = [
    ("average", {"a": "Spring term\n" + SCORES[:7], "b": SCORES[7:]}, {"skip_rows": 1}),
    ("average", "Student marks report\n" + SCORES, {"skip_rows": 1}),
    ("average", "Class 4\nname score\n" + SCORES, {"skip_rows": 1}),
    ("average", "Student list\nSpring term\n" + SCORES, {"skip_rows": 2}),
    ("average", "name,score\n,points\n" + COMMAS, {"skip_rows": 5}),
    ("average", SCORES, {"skip_rows": 10**30}),
    ("average", SCORES.replace(" ", " Art "), {"columns": "name,_,score"}),
    ("average", SCORES.replace(" ", ":"), {"separator": ":"}),
    ("average", "Ada 69,5\nZoë 61,0\nAda 80,5\n", {"separator": "blanks"}),
    ("average", "Ada;69.875\nZoë;61\nAda;80.125\n", {"decimal": "point"}),
    ("cricket", CARD.replace("\n", ",x\n"), {"columns": "_,_,runs,fours,sixes,_"}),
    ("even_odd", NUMBERS.replace("1200", "1,200"), {"decimal": "point"}),
    ("even_odd", NUMBERS.replace("1200", "1.200"), {"decimal": "comma"}),
    ("even_odd", "4\n-7,800\n400\n9\n", {"separator": "comma"}),
    ("even_odd", "Draws\n" + "0 " * 100_000 + NUMBERS, {"skip_rows": 1}),
]


@pytest.mark.parametrize(("job", "content", "options"), WITH_OPTIONS, ids=range(len(WITH_OPTIONS)))
def test_the_remedies_that_messages_offer_work(compute, job, content, options):
    assert answer(compute(job, content, **options)) == ANSWERS[job]


def test_a_name_given_twice_joins_two_fields(compute):
    assert answer(compute("average", "Ada  Obi 70\n", columns="name,name,score")) == [("Ada Obi", 70)]


def test_a_student_called_mark_is_no_header(compute):
    assert answer(compute("average", {"a": "Mark 60\nAda 1\n", "b": "Mark 70\n"})) == [("Ada", 1), ("Mark", 65)]


def test_blocks_that_start_inside_quotes_find_no_records_there(compute):
    text = "name,remark,score\n" + 'Ada,"one\nBo,two,0\nthree",40\n' * 60
    assert compute("average", text, block_size=100).table.select("name", "count").rows() == [("Ada", 60)]


def test_notes_tell_what_was_skipped_or_assumed(compute):
    notes = compute("average", "Spring\nName,Art\nAda,1\nName,Art\nBo,-\nTotal,1\n").summary["notes"]
    assert [note.partition("data.txt: ")[2] or note for note in notes] == [
        "read the column 'Art' as 'score'",
        "skipped the title line 'Spring'",
        "skipped 1 totals row",
        "skipped 1 repeated header",
        "score: 1 missing, and left out of its measures",
    ]


@pytest.mark.parametrize(
    ("job", "text", "words"),
    [
        ("even_odd", "Number list\n1 2\n3 4\n", "read only the numbers under 'Number'"),
        ("average", "Name,2031\nAda,1\n", "read 'Name,2031' as a record"),
        ("average", "name,score,\nAda,1,\nBo,1,5\n", "ignored values after the last heading, as in line 3"),
    ],
)
def test_a_reading_that_may_surprise_gets_a_note(compute, job, text, words):
    (note,) = compute(job, text).summary["notes"]
    assert words in note


def test_a_first_record_with_a_missing_score_is_no_header(compute):
    assert answer(compute("average", "Mark,-\n1001,80\n")) == [("1001", 80)]


def test_a_cell_of_one_quote_keeps_it(compute):
    assert answer(compute("average", 'Ada,1\n\xa0",2\n')) == [('"', 2), ("Ada", 1)]


@pytest.mark.parametrize(
    ("job", "text"),
    [
        ("average", "name\tscore\nAda\t1\nBo \n"),
        ("even_odd", "number\tremark\n1\tok\n41 \n"),
        ("cricket", "1\tAda\t5\t1\t0\n2\tBo\t5\t1\t0\n3\tCy\t\t60\t1\t0\n"),
    ],
)
def test_a_bad_line_in_a_file_of_tabs_does_not_make_it_one_of_blanks(compute, job, text):
    assert compute(job, text, max_rejects=1).rejects["line"].to_list() == [3]


def test_a_header_above_joined_fields(compute):
    result = compute("even_odd", "remark n\n1 200\n", columns="number,number", skip_rows=1)
    assert answer(result) == [("even", 1200)]


def test_millions_prove_that_earlier_points_mark_thousands(compute):
    assert answer(compute("average", "Ada\t1.250\nBo\t2.500.000\n")) == [("Ada", 1250), ("Bo", 2500000)]


@pytest.mark.parametrize(
    "text",
    [
        "| name | score |\r\n|:---|---:|\r\n| Ada | 1 |\r\n",
        " name | score \n------+-------\n Ada  |     1\n",
        "name,score\n----,-----\nAda,1\n",
        "name  score\n====  =====\nAda   1\n",
    ],
)
def test_a_rule_below_the_header_is_no_record(compute, text):
    result = compute("average", text)
    assert (answer(result), result.summary["records"]["read"]) == ([("Ada", 1)], 1)


@pytest.mark.parametrize("word", ["合 计", "合  计", "总\u3000计："])
def test_a_spaced_chinese_total_is_skipped(compute, word):
    assert answer(compute("average", f"序号,姓名,成绩\n1,李雷,90\n{word},,90\n")) == [("李雷", 90)]


def test_a_total_under_the_heading_batting_is_no_innings(compute):
    result = compute("cricket", "No,Batting,R,4s,6s\n1,Ada,60,2,1\n,Total,60,2,1\n")
    assert answer(result) == [("Total 50's", 1), ("Total Boundries", 2), ("Total Six", 1)]
