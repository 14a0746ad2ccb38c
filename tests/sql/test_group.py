import gzip
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal as D
from fractions import Fraction
from pathlib import Path

import polars as pl
import pytest

import pipelines
from pipelines.errors import UsageError
from pipelines.model.options import Options
from pipelines.sql.builder import group_job

ORDERS = """\
Shop,Item,Unit Price,Qty,Day,Shipped,4s,order,Leaf.Size,km/h,Note,Paid,Cost (EUR),At,Tag
007,tea,0.1,3,2025-01-31,2 Feb 2025,1,9,1.5,10,,yes,1.10,2025-01-31 09:30:00,$1.50
007,tea,0.2,10,2025-02-01,1 Feb 2025,2,9,2.5,20,gift,no,2.20,2025-01-31T17:05:00,$2.25
7,jam,5,NA,2025-02-15,20 Feb 2025,3,11,3.5,30,NA,TRUE,3.30,2025-02-15 9:00 pm,$10
7,fig,0.3,1,2024-12-31,,4,2,4.5,40,,false,-4.45,2024-12-31 00:00:00,
"""


@pytest.fixture
def table(folder):
    def compute(files, by=(), where=(), count=False, options=None, **measures):
        inputs, options = [str(folder(files if isinstance(files, dict) else {"orders.csv": files}))], options or {}
        pairs = [(flag, text) for flag, texts in measures.items() for text in texts]
        job = group_job(inputs, by=by, where=where, count=count, measures=pairs, options=Options().updated(options))
        return pipelines.compute(job, inputs, cache=False, **options).table

    return compute


def test_publishes_keys_count_and_measures_in_order(folder, command):
    source = folder({"orders.csv": ORDERS})
    flags = ["--max", "Qty", "--by", "Shop", "--sum", "Unit Price", "--count", "--sum", "Unit Price * Qty AS revenue"]
    status, printed, _ = command("group", source, *flags, "--output", "out")
    assert status == 0
    assert "revenue_sum" in printed
    assert Path("out/part-r-00000").read_text() == "007\t2\t10\t0.3\t2.3\n7\t2\t1\t5.3\t0.3\n"
    columns = pl.read_parquet("out/_report/result.parquet").columns
    assert columns == ["Shop", "count", "Qty_max", "Unit Price_sum", "revenue_sum"]


def test_counts_by_default(table):
    assert table(ORDERS).to_dicts() == [{"count": 4}]
    assert table(ORDERS, by=["item"]).rows() == [("fig", 1), ("jam", 1), ("tea", 2)]


def test_every_measure(table):
    flags = dict.fromkeys(["sum", "mean", "min", "max", "median", "stdev", "distinct"], ("v",))
    found = table("k,v\na,1000000001\na,1000000002\na,1000000003\nb,0.5\n", by=["k"], **flags)
    assert found.columns == ["k", *(f"v_{flag}" for flag in flags)]
    assert found.rows() == [
        ("a", 3000000006, 1000000002, 1000000001, 1000000003, 1000000002, 1, 3),
        ("b", 0.5, 0.5, 0.5, 0.5, 0.5, None, 1),
    ]


def test_one_field_is_a_text_key_and_a_number(table):
    found = table("n\n007\n7\n10\n2\n", by=["n"], where=["n > 2"], sum=["n"])
    assert found.rows() == [("007", 7), ("10", 10), ("7", 7)]


def test_sums_of_headings_and_expressions(table):
    sums = {
        "4s": 10,
        "order": 31,
        "Leaf.Size": 12,
        "km/h": 100,
        "Cost (EUR)": D("2.15"),
        "4s + order": 41,
        "km/h * 2": 200,
        "abs(Cost (EUR))": D("11.05"),
        '"Unit Price" * "Unit Price"': D("25.14"),
        "Qty * 1.175": D("16.45"),
        "-Qty": -14,
        "power(Qty, 2)": 110,
        "Qty / 0": None,
        "Qty > 2": 2,
        "coalesce(Qty, 100)": 114,
        "greatest(4s, order)": 33,
        "CASE WHEN Item = 'tea' THEN Qty ELSE 0 END": 13,
        "replace(Tag, '$', '')": D("13.75"),
        "Shipped - Day": 7,
        "CAST(Qty AS int)": 14,
    }
    assert table(ORDERS, sum=list(sums)).to_dicts() == [{f"{text}_sum": total for text, total in sums.items()}]


def test_keys_from_expressions(table):
    keys = {
        "strftime(Shipped, '%Y-%m')": "2025-02",
        "date_trunc('month', Day)": date(2025, 2, 1),
        "date(At)": date(2025, 2, 15),
        "year(Day)": 2025,
        "extract(hour FROM At)": 21,
        "strftime(At, '%H:%M')": "21:00",
        "date_trunc('hour', At)": datetime(2025, 2, 15, 21),
        "Shop || '-' || upper(Item)": "7-JAM",
        "concat(Leaf.Size * 2, 'x')": "7x",
        "split_part(Day, '-', 1)": "2025",
        "left(file, 3)": "ord",
        "floor(Cost (EUR) / 1.1)": 3,
        "CASE WHEN order > 10 THEN 'late' ELSE 'early' END": "late",
        "coalesce(Qty, Item)": "NA",
        "file": "orders",
    }
    found = table(ORDERS, by=list(keys), where=["Item = 'jam'"])
    assert found.to_dicts() == [keys | {"count": 1}]


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("Qty >= 3", "12"),
        ("Qty > '2'", "12"),
        ("Qty > order", "2"),
        ("Shop = 7", "1234"),
        ("Shop = '7'", "34"),
        ("Shop IN ('007', 'x')", "12"),
        ("Unit Price NOT IN (0.1, 5)", "24"),
        ("Shipped > Day", "13"),
        ("Shipped = '2025-02-01'", "2"),
        ("Shipped IN ('2025-02-01', '2025-02-20')", "23"),
        ("Shipped > '1 Feb 2025'", "13"),
        ("Day BETWEEN '2025-01-01' AND DATE '2025-02-01'", "12"),
        ("Day + INTERVAL '1 day' >= Shipped", "2"),
        ("At <= '2025-01-31'", "124"),
        ("At >= '2025-01-31 12:00'", "23"),
        ("At > Day", "13"),
        ("date(Day) + 2 = Shipped", "1"),
        ("At > '10:00'", "23"),
        ("Qty IS NULL", "3"),
        ("Note IS NOT NULL", "23"),
        ("coalesce(Note, 'none') = 'none'", "14"),
        ("Paid", "13"),
        ("NOT Paid AND Item ILIKE 'T%'", "2"),
        ("Item > 'g'", "123"),
    ],
)
def test_filters(table, where, kept):
    assert "".join(table(ORDERS, by=["4s"], where=[where])["4s"]) == kept


def test_extremes_follow_the_values(table):
    found = table(ORDERS, min=["Shipped", "Cost (EUR)"], max=["order", "At"])
    assert found.rows() == [(date(2025, 2, 1), D("-4.45"), 11, datetime(2025, 2, 15, 21))]


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_numbers_never_compare_as_text_whichever_file_is_first(table, names):
    words, numbers = "k,a,b\nwords,pear,apple\n", "k;a;b\nmore;10;9\nless;9;10\nsame;1.0;1\n"
    files = {f"{names[0]}.csv": words, f"{names[1]}.csv": numbers}
    assert table(files, by=["k"], where=["a = b"])["k"].to_list() == ["same"]
    with pytest.raises(pipelines.TallyflowError, match="'pear' is not a number"):
        table(files, by=["k"], where=["a > b"])


def test_numbers_beyond_a_sample_of_words_still_compare_as_numbers(table):
    words = [chr(0x4E00 + n) + "x" for n in range(2000)]
    text = "k,a,b\n" + "".join(f"words,{word}z,{word}\n" for word in words) + "more,10,9\nless,9,10\n"
    assert table(text, by=["k"], where=["a > b"]).rows() == [("more", 1), ("words", 2000)]


def test_amounts_with_units_never_rank_as_text(table):
    for flags in ({"where": ["a > b"]}, {"max": ["a"]}):
        with pytest.raises(pipelines.TallyflowError, match=r"orders.csv:2: a '10 kg' is not a number"):
            table("a,b\n10 kg,9 kg\n", **flags)


@pytest.mark.parametrize(
    ("text", "options", "total"),
    [
        ('k,v\na,$5.00\nb,"$1,200.00"\nc,-$2\nd,$ -\ne,\\N\n', {}, 1203),
        ("k;v\na;€1.234\nb;950 €\n", {"decimal": "comma"}, 2184),
        ("k;v\na;€1.234\nb;€ 12,5\nc;$1\n", {}, D("1247.5")),
        ("k,v\na,$5\nb,TBD\n", {"max_rejects": 1}, 5),
    ],
)
def test_an_amount_without_its_symbol_is_read_like_any_number(table, text, options, total):
    assert table(text, sum=["replace(replace(v, '€', ''), '$', '')"], options=options).item() == total


def test_made_text_is_a_number_only_where_it_is_plainly_one(table):
    text, weight = "k;v\na;1.234 kg\nb;950 kg\n", "split_part(v, ' ', 1)"
    for value, said in (
        (weight, r"1\.234.*--decimal"),
        ("replace(v, 'kg', '')", "a.csv:2.*--decimal"),
        ("upper(k)", '"A"'),
    ):
        with pytest.raises(pipelines.TallyflowError, match=said):
            table({"a.csv": text}, sum=[value])
    assert table(text, sum=[weight], options={"decimal": "point"}).item() == D("951.234")
    assert table(text, sum=[f"replace({weight}, '.', '')"]).item() == 2184


def test_dates_of_logs_and_short_years(table):
    text = (
        "at|n\n31/Jan/2025:23:30:00 +0000|1\nFri, 31 Jan 2025 09:05:00 GMT|1\n01.02.65|1\n01-Jan-49|1\n2065-01-01|1\n"
    )
    found = table(text, by=["year(at)", "hour(at)"])
    assert found.drop("count").rows() == [(1965, 0), (2025, 9), (2025, 23), (2049, 0), (2065, 0)]


def test_ids_that_pandas_wrote_as_floats_are_named(folder, command):
    said = command("group", folder({"a.csv": "id,n\n7,1\n", "b.csv": "id,n\n7.0,1\n"}), "--by", "id")[2]
    assert "'7' / '7.0'" in said


def test_times_of_day_rank_as_times(table):
    text = "k,opens,shuts\na,9:30,10:15\nb,10:00,9:00\nc,9:50,1:05 pm\nd,,\n"
    found = table(text, by=["hour(opens)"], where=["shuts > opens", "opens < '09:55'"], min=["opens"], max=["shuts"])
    assert found.rows() == [(9, time(9, 30), time(13, 5))]


def test_a_number_that_is_also_a_heading_must_be_told_apart(table):
    text = "rate,2024,% share\n2,5,1\n"
    with pytest.raises(UsageError, match="2024 is also a heading"):
        table(text, sum=["rate * 2024"])
    assert table(text, sum=["2024", 'rate * "2024"', "rate * 2024.0", "% share * 5"]).rows() == [(5, 10, 4048, 5)]


def test_a_lone_column_read_in_two_types(table):
    assert table("Unit Price\n2\n", by=["Unit Price"], sum=["Unit Price"]).rows() == [("2", 2)]


def test_products_are_exact_or_an_error(table):
    assert table(f"a,b\n{2**40},0.5\n", sum=["a * a", "b * b"]).rows() == [(2**80, D("0.25"))]
    with pytest.raises(pipelines.TallyflowError, match="38 digits"):
        table(f"a\n{10**20}\n", sum=["a * a"])


def test_odd_headings_are_found_in_any_file_form(table):
    text = "Monthly report\n\nShop;Net-Price\nA;1,5\nA;2,25\n"
    files = {"a.csv.gz": gzip.compress(text.encode("utf-16"))}
    assert table(files, sum=["net-price * 2 AS x"], options={"encoding": "utf-16"}).rows() == [(D("7.5"),)]


def test_files_without_a_header(table):
    files = {"Math.txt": "Lisi 88\nWu 1\n", "Art.txt": "Lisi 90\n"}
    found = table(files, by=["file AS course"], sum=["score"], options={"columns": "name,score"})
    assert found.to_dicts() == [{"course": "Art", "score_sum": 90}, {"course": "Math", "score_sum": 89}]
    assert table(files, options={"columns": "name,score"}).item() == 3


def test_a_column_called_file(table, caplog):
    assert table("file,n\nx,1\n", by=['"file" AS inside', "file"]).rows() == [("x", "orders", 1)]
    assert "file is the file's name" in caplog.text
    assert table("x,1\n", by=["file"], options={"columns": "file,n"}).rows() == [("x", 1)]


def test_a_filter_that_keeps_nothing(table):
    flags = {"where": ["Qty > 99"], "count": True, "sum": ["Qty"], "median": ["Qty"], "max": ["Day"]}
    assert table(ORDERS, **flags).rows() == [(0, None, None, None)]
    assert table(ORDERS, by=["Shop"], **flags).rows() == []


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"where": ["Qty > AVG(Qty)"]}, "row by row"),
        ({"sum": ["sum(Qty)"]}, "row by row"),
        ({"where": ["Qty >"]}, "neither a column nor an SQL expression"),
        ({"where": ["Qty + 1"]}, "true or false"),
        ({"where": ["Day > 2025-01-01"]}, "single quotes"),
        ({"where": ["Day > '01/02/2025'"]}, "--date-order"),
        ({"where": ["Day > '2025-02-30'"]}, "not a date"),
        ({"where": ["Shipped >= '2025-02'"]}, "'2025-02' is not a date"),
        ({"where": ["Shipped BETWEEN 'Jan 2025' AND 'Mar 2025'"]}, "not a date"),
        ({"where": ["Qty > '1,000'"]}, "where a number is needed"),
        ({"by": ["strftime('%Y', Day)"]}, '"Day"$'),
        ({"where": ["Qty * 2 > 'many'"]}, "where a number is needed"),
        ({"by": ["Shop,Item"]}, "a flag of its own"),
        ({"by": ["Shop", "Item AS Shop"]}, "already has a column 'Shop'"),
        ({"sum": ["2024 - 2023"]}, "names no column"),
        ({"min": ["string_to_array(Item, 'a')"]}, "not among the SQL"),
    ],
)
def test_wrong_flags_are_refused_before_the_run(table, flags, said):
    with pytest.raises(UsageError, match=said):
        table(ORDERS, **flags)


@pytest.mark.parametrize(
    ("wrong", "right"), [("Qtty", "Qty"), ("Unit Prise", "Unit Price"), ("Cost (USD)", "Cost (EUR)"), ("Qtty*2", "Qty")]
)
def test_a_misspelt_column_is_answered_with_those_that_exist(folder, command, wrong, right):
    status, _, said = command("group", folder({"orders.csv": ORDERS}), "--by", "Shop", "--sum", wrong)
    assert status == 1
    assert f"did you mean '{right}'" in said
    assert "'Shipped'" in said


def test_stops_at_a_totals_row(folder, command):
    source = folder({"a.csv": "k,v\na,1\nTotal,1\n"})
    status, _, said = command("group", source, "--sum", "v")
    assert (status, "a.csv:3" in said, "--totals" in said) == (1, True, True)
    assert command("group", source, "--sum", "v", "--totals", "skip", "--output", "out")[0] == 0
    assert Path("out/part-r-00000").read_text() == "1\n"


def test_reads_an_earlier_output(folder, command):
    assert command("group", folder({"orders.csv": ORDERS}), "--by", "Item", "--output", "first")[0] == 0
    assert command("group", "first", "--columns", "item,n", "--by", "n", "--output", "second")[0] == 0
    assert Path("second/part-r-00000").read_text() == "1\t2\n2\t1\n"


def test_a_heading_that_stands_twice_is_named_as_typed(folder, command):
    status, _, said = command("group", folder({"a.csv": "k,v,v\na,1,2\n"}), "--by", "k", "--sum", "v")
    assert status == 1
    assert "could each be the column 'v';" in said


AMOUNTS = "kind,amount\nsale,250\nsale,150\nnote,see below\n"


@pytest.mark.parametrize(
    ("flags", "total"),
    [
        ({"sum": ["amount"], "where": ["kind = 'sale'"]}, 400),
        ({"where": ["amount > 200", "kind = 'sale'"]}, 1),
        ({"where": ["kind = 'note' OR amount > 200"]}, 2),
        ({"sum": ["nullif(amount, 'see below')"]}, 400),
        ({"sum": ["CASE kind WHEN 'note' THEN 1 ELSE amount END"]}, 401),
        ({"sum": ["CASE WHEN kind = 'sale' THEN left(amount, 2) / 5 END"]}, 8),
        ({"where": ["kind = 'sale' AND left(amount, 2) / 5 > 4"]}, 1),
        ({"sum": ["try_cast(amount AS int)"]}, 400),
    ],
)
def test_a_cell_is_bad_only_where_it_is_needed(table, flags, total):
    assert table(AMOUNTS, **flags).item() == total


@pytest.mark.parametrize("where", ["kind != 'x' AND amount > 0", "amount IS NULL OR amount > 0", "NOT amount > 0"])
def test_a_needed_cell_is_still_bad(table, where):
    with pytest.raises(pipelines.TallyflowError, match=r"orders.csv:4: amount 'see below'"):
        table(AMOUNTS, where=[where])


def test_a_cell_is_no_heading(table):
    assert table("id,paid,note\n1,no,Not paid\n2,yes,id + 1\n", where=["NOT paid"], sum=["id + 1"]).item() == 2


def test_percentiles(table):
    found = table("ms\n" + "".join(f"{n}\n" for n in range(11)), percentile=["95:ms", "99.9:ms * 2 AS twice"])
    assert found.to_dicts() == [{"ms_p95": D("9.5"), "twice_p99.9": D("19.98")}]
    for wrong in ("ms", "101:ms", "95:"):
        with pytest.raises(UsageError, match="such as 95:ms"):
            table("ms\n1\n", percentile=[wrong])


def test_durations_add_up(table):
    text = "who,hours\na,26:30:00\na,1:15:00\na,\n"
    found = table(text, sum=["hours", "epoch(hours) / 3600"], max=["hours"])
    assert found.rows() == [(timedelta(hours=27.75), 27.75, timedelta(hours=26.5))]


def test_times_with_offsets_are_instants_that_keep_their_own_hours(table):
    text = "at\n2026-03-01T12:00:00+05:00\n2026-03-01T07:00:00Z\n2026-03-01T06:30:00-01:00\n"
    assert table(text, distinct=["at"], max=["at"]).rows() == [(2, datetime(2026, 3, 1, 7, 30, tzinfo=UTC))]
    assert table(text, by=["hour(at)"]).rows() == [(6, 1), (7, 1), (12, 1)]
    assert table(text, by=["hour(at)"], options={"timezone": "Asia/Tokyo"}).rows() == [(16, 3)]


def test_days_stay_whole_when_the_clocks_change(table):
    assert table("a,b\n2026-03-28,2026-03-30\n", sum=["b - a"], options={"timezone": "Europe/Berlin"}).item() == 2


@pytest.mark.parametrize("block_size", [None, "2KB"])
def test_floats_of_every_size(table, block_size):
    cells = [1e-45, 5.551115123125783e-17, 1500000.25, 0.1 + 0.2] * 100 + [1e22]
    found = table("x\n" + "".join(f"{x}\n" for x in cells), sum=["x", "x * 1e-50"], options={"block_size": block_size})
    assert found.row(0) == (float(sum(Fraction(repr(x)) for x in cells)), pytest.approx(sum(cells) * 1e-50, 1e-14, 0))


def test_a_typed_file_settles_open_types(table, tmp_path):
    stored = {"n": [10, 9], "day": [date(2026, 3, 1)] * 2, "user": [{"plan": "pro", "seats": 2}] * 2}
    pl.DataFrame(stored).write_parquet(tmp_path / "a.parquet")
    typed = {"a.parquet": (tmp_path / "a.parquet").read_bytes()}
    found = table(typed, by=["n", "day", "upper(user.plan)"], sum=["user.seats * n"], where=["n = '9'"])
    assert found.rows() == [(9, date(2026, 3, 1), "PRO", 18)]
    assert table(typed | {"b.csv": "n\n009\n"}, by=["n"]).rows() == [("009", 1), ("10", 1), ("9", 1)]


def test_paths_folders_and_lookups_are_columns(table, folder):
    files = {"year=2025/a.csv": "shop,n\nA,1\n", "year=2026/b.csv": "shop,n\nA,2\nB,3\n"}
    shops = folder({"shops.csv": "shop,Sales Area,opened\nA,North,2020-01-05\nB,South,2021-03-01\n"}) / "shops.csv"
    flags = {"by": ["path", "lower(Sales Area)"], "max": ["opened"], "where": ["year > n + 2023"]}
    assert table(files, **flags, options={"lookup": f"{shops} ON shop"}).rows() == [
        ("year=2025/a.csv", "north", date(2020, 1, 5)),
        ("year=2026/b.csv", "north", date(2020, 1, 5)),
    ]
    assert table("path\n/home\n", by=["path", "upper(path)"]).rows() == [("/home", "/HOME", 1)]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.jsonl", "a.json"])
def test_durations_in_text_add_up_in_every_format(name, tmp_path):
    frame = pl.DataFrame({"took": [None] * 3000 + ["soon"] + ["0:30:00", "1:15:00"] * 2000, "n": 1})
    write = {".csv": "write_csv", ".parquet": "write_parquet", ".jsonl": "write_ndjson", ".json": "write_json"}
    getattr(frame, write[(path := tmp_path / name).suffix])(path)
    assert pipelines.group(path, sum="took", max_rejects=1).table.item() == timedelta(hours=3500)
