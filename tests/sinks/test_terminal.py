import time
from dataclasses import replace

from pipelines.sinks.terminal import plain_text, show
from tests.sinks.results import result_of


def test_the_table_goes_to_stdout_and_the_account_to_stderr(command, folder):
    scores = folder({"math.csv": "Name,Score\nLisi,88.5\nLisi,90\n王华,7\nZhao,NA\nZhao,x\n"})
    status, out, err = command("run", "average", scores.name, "--max-rejects", 1, "--output", "out")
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
    result.summary["files"][0]["path"] = "a\rb"
    show(result)
    out, err = capsys.readouterr()
    assert out + err == plain_text(result) + "\n"
    assert (out + err).replace("\n", "").isprintable()
    for text in ("[bold]x[/]\\x07\\n", "w" * 300, str(2**62)):
        assert text in out


def test_many_rows_and_files_are_capped():
    result = replace(result_of({"key": range(5000)}), output="out")
    result.summary["files"] *= 500
    text = plain_text(result)
    assert len(text.splitlines()) < 120
    assert "... and 4,900 more rows in out/_report/result.csv" in text
    assert "scores/Math.csv and 499 more: comma, header in line 1" in text
