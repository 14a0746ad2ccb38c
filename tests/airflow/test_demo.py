import os
import subprocess
import sys

from tests.airflow.stack import as_first_release_left_it, make_workspace, part


def test_the_demo_runs_the_three_dags_quietly_and_on_its_own_database(tmp_path):
    as_first_release_left_it(make_workspace(tmp_path), "demo")
    environment = os.environ | {"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{tmp_path}/mine.db"}
    command = [sys.executable, "-m", "pipelines.stack.demo"]
    demo = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert demo.returncode == 0 and len(demo.stderr.splitlines()) == 1, demo.stderr
    assert "Total Boundries     21" in demo.stdout and "[info" not in demo.stdout
    reports = [line.removeprefix("Report: ") for line in demo.stdout.splitlines() if line.startswith("Report: ")]
    assert len(reports) == 3 and all(map(os.path.isfile, reports))
    assert part(tmp_path / "include/output/even_odd/latest") == "even\t8\nodd\t5\n"
    assert not (tmp_path / "mine.db").exists()


def test_parsing_the_dags_loads_neither_numba_nor_distributed(tmp_path):
    make_workspace(tmp_path)
    script = """
import runpy, sys
found = runpy.run_path(sys.argv[1])
assert list(found["average"].task_dict) == ["ingest", "reduce", "publish", "report"]
assert found["cricket"].timetable.timetable.expression == "0 0 * * *"
assert not {"numba", "distributed"} & set(sys.modules)
"""
    environment = os.environ | {"AIRFLOW_HOME": str(tmp_path / "airflow")}
    subprocess.run([sys.executable, "-c", script, tmp_path / "dags/tallyflow_dags.py"], env=environment, check=True)
