# ruff: noqa: F811
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import pytest

import pipelines
from pipelines.errors import TallyflowError, TransientError, UsageError
from pipelines.model.options import Options
from pipelines.sinks import encoding
from pipelines.sinks.postgres import loading
from tests.sinks.postgres import database, postgres_server  # noqa: F401
from tests.sinks.results import TYPED, publish, result_of, snapshot


@pytest.fixture
def load(database):
    def run(rows, table="sales", **options):
        with loading(Options(load=database.url, table=table, **options), result_of(rows)):
            pass

    return run


def test_every_type_arrives_exactly(database, load):
    load(TYPED)
    assert database.rows("SELECT * FROM sales") == TYPED.rows()


def test_names_stay_names_and_text_stays_text(database, load):
    odd = 'x"; DROP TABLE kept; -- %s'
    texts = ["\\.", "a\n\\.\nb", '"q", \\N', "NULL", "王\t\r", "", None]
    database.rows('CREATE TABLE kept (); CREATE SCHEMA "My"')
    load({odd: texts}, f"My.{odd}")
    assert database.rows('SELECT * FROM "My"."x""; DROP TABLE kept; -- %s"') == [(text,) for text in texts]
    assert database.rows("SELECT count(*) FROM kept") == [(0,)]
    with pytest.raises(UsageError, match="63 bytes"):
        load({"é" * 32: [1]})


def test_a_rerun_doubles_nothing_and_keeps_the_tables_own_parts(database, load):
    database.rows("CREATE TABLE sales (id serial, n numeric, shop text UNIQUE); CREATE VIEW v AS TABLE sales")
    load({"shop": ["a", "b"], "n": [1, 2]})
    load({"shop": ["b"], "n": [3]})
    assert database.rows("SELECT shop, n FROM v") == [("b", 3)]


def test_a_day_replaces_only_its_own_rows(database, load):
    for day, n in (("2026-03-01", 1), ("2026-03-02", 2), ("2026-03-01", 3)):
        load({"n": [n]}, day=day)
    load({"day": [date(2026, 3, 2)], "n": [4]}, day="2026-03-02")
    with pytest.raises(TallyflowError, match="holds other values"):
        load({"day": [date(2026, 3, 1), date(2026, 3, 2)], "n": [5, 6]}, day="2026-03-02")
    assert database.rows("SELECT * FROM sales ORDER BY day") == [(date(2026, 3, 1), 3), (date(2026, 3, 2), 4)]


def test_loads_at_once_take_turns(database, load):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: load({"n": [n] * 2000}), range(6)))
    assert database.rows("SELECT count(*), count(DISTINCT n) FROM sales") == [(2000, 1)]


def test_a_failure_of_either_side_changes_neither(database, monkeypatch):
    monkeypatch.setattr(encoding, "_BATCH_CELLS", 10)
    database.rows("CREATE TABLE sales (n int CHECK (n < 90))")
    target = {"load": database.url, "table": "sales"}
    before = snapshot(publish(result_of({"n": [1]}), **target))
    with pytest.raises(TallyflowError, match=r"cannot load .*check constraint"):
        publish(result_of({"n": range(100)}), **target)
    assert snapshot("out") == before
    Path("out/mine.txt").touch()
    with pytest.raises(UsageError, match=r"mine\.txt"):
        publish(result_of({"n": [2]}), **target)
    assert database.rows("TABLE sales") == [(1,)]


def test_readers_see_the_old_rows_during_a_load_and_after_it_is_killed(database, load):
    load({"n": [1]})
    script = f"""if True:
        import sys
        from pipelines.model.options import Options
        from pipelines.sinks.postgres import loading
        from tests.sinks.results import result_of
        with loading(Options(load={database.url!r}, table="sales"), result_of({{"n": range(100_000)}})):
            print("copied", flush=True)
            sys.stdin.read()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[2], **pipes) as loader:
        assert loader.stdout.readline() == b"copied\n"
        assert database.rows("TABLE sales") == [(1,)]
        loader.send_signal(signal.SIGKILL)
    assert database.rows("TABLE sales") == [(1,)]
    load({"n": [2]})
    assert database.rows("TABLE sales") == [(2,)]


def test_the_password_reaches_no_message_or_file(database, command, folder):
    scores = folder({"a.txt": "Lisi 88\n"})

    def run(url, table="scores"):
        status, out, err = command("run", "average", scores, "--output", "out", "--load", url, "--table", table)
        assert "sesame" not in out + err
        return status, err

    assert "authentication failed" in run(database.url.replace("open", "shut"))[1]
    for bare in ("open@sesame", "sesame/77", "sesame/x?y", "sesame%zz"):
        assert "write @ as %40" in run(f"postgresql://loader:{bare}@127.0.0.1:{database.port}/x")[1]
    assert 'schema "absent" does not exist' in run(database.url, "absent.scores")[1]
    assert not Path("out").exists()
    status, said = run(database.url)
    assert (status, database.rows("SELECT name, average FROM scores")) == (0, [("Lisi", 88)])
    assert "Loaded: 1 row into scores" in said
    assert not [name for name, content in snapshot(".").items() if b"sesame" in content]


def test_a_server_that_is_down_is_worth_a_retry(folder):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"postgresql://loader@127.0.0.1:{closed.getsockname()[1]}/x"
        with pytest.raises(TransientError, match="refused"):
            pipelines.run("average", folder({"a.txt": "Lisi 88\n"}), load=url, table="scores")
    with pytest.raises(UsageError, match="go together"):
        pipelines.run("average", folder({"a.txt": "Lisi 88\n"}), load=url)
