import gzip
import json
from collections import Counter, defaultdict
from datetime import date
from decimal import Decimal as D
from pathlib import Path
from random import Random

import pytest

from pipelines import Count, Date, Job, Number, Sum, Text
from pipelines.formats.json import documents, fields, reader

COSTS = Job(
    name="costs",
    columns={"user.plan": Text(), "cost": Number()},
    key="user.plan",
    measures={"records": Count(), "sum": Sum("cost")},
)
PLANS = ["pro", "null", 'say "hi"', "back\\slash\\", "}, {", "[", "two\nlines", "é李🙂", "a,b"]
FORMS = {
    "a.jsonl": lambda records: "".join(f"{json.dumps(record)}\n" for record in records),
    "windows.log": lambda records: "\ufeff" + " \r\n\r\n".join(json.dumps(r, ensure_ascii=False) for r in records),
    "array.json": json.dumps,
    "indented": lambda records: "\ufeff\n" + json.dumps(records, indent=2) + "\n\n",
    "objects.json": lambda records: "\n".join(json.dumps(record, indent=1) for record in records),
    "together.txt": lambda records: "".join(map(json.dumps, records)),
}


def events(random, count):
    for _ in range(count):
        user = random.choice([None, "guest", [], *[{"plan": random.choice(PLANS), "age": {"years": 3}}] * 9])
        pairs = [("user", user), ("cost", random.choice([None, random.randrange(-999, 999) / 8, "2.5"]))]
        pairs += [("items", [{"cost": 1000}, {"plan": random.choice(PLANS)}]), (f"k{random.randrange(30)}", 1)]
        yield dict(random.sample(pairs, random.choice([2, 4, 4, 4])))


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(documents, "CHUNK_BYTES", 700)
    monkeypatch.setattr(reader.Json, "batch_bytes", 3000)


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("packed", [False, True])
def test_every_form_agrees_with_pythons_json(compute, small_batches, name, packed):
    records, costs = list(events(Random(name), 200)), defaultdict(list)
    for record in records:
        user = record.get("user")
        costs[user["plan"] if isinstance(user, dict) else ""].append(record.get("cost"))
    expected = [(plan, len(some), sum(D(cost) for cost in some if cost)) for plan, some in sorted(costs.items())]
    text = FORMS[name](records).encode()
    files = {f"{name}.gz": gzip.compress(text)} if packed else {name: text}
    assert compute(COSTS, files, block_size=9000).table.rows() == expected


@pytest.mark.parametrize(
    ("costs", "total"),
    [
        (["0.1", "0.2", '"0.3"'], D("0.6")),
        (["123456789012345678901234567890", "0.00000001"], D("123456789012345678901234567890.00000001")),
        (["1E2", "-25e-1", "true", "false"], D("98.5")),
        (["NaN", "null", '""', '"NA"', '"\\u0037"'], 7),
    ],
)
def test_numbers_are_read_as_they_are_written(compute, costs, total):
    lines = "".join(f'{{"user.plan": "x", "cost": {cost}, "unused": -Infinity}}\n' for cost in costs)
    assert compute(COSTS, lines).table.rows() == [("x", len(costs), total)]


def test_a_decimal_comma_is_about_quoted_numbers_only(compute):
    lines = '{"user.plan": 1.5, "cost": 1.234}\n{"user.plan": 1.5, "cost": "1.000,5"}\n'
    assert compute(COSTS, lines, decimal="comma").table.rows() == [("1.5", 2, D("1001.734"))]


@pytest.mark.parametrize("block_size", [None, 5000])
def test_a_spelling_that_comes_late_is_read_and_the_exact_one_goes_first(compute, small_batches, block_size):
    early = '{"user": {"plan": "a"}, "cost": 1, "Cost": 1000}\n' * 300
    late = '{"User": {"Plan": "b"}, "COST": 2}\n{"user_plan": "b", "_cost": 1000, "q\\"": 1}\n'
    assert compute(COSTS, early + late, block_size=block_size).table.rows() == [("a", 300, 300), ("b", 2, 2)]


def test_keys_that_never_repeat(compute, small_batches, monkeypatch):
    monkeypatch.setattr(fields, "_MOST_KEYS", 5000)
    lines = "".join(f'{{"id{n}": 0, "user": {{"plan": "a", "id{n}": 0}}, "cost": 1}}\n' for n in range(6000))
    assert compute(COSTS, lines + '{"User": {"Plan": "a"}, "COST": 1}').table.rows() == [("a", 6001, 6001)]


BAD = {
    '{"cost": 3,': "not valid JSON",
    '"user": {}}': "not a JSON object",
    '{"cost": 1} {"cost": 1}': "trailing characters",
    "[1]": "not a JSON object",
    '{"cost": "ten"}': "'ten' is not a number",
    '{"cost": Infinity}': "is not a number",
    '{"user": {"plan": ["a"]}}': "holds an object or a list",
    '{"user": {"plan": "caf\udce9"}}': "--encoding",
    '{"a": ' + "[" * 10**6 + "]" * 10**6 + "}": "nested too deeply",
}


@pytest.mark.parametrize("block_size", [None, 100])
def test_each_bad_line_is_a_reject_with_its_number(compute, block_size):
    good = '{"user": {"plan": "a"}, "cost": 1, "unused": "\udce9"}'
    content = "\n".join([good, "", *BAD, good]).encode(errors="surrogateescape")
    result = compute(COSTS, {"a.jsonl": content}, max_rejects=len(BAD), block_size=block_size and len(content) // 4)
    assert result.table.rows() == [("a", 2, 2)]
    assert result.rejects["line"].to_list() == list(range(3, 3 + len(BAD)))
    for reason, words in zip(result.rejects["reason"], BAD.values(), strict=True):
        assert words in reason


def test_a_bad_element_names_the_line_where_it_starts(compute, small_batches):
    good = {"user": {"plan": "a"}, "cost": 1}
    text = json.dumps([*[good] * 50, {"cost": "ten"}, 7, good], indent=1)
    result = compute(COSTS, {"a.json": text}, max_rejects=2)
    assert result.table.rows() == [("a", 51, 51)]
    assert [text.split("\n")[line - 1] for line in result.rejects["line"]] == [" {", " 7,"]
    assert result.rejects["line"][0] == 2 + 50 * 6


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[{"cost": 1},\n{"cost": 2}', "a.json:2: it is cut short"),
        ('[{"cost": 1},\n', "it is cut short"),
        ('[{"cost": 1}]\n[{"cost": 2}]', "a.json:2: there is more after the end of its array"),
        ('[{"cost": 1} {"cost": 2}]', "not valid JSON"),
        ('{\n"cost": 1}\n{"cost": ', "a.json:3: it is cut short"),
        ("[ ]", "no records"),
        ('[{"cost": "' + "x" * 2**25, "longer than the limit"),
    ],
    ids=range(7),
)
def test_a_broken_document_stops_the_run(refusal, text, said):
    assert said in refusal(COSTS, {"a.json": text})


def test_group_finds_fields_wherever_they_first_appear(folder, command):
    source = folder({"a.log": '{"tags": [], "n": 1}\n' * 5000 + '{"tags": [], "n": 1, "late": {"tip": 2}}\n'})
    for flags, wanted in [(["--count"], "5001\n"), (["--sum", "late.tip"], "2\n")]:
        status, _, said = command("group", source, *flags, "--output", "out")
        assert status == 0, said
        assert Path("out/part-r-00000").read_text() == wanted


def test_a_table_whose_first_cell_is_json_is_a_table(compute):
    assert compute(COSTS, '{"a": 1}\t5\n{"a": 1}\t6\n').table.rows() == [('{"a": 1}', 2, 11)]


def test_another_encoding(compute):
    content = '{"user": {"plan": "é"}, "cost": 1}\n'.encode("utf-16")
    assert compute(COSTS, content, encoding="utf-16").table.rows() == [("é", 1, 1)]


def test_a_field_must_be_in_some_record_of_the_run(compute, refusal):
    files = {"a.jsonl": '{"user": {"plan": "a"}, "coast": 1}\n'}
    assert "no record has the field 'cost' (did you mean 'coast'" in refusal(COSTS, files)
    assert compute(COSTS, files | {"b.jsonl": '{"cost": 2}\n'}).table.rows() == [("", 1, 2), ("a", 1, None)]


def test_folders_and_lookups_give_what_a_record_lacks(compute, refusal):
    lines = '{"user": {"id": 1}, "cost": 1}\n{"user": {"id": 2}, "cost": 2, "user.plan": "own"}\n'
    files = {"user.plan=a/x.jsonl": lines, "user.plan=b/x.json": '[{"cost": 4}]'}
    assert compute(COSTS, files).table.rows() == [("a", 1, 1), ("b", 1, 4), ("own", 1, 2)]
    Path("users.json").write_text('[{"user": {"id": 1, "plan": "pro"}}, {"user": {"id": 2, "plan": "free"}}]')
    lookup = ["users.json ON user.id"]
    plain = lines.replace(', "user.plan": "own"', "")
    assert compute(COSTS, plain, lookup=lookup).table.rows() == [("free", 1, 2), ("pro", 1, 1)]
    assert "only some records have the field 'user.plan'" in refusal(COSTS, lines, lookup=lookup)


def test_a_first_line_longer_than_the_start_that_is_looked_at(compute):
    content = gzip.compress(b'{"text": "%s", "user.plan": "a", "cost": 1}\n' % (b"x" * 100_000) * 2)
    assert compute(COSTS, {"a.gz": content}).table.rows() == [("a", 2, 2)]


@pytest.mark.parametrize("form", ["a.jsonl", "array.json"])
def test_each_file_proves_its_own_order_of_day_and_month(compute, form):
    job = Job(name="days", columns={"day": Date()}, key="day", measures={"records": Count()})
    days = {"a": ["01/03/2026", "14/03/2026"], "b": ["03/01/2026", "03/14/2026"]}
    files = {f"{name}/{form}": FORMS[form]([{"day": day} for day in some]) for name, some in days.items()}
    assert compute(job, files).table.rows() == [(date(2026, 3, 1), 2), (date(2026, 3, 14), 2)]


def test_a_damaged_record_is_judged_as_pythons_json_judges_it(compute):
    chance, lines = Random(0), []
    values = ["-0.5e+3", "10", "true", "null", "[]", "{}", '"a\\u00e9\\ud83d\\ude00\\n\\/"', '[1, {"v": 2}, "]"]']
    while len(lines) < 6000:
        plan, other = chance.choice(values[:3] + values[6:7]), chance.choice(values)
        line = list(f'{{"a long key": {other},"user" :{{"v": {other}, "plan": {plan}}} }}')
        for _ in range(chance.randrange(3)):
            at = chance.randrange(1, len(line))
            line[at : at + chance.randrange(2)] = chance.choice(["", *'{}[]",:\\ -.0eux\t'])
        if all(key in "".join(line) for key in ('"user"', '"plan"')):  # other spellings would match too
            lines.append("".join(line))
    good, plans = set(), []
    for number, line in enumerate(lines, 2):
        try:
            user = json.loads(line, parse_float=str, parse_int=str).get("user")
            plan = user.get("plan") if isinstance(user, dict) else None
            plans.append({None: "", True: "true"}.get(plan, plan).encode().decode().strip())
            good.add(number)
        except (ValueError, TypeError):  # also a plan that is no value, or has half a character
            pass
    job = Job(name="plans", columns={"user.plan": Text()}, key="user.plan", measures={"records": Count()})
    result = compute(job, {"a.jsonl": "\n".join(["{}", *lines])}, max_rejects=len(lines))
    assert 2000 < len(good) < 5000
    assert set(result.rejects["line"]) == set(range(2, 2 + len(lines))) - good
    assert dict(result.table.rows()) == Counter(["", *plans])


def test_of_a_key_that_stands_twice_the_last_counts(compute):
    lines = '{"user": {"plan": "a"}, "cost": 1, "user": {}, "\\u0063ost": 2}\n{"user": 1, "user": {"plan": "b"}}\n'
    assert compute(COSTS, lines).table.rows() == [("", 1, 2), ("b", 1, None)]


def test_a_stray_bracket_is_one_bad_record(compute):
    text = '{\n"cost": 1}}\n' + '{"user": {"plan": "a"}, "cost": 1}\n' * 3
    result = compute(COSTS, {"a.json": text}, max_rejects=9)
    assert (result.table.rows(), len(result.rejects)) == ([("", 1, 1), ("a", 3, 3)], 1)


def test_a_key_without_letters_is_still_a_level(compute):
    lines = '{"": {"cost": 7}, "-": {"cost": 70}}\n{"user": {"": {"plan": "b"}, "plan": "a"}, "cost": 1}\n'
    assert compute(COSTS, lines).table.rows() == [("", 1, None), ("a", 1, 1)]


def test_an_expression_finds_its_fields_or_names_the_line(folder, command):
    source = folder({"a.jsonl": '{"a": 2, "b": 3}\r{"a": 1, "b": 1}\r', "b.jsonl": '{"a": 2, "b": 3},\n' * 2})
    assert command("group", f"{source}/a.jsonl", "--sum", "a*b AS n", "--format", "csv")[1] == "n_sum\n7\n"
    assert "b.jsonl:1: it is not valid JSON" in command("group", f"{source}/b.jsonl", "--sum", "a*b")[2]
