"""Input that is wrong or could mean two things stops the run with its place, its cause and the remedy."""

import bz2
import gzip

import pytest

from pipelines.errors import UsageError
from pipelines.model.options import Options

GOOD = "Ada 1\n" * 300

REFUSALS = {
    "typo": ("average", "Ada 1\nBo 2o\n", [":2: score '2o' is not a number", "--max-rejects"]),
    "typo in the first line": ("average", "Ada 1o\nBo 2\n", [":1:", "'1o' is not a number"]),
    "title without a header": ("average", "Spring term\nBo 2\n", [":1:", "--skip-rows 1"]),
    "record above the header": ("average", "Ada,1\nname,score\nBo,2\n", [":1:", "above the header", "--skip-rows 1"]),
    "typo below a course's name": ("average", "Name,Art\nAda,1o\nBo,2\n", [":2: score '1o'"]),
    "no good record below a course's name": ("average", "Name,Art\nAda,90%\n", [":2: score '90%'"]),
    "two-word name": ("average", "Ada Obi 1\n", [":1:", "3 fields", "--columns"]),
    "extra field lower down": ("average", "Ada 1\nBo 2 3\n", [":2:", "3 fields", "--columns"]),
    "extra field below a padded header": ("average", "name score \nAda 1\nBo 2 3\n", [":3:", "3 fields"]),
    "unknown separator": ("average", "Ada:1\nBo:2\n", [":1:", "--separator"]),
    "ideographic space": ("average", "李雷\u30001\n", [":1:", "ideographic space is no separator"]),
    "comma or blank": ("average", "Ada 1,5\nBo 2,5\n", [":1:", "--separator"]),
    "saved again with other separators": ("average", "Ada,1;;\nBo,2;;\n", [":1:", "first field"]),
    "two score columns": ("average", "name,mark,grade\nAda,1,2\n", [":1:", "'mark' and 'grade'", "--columns"]),
    "comma of two meanings": ("average", "Ada\t1,250\n", [":1:", "'1,250'", "--decimal"]),
    "point of two meanings": ("average", "Ada;1.250\n", [":1:", "'1.250'", "--decimal"]),
    "late point of two meanings": ("average", "Ada;1\n" * 300 + "Bo;1.250\n", [":301:", "--decimal"]),
    "both decimal marks": ("average", "Ada;1.5\n" * 300 + "Bo;1,5\n", [":301:", "decimal comma"]),
    "late thousands points": ("average", "Ada\t1.250\n" * 300 + "Bo\t1.250,5\n", [":301:", "--decimal comma"]),
    "late millions": ("average", "Ada\t1.250\n" * 300 + "Bo\t1.250.000\n", [":301:", "--decimal comma"]),
    "row numbers from pandas": ("even_odd", ",0\r\n0,4\r\n1,7\r\n", [":1:", "pandas", "'number'"]),
    "unclosed quote": ("average", 'Ada,1\n"Bo,2\nCy,3\n', [":2:", "quote"]),
    "stray quotes that pair up": ("average", 'Ada,1\n"Bo,2\n"Cy,3\n', [":2:", "quote"]),
    "unclosed quote in the first line": ("cricket", '1,"Ada,5,0,0\n2,Bo Li,5,0,0\n', [":1:", "quote"]),
    "other encoding": ("average", "Zoë 1\n".encode("cp1252"), [":1:", "--encoding"]),
    "other encoding in the header": ("average", "姓名,成绩\n李,1\n".encode("gbk"), [":1:", "--encoding"]),
    "UTF-16": ("average", GOOD.encode("utf-16"), ["data.txt", "--encoding utf-16"]),
    "UTF-16 appended": ("average", GOOD.encode() + "Bo 2\n".encode("utf-16-le"), [":301:", "--encoding"]),
    "gzip by another name": ("average", gzip.compress(b"Ada 1\n"), ["data.txt", ".gz"]),
    "bzip2 by another name": ("average", bz2.compress(b"Ada 1\n"), ["data.txt", ".bz2"]),
    "gzip cut short": ("average", {"a.gz": gzip.compress(GOOD.encode())[:-9]}, ["a.gz", "cut short"]),
    "text named gzip": ("average", {"a.gz": GOOD}, ["a.gz", "not a .gz file"]),
    "only empty files": ("average", {"a": "", "b": "\n,,\n"}, ["no records"]),
    "no files": ("average", {}, ["no files"]),
    "header without sixes": ("cricket", "Batter,Runs,4s,SR\nAda,1,0,50\n", [":1:", "no column 'sixes'"]),
    "unnamed sixth field": ("cricket", "1,Ada,50,40,3,1\n", [":1:", "6 fields", "--columns"]),
    "negative count": ("cricket", "1,Ada,5,0,0\n2,Bo,5,-1,0\n", [":2: fours '-1' is less than 0"]),
    "fraction": ("even_odd", "1\n7.5\n", [":2:", "'7.5' is not a whole number"]),
    "tiny fraction beside a large number": ("even_odd", f"{10**30}\n1e-30\n", [":2:", "not a whole number"]),
    "one number or two": ("even_odd", "8\n3,400\n", [":2:", "'3,400'", "--separator comma", "--decimal point"]),
    "thousands past the first 64 KB": ("even_odd", "13,400\n" * 20_000, [":1:", "'13,400'"]),
    "a totals row proves nothing": ("even_odd", "3,400\nTotal,3,400\n", [":1:", "'3,400'"]),
    "one or a thousand": ("even_odd", "8\n1.000\n", [":2:", "'1.000'", "--decimal"]),
    "label before numbers": ("even_odd", "Numbers: 1 2\n3 4 5\n", [":1:", "neither a header nor numbers"]),
}


@pytest.mark.parametrize(("job", "content", "words"), REFUSALS.values(), ids=REFUSALS)
def test_refusal(refusal, job, content, words):
    message = refusal(job, content)
    assert [word for word in words if word not in message] == [], message


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ("Ada 1\nTotal 1\n", {"totals": "stop"}, ":2: 'Total 1' looks like a totals row"),
        ("score,name\n1,2\n", {"columns": "name,score"}, "the header 'score,name' and --columns disagree"),
        ("Ada 1\n", {"columns": "name,scor"}, "--columns lacks 'score'"),
        ("Ada 1\n", {"encoding": "utf-16"}, "not in --encoding utf-16"),
        ("\ufeffAda 1\n", {"encoding": "cp1252"}, "UTF-8's BOM"),
        (b"Ada 1\nB\x81 2\n", {"encoding": "cp1252"}, "is not cp1252 text"),
        ("Ada 1\nBo x\nCy y\n", {"max_rejects": 1}, "2 bad records, more than --max-rejects 1"),
        ("Ada 1\nBo x\nCy 3\n", {"max_rejects": "33%"}, "1 bad record, more than --max-rejects 33%"),
    ],
)
def test_refusal_under_an_option(refusal, content, options, words):
    assert words in refusal("average", content, **options)


def test_a_share_of_rejects_is_of_all_records(compute):
    assert compute("average", "Ada 1\nBo x\nCy 3\nDi 4\n", max_rejects="25%").summary["records"]["rejected"] == 1


def test_line_numbers_in_a_late_block_are_an_editors(refusal):
    text = 'name,score\r\n\r\n"A\r\nda",1\r\n' + "Bo,2\r\n" * 500 + "Cy,x\r\nDi,4\r\n"
    assert "data.txt:505: score 'x'" in refusal("average", text, block_size=500)


def test_the_first_ten_bad_records_are_listed_with_the_total(refusal):
    *listed, total = refusal("even_odd", "1\n" + "x\n" * 25).splitlines()
    assert [line.split(":")[1] for line in listed] == [str(line) for line in range(2, 12)]
    assert total.startswith("25 bad records.")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("max_rejects", value) for value in ("-1", "101%", "some", 10**7)),
        *(("separator", value) for value in ("ab", '"', "x", "-" * 9)),
        *(("encoding", value) for value in ("ansi", "hex", "")),
        *(("block_size", value) for value in ("0", "1 parsec")),
        ("columns", "name,,score"),
        ("skip_rows", -1),
        ("totals", "drop"),
        ("cache", "no"),
    ],
)
def test_a_wrong_option_is_named(name, value):
    with pytest.raises(UsageError, match=f"--{name.replace('_', '-')} must be"):
        Options().updated({name: value})


@pytest.mark.parametrize("late", ["1,234", "1,234,567", "11,20,7"])
def test_a_first_comma_far_down_a_file_of_numbers_is_not_guessed_at(command, folder, late):
    source = folder({"n.txt": "1 2\n" * 20_000 + f"{late}\n"})
    status, _, errors = command("run", "even_odd", source)
    assert status == 1
    assert f"n.txt:20001: number '{late}' could be one number or several; pass --separator comma" in errors
