import gzip
import os
from collections import Counter
from datetime import date
from decimal import Decimal

import pytest

import pipelines
from pipelines import Count, Date, Distinct, Job, Max, Mean, Median, Number, Sum, TallyflowError, Text, Whole


@pytest.fixture
def run(folder):
    def compute(files, mapper, options=None, **fields):
        if "reducer" not in fields:
            fields.setdefault("measures", {"sum": Sum("value")})
        source = folder(files if isinstance(files, dict) else {"a.txt": files})
        return pipelines.compute(Job(name="test", mapper=mapper, **fields), source, **options or {})

    return compute


def words():
    return lambda line: ((word, 1) for word in line.split())


def pairs():
    return lambda line: [(line.split()[0], int(line.split()[1]))]


@pytest.mark.parametrize("block_size", [None, 9])
def test_sees_every_line_as_it_is_written(run, block_size):
    lines = ["Total", "", ' "a ', "b\tc", "é\x0c\u2028", ",,", "last"]
    text = '\ufeffTotal\r\n\r\n "a \rb\tc\né\x0c\u2028\n,,\nlast'
    files = {"a.txt": text, "b.txt.gz": gzip.compress(text.encode()), "c.txt": text + "\n"}
    result = run(files, lambda line: [(line, 1)], {"block_size": block_size})
    assert dict(result.table.rows()) == Counter(lines * 3)
    assert result.summary["records"]["read"] == 21


def test_runs_in_other_processes(run):
    table = run("x\n" * 50, lambda line: [(os.getpid(), 1)], {"block_size": 10}).table
    assert table["sum"].sum() == 50
    assert str(os.getpid()) not in table["key"]


@pytest.mark.parametrize("block_size", [None, 7])
def test_an_exception_is_a_bad_record_with_its_file_and_line(run, block_size):
    def mapper(line):
        yield "lines", 1
        yield "total", int(line)

    files = {"a.txt": "1\n2\n", "b.txt": b"3\r\n4\r\nfive\r\n6\r\n\xff\r\n"}
    with pytest.raises(TallyflowError, match=r"b\.txt:3: the mapper raised ValueError.*five"):
        run(files, mapper, {"block_size": block_size})
    result = run(files, mapper, {"block_size": block_size, "max_rejects": 2})
    assert result.table.rows() == [("lines", 5), ("total", 16)]
    assert result.rejects.select("line", "text").rows() == [(3, "five"), (5, "\ufffd")]
    assert "--encoding" in result.rejects["reason"][1]


def test_a_bad_value_rejects_its_whole_line(run):
    result = run("1 2\n3 x\n\n", lambda line: [("k", word) for word in line.split()], {"max_rejects": 1})
    assert result.table.rows() == [("k", 3)]
    assert result.summary["records"] == {"read": 3, "used": 1, "filtered": 1, "rejected": 1}


def test_values_of_any_number_type_are_exact(run):
    values = [0.1, 0.2, Decimal("0.001"), 2**70, True, "4", None]
    table = run("x\n", lambda line: [("k", v) for v in values], measures={"s": Sum("value"), "n": Count("value")}).table
    assert table.rows() == [("k", Decimal(f"{2**70 + 5}.301"), 6)]


def test_tuple_keys_typed_columns_and_the_file_name(run):
    def mapper(line, file):
        day, score = line.split()
        return [((file, date(2025, 1, int(day)), int(day)), score)]

    columns = {"course": Text(), "day": Date(), "number": Whole(), "score": Number()}
    measures = {"mean": Mean("score"), "median": Median("score"), "files": Distinct("file"), "best": Max("score")}
    table = run({"art.txt": "10 1\n9 2\n9 3\n", "law.txt": "9 4\n"}, mapper, columns=columns, measures=measures).table
    assert table.rows() == [
        ("art", date(2025, 1, 9), 9, 2.5, 2.5, 1, 3),
        ("art", date(2025, 1, 10), 10, 1, 1, 1, 1),
        ("law", date(2025, 1, 9), 9, 4, 4, 1, 4),
    ]


@pytest.mark.parametrize("fields", [{}, {"reducer": lambda key, values: 1}])
def test_a_mapper_that_yields_nothing(run, fields):
    assert run("a\n", lambda line: None, **fields).table.rows() == []


@pytest.mark.parametrize(
    ("mapper", "said"),
    [(lambda line: (line, 1), r"\(key, value\) pairs"), (lambda line: [((line, line), 1)], "Declare `columns`")],
)
def test_a_mapper_that_yields_the_wrong_shape(run, mapper, said):
    with pytest.raises(TallyflowError, match=said):
        run("ab\n", mapper)


@pytest.mark.parametrize("block_size", [None, 6])
def test_a_reducer_gets_all_of_a_keys_values(run, block_size):
    def reducer(key, values):
        values = sorted(values)
        if len(values) > 1:
            yield key.upper(), values

    table = run("a 1\nb 5\na 10\na 1\nc 2\nc -2\n", pairs(), {"block_size": block_size}, reducer=reducer).table
    assert table.rows() == [("A", "[1, 1, 10]"), ("C", "[-2, 2]")]


@pytest.mark.parametrize(
    ("reducer", "wanted"),
    [
        (lambda key, values: sum(values), [("a", 2), ("b", 1)]),
        (lambda key, values: sum(values) * 10**30, [("a", 2 * 10**30), ("b", 10**30)]),
        (lambda key, values: sum(values) / 4, [("a", 0.5), ("b", 0.25)]),
        (lambda key, values: Decimal(sum(values)) / 4, [("a", Decimal("0.5")), ("b", Decimal("0.25"))]),
        (lambda key, values: date(2025, 1, sum(values)), [("a", date(2025, 1, 2)), ("b", date(2025, 1, 1))]),
        (lambda key, values: {key, "z"}, [("a", '["a", "z"]'), ("b", '["b", "z"]')]),
        (lambda key, values: None if key == "a" else "rare", [("b", "rare")]),
    ],
)
def test_a_reducer_may_return_its_value(run, reducer, wanted):
    assert run("a b a\n", words(), reducer=reducer).table.rows() == wanted


def test_a_reducer_takes_python_keys_and_values(run):
    def mapper(line):
        name, year, score = line.split()
        yield (name, int(year)), {"score": float(score)}
        yield None, {"score": 1}

    def reducer(key, values):
        yield ("all" if key is None else f"{key[0]}{key[1] + 1}"), sum(value.pop("score") for value in values)

    assert run("a 1 0.5\na 1 0.5\na 2 2\n", mapper, reducer=reducer).table.rows() == [("a2", 1), ("a3", 2), ("all", 3)]


def test_a_reducer_that_yields_no_pairs(run):
    with pytest.raises(TallyflowError, match=r"\(key, value\) pairs"):
        run("ab\n", words(), reducer=lambda key, values: iter([key]))


def test_a_failing_reducer_names_its_key(run):
    with pytest.raises(TallyflowError, match=r"key 'b' with ZeroDivisionError"):
        run("a 1\nb 0\n", pairs(), reducer=lambda key, values: 1 / sum(values))


def test_a_reducer_that_returns_its_pair(run):
    with pytest.raises(TallyflowError, match="yield key, value"):
        run("ab\n", mapper=lambda line: [(line, 1)], reducer=lambda key, values: (key, sum(values)))
