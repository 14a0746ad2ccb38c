import gzip

import pytest

from pipelines import Count, Date, Job, Min, Number, Sum, Text

NAMES = ("client", "user", "time", "method", "url", "status", "referrer", "agent")
TIME = "09/Oct/2025:13:55:36 -0700"
HIT = f'2001:db8::1 - ada [{TIME}] "POST /a?b=\\"c\\" HTTP/2.0" 201 512 "https://a.example/" "Bot \\"1\\" (x)"'
TOOK = Job(name="took", columns={"level": Text(), "ms": Number()}, key="level", measures={"sum": Sum("ms")})
PATTERN = r"(?P<level>[A-Z]+) (?<step>.*) took (?P<ms>\S+)( ms)?"


def hits(*keys):
    columns = dict.fromkeys(keys, Text()) | {"bytes": Number()}
    return Job(name="hits", columns=columns, key=keys, measures={"hits": Count(), "sum": Sum("bytes")})


def test_every_field_of_a_web_servers_line(compute):
    fields = ("2001:db8::1", "ada", TIME, "POST", '/a?b=\\"c\\"', "201", "https://a.example/", 'Bot \\"1\\" (x)')
    assert compute(hits(*NAMES), f'{HIT}\r\n{HIT} "10.0.0.1"', pattern="combined").table.rows() == [(*fields, 2, 1024)]


def test_requests_that_are_no_http_are_records_too(compute):
    requests = ["-", "", "\\x16\\x03", "GET /", "GET /a b HTTP/1.1"]
    lines = "".join(f'192.0.2.1 - - [{TIME}] "{request}" 400 -\n' for request in requests)
    assert compute(hits("status"), lines + HIT, pattern="common").table.rows() == [("201", 1, 512), ("400", 5, None)]


@pytest.mark.parametrize("block_size", [None, 900])
def test_lines_that_do_not_match_are_rejects(compute, block_size):
    log = "\n".join([*[HIT] * 20, "", HIT[:-4], *[HIT] * 20]).encode()
    files = {"a.log": log, "b.log.1.gz": gzip.compress(log)}
    result = compute(hits("status"), files, pattern="combined", max_rejects=2, block_size=block_size)
    assert result.table.rows() == [("201", 80, 80 * 512)]
    assert result.rejects.select("line", "reason", "text").rows() == [(22, "it does not match --pattern", HIT[:-4])] * 2


def test_a_pattern_of_ones_own(compute):
    log = b"# comment\n9:00 INFO caf\xe9 took 0.5 ms\n9:01 INFO a, b took 2\n9:02 WARN c took long\nX Y took 1\xe9\n"
    result = compute(TOOK, log, pattern=PATTERN, comment="#", max_rejects=2)
    assert result.table.rows() == [("INFO", 2.5)]
    assert result.rejects.select("line", "column").rows() == [(4, "ms"), (5, "ms")]


@pytest.mark.parametrize(
    ("pattern", "said"),
    [
        ("combnied", "common or combined, or has named groups"),
        ("(?P<ms>", "not a regular expression: unclosed group"),
        ("(?P<level>.)(?P<secs>.)(?P<step>.)", "no column 'ms'"),
    ],
)
def test_a_wrong_pattern_is_named(refusal, pattern, said):
    assert said in refusal(TOOK, "INFO a took 1\n", pattern=pattern)


def test_a_log_proves_its_order_of_day_and_month(compute):
    job = Job(name="days", columns={"day": Date()}, measures={"first": Min("day")})
    assert str(compute(job, "02/03/2026 up\n14/03/2026 down\n", pattern=r"(?P<day>\S+)").table.item()) == "2026-03-02"
