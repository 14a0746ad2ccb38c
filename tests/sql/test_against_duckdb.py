"""Generated expressions and measures on generated tables, here and in DuckDB.

The grammar steps around the differences that docs/group.md lists: no text is empty and no divisor is zero, for example.
For a longer search: TALLYFLOW_SEEDS=200 pytest tests/sql/test_against_duckdb.py
"""

import os
import random
import re
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import duckdb
import polars as pl
import pytest

import pipelines
from pipelines.model.options import Options
from pipelines.sql.builder import group_job

SEEDS, ROWS, ZONE = int(os.environ.get("TALLYFLOW_SEEDS", 2)), 60, "Europe/Berlin"
UNITS = "'year'|'quarter'|'month'|'week'|'day'|'hour'|'minute'|'second'"
# For each kind, its leaves and then its other forms. <kind> is a smaller expression, and <a|b> one of some words.
GRAMMAR = {
    "whole": (
        "i ; j ; <0|1|2|-3|7|100>",
        """(<whole> <+|-|*> <whole>) ; (<whole> <%|//> nullif(<whole>, 0)) ; abs(<whole>) ; (- <whole>) ;
        cast(<exact> AS bigint) ; cast(i / 2 AS int) ; <length(<text>)|strpos(<text>, <'a'|'-'|'é'>)> ; sign(<exact>) ;
        <year|quarter|month|week|day|dayofweek|isodow|dayofyear>(<<day>|<moment>|<instant>>) ;
        <hour|minute|second>(<<moment>|<instant>>) ; extract(<year|dow|doy|hour|isoyear|decade> FROM <moment>) ;
        date_part(<'day'|'minute'|'millisecond'>, <moment>) ; date_diff(<UNITS>, <moment>, <moment>) ;
        (date(<moment>) - date(<day>)) ; epoch_ms(<instant>) ; cast(<truth> AS int) ; try_cast(<text> AS int)""",
    ),
    "exact": (
        "p ; q ; <0.5|-2.25|0.1|10.0>",
        """<whole> ; (<exact> <+|-|*> <exact>) ; (<exact> % nullif(<exact>, 0)) ; <floor|ceil|trunc|round>(<exact>) ;
        round(<exact>, <-1|1|2>) ; cast(<exact> AS decimal(18, 1)) ; <greatest|least|coalesce>(<exact>, <exact>) ;
        nullif(<exact>, <exact>) ; CASE WHEN <truth> THEN <exact> <|ELSE <exact>> END ; if(<truth>, <exact>, 0) ;
        CASE i WHEN 1 THEN <exact> WHEN -2 THEN <exact> ELSE p END""",
    ),
    "float": (
        "(f + 0) ; round(i / 4) ; round(j / 8, 2)",
        """(<exact> / nullif(<exact>, 0)) ; (<float> * <<exact>|<float>>) ; sqrt(abs(<float>)) ; pow(<exact>, <2|3>) ;
        <ln|log|log2>(abs(<exact>) + 2) ; pow(abs(<exact>) + 1, <-1|0.5>) ; cast(<exact> AS double) ;
        epoch(<<moment>|<instant>>) ; epoch(<t - v|v - d>) ; coalesce(<float>, <exact>)""",
    ),
    "text": (
        "s ; u ; <'a'|'tea'|'b-a'|'12'>",
        """<upper|lower|reverse|trim>(<text>) ; (<text> CAT <text>) ; concat(<text>, <<text>|<whole>>) ;
        <left|right>(<text>, <i|2|-1|0>) ; substr(<text>, <i|1|0|-2|-9><|, <j|2|-1>>) ; <ltrim|rtrim>(<text>, 'at') ;
        replace(<text>, <'a'|'.'>, <''|'$1'>) ; split_part(<text>, <'-'|'a'>, <1|2|-1|5>) ;
        regexp_extract(<text>, '([a-z])(.)'<|, 1|, 2>) ; regexp_replace(<text>, <'([ae])'|'(-)'>, <'\\1$'|''><|, 'g'>) ;
        strftime(<<day>|<moment>|<instant>>, <'%Y-%m'|'%-d %b %y, %a'|'%H:%M:%S.%f'|'%j %I %p'>) ;
        <dayname|monthname>(<day>) ; cast(<abs(<whole>)|date(<moment>)|NOT <truth>> AS text) ;
        coalesce(nullif(s, 'tea'), u) ; CASE WHEN <truth> THEN <text> ELSE <text> END ;
        concat_ws('/', s, nullif(u, 'tea')) ; <lpad|rpad>(s, <2|6>, '0')""",
    ),
    "day": (
        "d ; e ; DATE '2026-03-29'",
        """date(<<moment>|<instant>>) ; cast(<moment> AS date) ; (date(<day>) <+|-> <1|30|cast(i AS int)>) ;
        last_day(<day>) ; make_date(2024, 2, abs(i) + 1)""",
    ),
    "moment": (
        "t ; v ; TIMESTAMP '2026-03-29 02:30:00'",
        """(<<moment>|<day>> <+|-> INTERVAL <'1 day'|'5 hours'|'1 month'|90 minute|'1 year 2 days'|(i) day|'1:30:00'>) ;
        date_trunc(<'hour'|'minute'>, <moment>) ; cast(date_trunc(<UNITS>, <moment>) AS timestamp) ;
        time_bucket(INTERVAL <'7 minutes'|'5 hours'>, <moment>) ; <greatest|least|coalesce>(<moment>, <moment>) ;
        strptime(strftime(<moment>, '%d/%m/%Y %H'), '%d/%m/%Y %H') ;
        cast(strftime(t, '%Y-%m-%d %H:%M') AS timestamp)""",
    ),
    "instant": (
        "z ; y",
        """(<instant> <+|-> INTERVAL <'5 hours'|'90 minutes'>) ; <greatest|least|coalesce>(<instant>, <instant>) ;
        to_timestamp(1774746000 + i * 1800) ; CASE WHEN <truth> THEN z ELSE y END""",
    ),
    "truth": (
        "b ; <i|p|t|d|z> IS <|NOT> NULL",
        """(<exact> <OP> <exact>) ; (upper(<text>) <OP> <'TEA'|upper(u)>) ; (<<moment>|d> <OP> <moment>) ;
        (<day> <OP> <<day>|'2026-03-29'>) ; (<instant> <OP> <<instant>|'2026-03-29 01:00:00Z'|'2026-03-29 05:00'>) ;
        (<truth> <AND|OR> <truth>) ; (NOT <truth>) ; (<truth> IS <|NOT> <TRUE|FALSE|NULL>) ;
        (<exact> <|NOT> BETWEEN <exact> AND <exact>) ; (<exact> <|NOT> IN (1, 0.5, <-2|NULL>)) ;
        (<text> <|NOT> IN ('tea', 'a')) ; (<text> <|NOT> <LIKE|ILIKE> <'t%'|'_a%'|'%.%'|'%!%' ESCAPE '!'>) ;
        (<exact> IS <|NOT> DISTINCT FROM <exact>) ; <contains|starts_with|ends_with|regexp_matches>(<text>, <'a'|'.'>) ;
        (<t - v|v - d> <OP> INTERVAL <'1 day'|'90 minutes'>) ; (cast(<moment> AS time) <OP> '12:00')""",
    ),
}
MEASURES = {
    "sum": "sum(X)",
    "mean": "avg(X)",
    "min": "min(X)",
    "max": "max(X)",
    "median": "median(cast(X AS double))",
    "stdev": "stddev(X)",
    "distinct": "count(DISTINCT X)",
}


def generate(chance, kind, depth=3):
    leaves, others = GRAMMAR[kind]
    form = " ".join(chance.choice((others if depth and chance.random() < 0.85 else leaves).split(";")).split())

    def filled(found):
        words = {"UNITS": UNITS, "OP": "=|!=|LT|LT=|GT|GT="}.get(found[1], found[1])
        return f"{{{words}}}" if words in GRAMMAR else chance.choice(words.split("|"))

    while (shorter := re.sub("<([^<>]*)>", filled, form)) != form:
        form = shorter
    form = form.replace("LT", "<").replace("GT", ">").replace("CAT", "||")
    return re.sub(r"\{(\w+)\}", lambda found: generate(chance, found[1], max(depth - 1, 0)), form)


def columns_in(text):
    return set(re.findall(r"\b[a-z]\b", re.sub("'[^']*'", "", text)))


def has_instants(text):
    return bool(columns_in(text) & set("zy")) or "to_timestamp" in text


def expressions(chance, kind, count):
    """Those that read a column, and not only one: a bare column's type is a matter of its own."""
    made = (generate(chance, kind) for _ in range(100 * count))
    return [one for one in dict.fromkeys(made) if len(one) > 1 and columns_in(one)][:count]


def make_table(chance):
    def moment():  # around a change of the clocks, or the end of a month or year
        start = chance.choice([datetime(2026, 3, 28, 20), datetime(2026, 3, 28, 20), datetime(2024, 12, 31, 20)])
        return start + timedelta(minutes=30 * chance.randrange(60), seconds=chance.choice([0, 0, 59.25]))

    makers = {
        "ij": lambda: chance.randint(-5, 5),
        "pq": lambda: Decimal(chance.choice([0, 25, 50, -150, 250, chance.randint(-9999, 9999)])) / 100,
        "f": lambda: chance.uniform(-1, 1) * 10.0 ** chance.randint(-20, 6),
        "de": lambda: chance.choice([moment().date(), date(2024, 1, 31), date(1969, 12, 28)]),
        "tv": moment,
        "zy": lambda: moment().replace(tzinfo=UTC),
        "b": lambda: chance.random() < 0.5,
    }
    columns = {
        name: [None if chance.random() < 0.1 else make() for _ in range(ROWS)]
        for names, make in makers.items()
        for name in names
    }
    words = ["tea", "Tea", "a", "b-a-t", "é.a", "100%", "12", "jam tart"]
    table = pl.DataFrame({"n": range(ROWS), **{name: chance.choices(words, k=ROWS) for name in "su"}, **columns})
    return table.cast(dict.fromkeys("pq", pl.Decimal(9, 2)))


def save(table, chance, path):
    if path.suffix == ".parquet":
        table.with_columns(pl.col("z").dt.convert_time_zone("Asia/Tokyo")).write_parquet(path, row_group_size=25)
        return

    def spelt(instant):
        return instant and instant.astimezone(timezone(timedelta(minutes=chance.choice([0, 330, -480])))).isoformat()

    table.with_columns(pl.Series(name, list(map(spelt, table[name]))) for name in "zy").write_csv(path)


def plain(value):
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC)
    return pytest.approx(value, rel=1e-11, abs=1e-25) if isinstance(value, float) else value


def same(ours, theirs):
    """An empty key is null's place, and a sum may be a decimal here and a float there."""
    if isinstance(theirs, float) or isinstance(ours, float):
        ours, theirs = (None if value is None else float(value) for value in (ours, theirs))
        return ours == plain(theirs)
    return (None if ours == "" else plain(ours)) == (None if theirs == "" else plain(theirs))


@pytest.fixture(params=[(seed, ending) for seed in range(SEEDS) for ending in ("csv", "parquet")], ids=str)
def both(request, tmp_path):
    """A source of chance, and a function that asks `group` and DuckDB the same question."""
    seed, ending = request.param
    chance, path = random.Random(f"{seed}{ending}"), tmp_path / f"table.{ending}"
    table = make_table(chance)
    save(table, chance, path)
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    database.execute(f"SET TimeZone = '{ZONE}'").register("source", table.to_arrow())

    def check(shown, query, **flags):
        # In a zone, times without an offset would be instants too, which in DuckDB they are not.
        options = {"timezone": ZONE} if has_instants(query) else {}
        job = group_job([str(path)], options=Options().updated(options), **flags)
        ours = pipelines.compute(job, path, cache=False, block_size=1500, **options).table
        ours = ours.sort(ours.to_series().cast(pl.Int64))
        theirs = pl.DataFrame(database.sql(query))
        assert len(ours) == len(theirs), query
        wrong = [
            (text, next(row for row in zip(mine, other, table.to_dicts(), strict=False) if not same(*row[:2])))
            for text, mine, other in zip(shown, ours[:, 1:], theirs[:, 1:], strict=False)
            if not all(map(same, mine, other))
        ]
        assert not wrong

    return chance, check


def by_zone(texts):
    """Those with no instants, and those with no other times."""
    zoned = [text for text in texts if has_instants(text) and not columns_in(text) & set("tvde")]
    return [text for text in texts if not has_instants(text)], zoned


def test_expressions(both):
    chance, check = both
    for texts in by_zone([text for kind in GRAMMAR for text in expressions(chance, kind, 9)]):
        texts = [text for text in texts if not re.fullmatch(r"(coalesce|CASE|nullif|if)\b.*", text)]  # maybe text
        named = [f"{text} AS c{at}" for at, text in enumerate(texts)]
        check(texts, f"SELECT n, {', '.join(named)} FROM source ORDER BY n", by=["n", *named])


def test_measures(both):
    chance, check = both
    where = by_zone(expressions(chance, "truth", 9))[0][0]
    numbers = by_zone(expressions(chance, "exact", 20))[0]
    asked = [(flag, f"({text}) + 0") for flag, text in zip(MEASURES, numbers, strict=False)]
    asked += [("sum", "p"), ("mean", "f"), ("stdev", "f"), ("min", "t"), ("max", "d"), ("max", "upper(s)")]
    calls = ", ".join(MEASURES[flag].replace("X", text) for flag, text in asked)
    measures = [(flag, f"{text} AS c{at}") for at, (flag, text) in enumerate(asked)]
    query = f"SELECT abs(n % 4) AS k, {calls} FROM source WHERE {where} OR n < 8 GROUP BY k ORDER BY k"
    check(asked, query, by=["n % 4"], where=[f"{where} OR n < 8"], measures=measures)
