import importlib.metadata
import io
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("", 2, "COMMAND"),
        ("tally", 2, "no command 'tally'"),
        ("run", 2, "JOB"),
        ("run averge good.txt", 2, "did you mean 'average'"),
        ("run absent.py good.txt", 2, "no job file"),
        ("run average good.txt --block-size huge", 2, "--block-size"),
        ("run average good.txt --max-reject 1", 2, "--max-reject"),
        ("run average good.txt --columns name", 2, "lacks 'score'"),
        ("run average absent.txt", 1, "absent.txt"),
        ("run average bad.txt", 1, "bad.txt:2"),
        ("run average bad.txt --max-rejects 1", 0, "rejected"),
        ("group", 2, "INPUT"),
        ("group absent.txt --max n", 1, "absent.txt"),
        ("group good.txt --sum score", 1, "--columns"),
        ("group empty.txt --max n", 1, "no records"),
        ("group empty.txt --sum Unit*Price", 1, "no records"),
        ("group --by name good.txt --columns name,score --sum score bad.txt", 1, "bad.txt:2"),
        ("group good.txt --columns name,score --where name", 1, "Lisi"),
    ],
)
def test_status_and_message(command, line, status, said):
    for name, text in {"good.txt": "Lisi 88\n", "bad.txt": "Lisi 88\nWu many\n", "empty.txt": ""}.items():
        Path(name).write_text(text)
    found, printed, complaint = command(*line.split())
    assert found == status
    assert said in complaint
    assert "\\x00" not in complaint
    assert bool(printed) == (status == 0)


def test_a_wrong_flag_gets_one_line(command):
    said = "error: no flag --ouput (did you mean '--output'?). See `tallyflow run --help`\n"
    assert command("run", "average", "--ouput", "out") == (2, "", said)
    assert "secret" not in command("jobs", "postgresql://me:secret@127.0.0.1/shop")[2]


def test_settings_for_no_job_are_named(command):
    Path("tallyflow.toml").write_text("[jobs.averge]\nkeep = 2\n")
    status, listed, said = command("jobs")
    assert (status, "cricket" in listed, "averge" in said) == (2, True, True)


def test_the_version(command):
    assert command("--version") == (0, f"tallyflow {importlib.metadata.version('tallyflow')}\n", "")


def test_help_and_listing_load_neither_numba_nor_dask():
    script = """if True:
        import sys
        from pipelines.cli.main import execute
        for words in (["--help"], ["group", "--help"], ["init"], ["new", "sales"], ["jobs"]):
            assert execute(words) == 0
        assert not {"numba", "distributed", "airflow"} & set(sys.modules)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "--median X" in done.stdout


def test_ctrl_c_while_a_task_is_inside_polars_ends_the_run():
    Path("a.txt").write_text("1\n")
    Path("stopped.py").write_text("""if True:
        import os, signal, time
        import polars as pl
        from pipelines import Job, Sum, Whole

        def interrupt(numbers):
            if len(numbers):
                os.kill(os.getpid(), signal.SIGINT)
                time.sleep(0.1)
            return numbers

        value = pl.col("n").map_batches(interrupt, pl.self_dtype(), is_elementwise=True)
        job = Job(name="stopped", columns={"n": Whole()}, measures={"sum": Sum(value)})
    """)
    script = """if True:
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it
        from pipelines.cli.main import main
        main()
    """
    line = [sys.executable, "-c", script, "run", "stopped.py", "a.txt"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=40)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (130, "Interrupted.")


def test_a_one_off_question_leaves_no_file(command, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"shop\nA\nA\n")))
    status, printed, said = command("group", "-", "--by", "shop", "--format", "csv")
    assert (status, printed, "  <stdin>: 2 records" in said) == (0, "shop,count\nA,2\n", True)
    assert not list(tmp_path.iterdir())
