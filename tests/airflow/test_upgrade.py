import contextlib
import sqlite3
from pathlib import Path

import pytest
import sqlalchemy

from pipelines.installation import PACKAGE
from pipelines.stack.sqlite_write_lock import CONNECT_ARGS
from pipelines.stack.upgrade import upgrade_dag_files

OLD = (Path(__file__).parent / "release-0.1.0/tallyflow_dags.py.txt").read_text()


def test_the_first_releases_dag_file_becomes_todays_and_keeps_a_users_lines(tmp_path):
    own = "print(Workspace.find().root)\n"
    (tmp_path / "plain.py").write_text(OLD)
    (tmp_path / "edited.py").write_text(OLD + own)
    for _ in range(2):
        upgrade_dag_files(tmp_path)
        assert (tmp_path / "plain.py").read_text() == (PACKAGE / "starter/dags/tallyflow_dags.py").read_text()
        edited = (tmp_path / "edited.py").read_text()
        assert edited.endswith(own) and "from pipelines.workspace.settings import Workspace" in edited


def test_no_other_writer_gets_between_a_savepoints_reading_and_its_writing(tmp_path):
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/runs.db", connect_args=CONNECT_ARGS)
    with contextlib.closing(sqlite3.connect(tmp_path / "runs.db", timeout=0, isolation_level=None)) as scheduler:
        scheduler.executescript("PRAGMA journal_mode=WAL; CREATE TABLE run (day)")
        with engine.begin() as backfill:
            for _ in range(2):
                with backfill.begin_nested():
                    backfill.exec_driver_sql("SELECT * FROM run").all()
                    with pytest.raises(sqlite3.OperationalError, match="locked"):
                        scheduler.execute("INSERT INTO run VALUES (0)")
                    backfill.exec_driver_sql("INSERT INTO run VALUES (1)")
            assert scheduler.execute("SELECT count(*) FROM run").fetchone() == (0,)
        assert scheduler.execute("SELECT count(*) FROM run").fetchone() == (2,)
