"""An output folder as the input of another job."""

import shutil

import pytest

import pipelines
from pipelines import Count, Job, Number, Sum, TallyflowError, Text
from tests.sinks.results import STORED
from tests.sources.s3 import bucket, s3_server  # noqa: F401

KEYS = [" padded ", '"quoted', "Total", "back\\tslash", "key", "line\nbreak", "tab\there"]


def sums(*columns, **more):
    key, value = columns[0], columns[-1]
    types = dict.fromkeys(columns, Text()) | {value: Number()}
    return Job(name="again", columns=types, key=key, measures={"sum": Sum(value)}, **more)


@pytest.mark.parametrize("parts", [1, 3])
@pytest.mark.parametrize("columns", [("key", "points"), ("word", "times")], ids=["by name", "by position"])
def test_keys_come_back_exactly(folder, parts, columns):
    first = Job(name="first", mapper=lambda line: [(key, 2) for key in KEYS], measures={"points": Sum("value")})
    pipelines.run(first, folder({"a.txt": "x\ny\n"}), output="out", parts=parts)
    assert pipelines.compute(sums(*columns), "out").table.rows() == [(key, 4) for key in KEYS]


@pytest.mark.parametrize("place", ["disk", "s3"])
def test_an_output_of_the_first_release(request, place):
    source = shutil.copytree(STORED, "out")
    if place == "s3":
        store = request.getfixturevalue("bucket")
        store.put({f"out/{p.relative_to(STORED)}": p.read_bytes() for p in STORED.rglob("*") if p.is_file()})
        source = f"{store.url}/out"

    def figures(job, **options):
        return pipelines.compute(job, source, **options).table["sum"].to_list()

    assert figures(sums("name", "total")) == [178.5, 170, 80]  # which the part file lacks
    assert figures(sums("student", "mark")) == figures(sums("student", "total")) == [89, 85, 80]
    assert figures(sums("name", "count"), columns="name,count") == [89, 85, 80]
    with pytest.raises(TallyflowError, match=r"no column 'student'.*'name', 'mean'"):
        figures(sums("student", "term", "mark"))


def test_by_position_a_row_without_a_line_in_the_part_file_is_no_record(folder):
    pipelines.run("average", folder({"a.csv": "Ada,5\nBo,NA\n"}), output="out")
    job = Job(name="rows", columns={"who": Text(), "mark": Number()}, key="who", measures={"rows": Count()})
    assert pipelines.compute(job, "out").table.rows() == [("Ada", 1)]


def test_a_root_of_days_is_all_of_them_with_the_column_day(folder):
    for day, score in [("2026-03-01", 5), ("2026-03-02", 7)]:
        pipelines.run("average", folder({"a.csv": f"Ada,{score}\nTotal,1\n"}), output=f"root/day={day}", totals="keep")
    assert pipelines.compute(sums("day", "total"), "root").table.rows() == [("2026-03-01", 6), ("2026-03-02", 8)]
    assert pipelines.compute(sums("who", "mark"), "root").table.rows() == [("Ada", 12), ("Total", 2)]
    assert pipelines.compute(sums("day", "who", "mark"), "root").table["sum"].to_list() == [6, 8]
