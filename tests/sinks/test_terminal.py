import json
import subprocess
import sys
import time
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import pytest

from pipelines.errors import TallyflowError
from pipelines.sinks.terminal import plain_text, show
from tests.sinks.results import TYPED, result_of
from tests.sources.namespaces import TALLYFLOW


def test_the_table_goes_to_stdout_and_the_account_to_stderr(command, folder):
    scores = folder({"math.csv": "Name,Score\nLisi,88.5\nLisi,90\n王华,7\nZhao,NA\nZhao,x\n"})
    status, out, err = command(
        "run", "average", scores.name, "--max-rejects", 1, "--output", "out", "--format", "table"
    )
    assert status == 0
    assert out.splitlines() == [
        "name   mean  average  count  lowest  highest  total",
        "----  -----  -------  -----  ------  -------  -----",
        "Lisi  89.25       89      2    88.5       90  178.5",
        "Zhao                      0",
        "王华      7        7      1       7        7      7",
    ]
    for phrase in (
        "5 read = 4 used + 0 filtered + 1 rejected",
        "input1/math.csv: 5 records; comma, header in line 1",
        "score: 1 missing",
        "input1/math.csv:6: score",
        "out/_report/rejects.csv",
        "out/_report/report.html",
    ):
        assert phrase in err


def test_reuse_is_told(command, folder):
    numbers = folder({"a.txt": "1\n"})
    time.sleep(0.05)  # a file is cached only once the clock has moved on
    assert "Reused" not in command("run", "even_odd", numbers)[2]
    assert "Reused from the cache: 1 of 1 file" in command("run", "even_odd", numbers)[2]


def test_values_are_whole_and_text_stays_text(capsys):
    result = result_of({"\x1b[2J": ["[bold]x[/]\x07\n", "w" * 300], "n": [1, 2**62]}, notes=["\x1b]0;title"])
    result.account.files[0] = replace(result.account.files[0], path="a\rb")
    show(result, "table")
    out, err = capsys.readouterr()
    assert out + err == plain_text(result) + "\n"
    assert (out + err).replace("\n", "").isprintable()
    for text in ("[bold]x[/]\\x07\\n", "w" * 300, str(2**62)):
        assert text in out


def test_many_rows_and_files_are_capped():
    result = replace(result_of({"key": range(5000)}), output="out")
    result.account.files[:] *= 500
    text = plain_text(result)
    assert len(text.splitlines()) < 120
    assert "... and 4,900 more rows in out/_report/result.csv" in text
    assert "scores/Math.csv and 499 more: comma, header in line 1" in text


@pytest.mark.parametrize(
    ("form", "start"),
    [
        (None, 'key,n\n"=a,\t""b""",0\n'),
        ("tsv", 'key\tn\n=a,\\t"b"\t0\n'),
        ("json", '{"key":"=a,\\t\\"b\\"","n":0}\n'),
        ("table", "key "),
    ],
)
def test_a_pipe_gets_every_row(capsys, form, start):
    show(result_of({"key": ['=a,\t"b"', *(f"row{n}" for n in range(499))], "n": range(500)}), form)
    out = capsys.readouterr().out
    assert out.startswith(start)
    assert out.count("row") == 499


def test_json_has_exact_numbers_and_real_nulls(capsys):
    show(result_of(TYPED), "json")
    first, second, third = (json.loads(line, parse_float=Decimal) for line in capsys.readouterr().out.splitlines())
    assert list(first.values())[:5] == ["a", True, "2025-03-04", "2025-03-04 09:05:00", "2025-07-01 12:00:00+02:00"]
    assert list(second.values())[-3:] == [2**62, Decimal("12345678901234567890.25"), None]
    assert third == dict.fromkeys(TYPED.columns)


def test_a_terminal_gets_no_control_characters_in_any_format(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    show(result_of({"key": ["\x1b[2J"], "n": [1]}), "tsv")
    assert capsys.readouterr().out == "key\tn\n\\x1b[2J\t1\n"


@pytest.mark.parametrize(
    ("keys", "options", "shown"),
    [
        (["", "-2", "1.5", "10", "9", "n/a"], {}, ["", "-2", "1.5", "9", "10", "n/a"]),
        (["10", "9"], {"sort": ["key"]}, ["10", "9"]),
        (["9", "100", "20"], {}, ["9", "100", "20"]),
    ],
    ids=["by key", "by --sort", "by finish"],
)
def test_keys_that_are_numbers_are_shown_in_their_order(keys, options, shown):
    lines = plain_text(result_of({"key": keys, "x": ["x"] * len(keys)}, options=options)).splitlines()
    assert [line[:-1].strip() for line in lines[2 : 2 + len(keys)]] == shown


def test_a_pipe_that_closes_early_still_gets_the_account():
    Path("a.txt").write_text("".join(f"name{n} 1\n" for n in range(50_000)))
    line = f"set -o pipefail; cat a.txt | {TALLYFLOW} run average - | head -2"
    done = subprocess.run(["bash", "-c", line], capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stdout.splitlines()[1]) == (0, "name0,1,1,1,1,1,1")
    assert "50,000 read" in done.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_disk_behind_standard_output_is_an_error(monkeypatch):
    with open("/dev/full", "w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        with pytest.raises(TallyflowError, match="standard output: No space left"):
            show(result_of({"key": ["a"]}))
