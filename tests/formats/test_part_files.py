"""From input files to the part file, byte for byte as the Hadoop jobs write it."""

import csv
import json
from pathlib import Path

import pytest

PART_FILES = {
    "milestones at their edges": (
        "cricket",
        {"a": "1,Ada,49,3,0\n2,Bo,50,4,1\n3,Cy,99,0,2\n4,Di,100,9,0\n5,Ed,250,1,1\n"},
        "Total 50's\t2\nTotal Boundries\t17\nTotal Centuries\t2\nTotal Six\t4\n",
    ),
    "no milestone, no line": ("cricket", {"a": "1,Ada,12,2,0\n"}, "Total Boundries\t2\nTotal Six\t0\n"),
    "the average is cut toward zero": (
        "average",
        {"a": "up 7\nup 8\ndown -7\ndown -8\nzero -1\nzero 0\n"},
        "down\t-7\nup\t7\nzero\t0\n",
    ),
    "not a mean of the files' means": ("average", {"a": "k 0\nk 0\nk 0\nk 0\n", "b/c": "k 100\n"}, "k\t20\n"),
    "keys in byte order": ("average", {"a": "🙂 1\nｘ 2\n李 3\nb 4\nC 5\n"}, "C\t5\nb\t4\n李\t3\nｘ\t2\n🙂\t1\n"),
    "tenths add up exactly": ("average", {"a": "k 0.7\nk 0.1\nk 2.2\n"}, "k\t1\n"),
    "a student without scores": ("average", {"a": "Ada,5\nBo,NA\n"}, "Ada\t5\n"),
    "hidden and unfinished files": ("average", {"a": "k 1\n", "_b": "?", ".c": "?", "d.part": "?", "e": ""}, "k\t1\n"),
    "signs and zeros": ("even_odd", {"a": "-5\n+8\n009\n0\n-20\n"}, "even\t-12\nodd\t4\n"),
    "no even number, no line": ("even_odd", {"a": "3\n5\n"}, "odd\t8\n"),
    "past 32 bits": ("even_odd", {"a": f"{2**31 - 2}\n2\n"}, f"even\t{2**31}\n"),
    "past 64 bits": ("even_odd", {"a": f"{2**63 - 1}\n" * 4}, f"odd\t{2**65 - 4}\n"),
}  # fmt: skip


@pytest.mark.parametrize(("job", "files", "wanted"), PART_FILES.values(), ids=PART_FILES)
def test_part_file(part_file, job, files, wanted):
    assert part_file(job, files) == wanted


def test_allowed_rejects_are_listed_and_every_record_is_accounted_for(part_file):
    files = {"a.csv": 'name,score\nAda,6\n\n"Bo\nBo",x\nCy\nAda,8\n', "b.txt": "Ada 1\n"}
    assert part_file("average", files, "--max-rejects", "2") == "Ada\t5\n"
    with open("out/_report/rejects.csv", encoding="utf-8-sig", newline="") as file:
        rejects = [(Path(row["file"]).name, row["line"], row["column"], row["text"]) for row in csv.DictReader(file)]
    assert rejects == [("a.csv", "4", "score", '"Bo\nBo",x'), ("a.csv", "6", "", "Cy")]
    summary = json.loads(Path("out/_report/summary.json").read_text())
    assert summary["records"] == {"read": 5, "used": 3, "filtered": 0, "rejected": 2}
    assert [file["layout"] for file in summary["files"]] == ["comma, header in line 1", "blanks, no header"]


def test_a_bad_record_fails_the_command_and_publishes_nothing(folder, command):
    source = folder({"a.txt": "Ada 1\nBo \x1b[2J7\n"})
    status, _, said = command("run", "average", source, "--output", "out")
    assert status == 1
    assert "a.txt:2" in said
    assert "\x1b[2J" not in said
    assert not Path("out").exists()


def test_a_part_file_is_read_back_with_its_keys_as_they_are(part_file, command):
    written = part_file("average", {"a": 'Total,3\n"""Al",5\n'}, "--totals", "keep")
    assert command("run", "average", "out", "--output", "again")[0] == 0
    assert Path("again/part-r-00000").read_text() == written == '"Al\t5\nTotal\t3\n'
