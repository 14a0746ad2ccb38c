import os
import re
import subprocess
import sys
from pathlib import Path

from tests.airflow.stack import part, until

TUTORIAL = (Path(__file__).parents[3] / "docs/tutorial.md").read_text()
STEPS = re.findall(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", TUTORIAL, re.DOTALL)


def follow(commands, shown, folder):
    """Runs a step, and looks for each line that the page shows, however its columns are set apart."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-ec", commands], cwd=folder, env=environment, capture_output=True, text=True)
    assert bool(done.returncode) == shown.startswith("error"), done.stderr
    for line in shown.splitlines():
        assert re.sub("[ ,]+", " ", line) in re.sub("[ ,]+", " ", done.stdout + done.stderr)


def test_the_tutorial_leads_to_an_alert_and_a_recovery(tmp_path, stack, airflow, inbox):
    making, *steps, arrival = STEPS
    follow(*making, tmp_path)
    assert (tmp_path / "shop/dags/tallyflow_dags.py").read_text() == (stack.root / "dags/tallyflow_dags.py").read_text()
    for step in steps:  # in the workspace whose Airflow is already up
        follow(*step, stack.root)
    airflow.reparse()
    until(lambda: "day" in airflow.http.get("/api/v2/dags/sales/details").json().get("params", {}))
    assert airflow.finished(airflow.trigger("sales", day="2026-03-03"))["state"] == "failed"
    until(lambda: inbox.events("sales") == ["check"])
    follow(*arrival, stack.root)
    assert part(airflow.output(airflow.succeeded("sales", day="2026-03-03"))) == "Harbour\t2.6\nStation\t13\n"
    assert inbox.events("sales") == ["check", "recovered"]
