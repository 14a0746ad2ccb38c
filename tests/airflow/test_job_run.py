"""Orders of tasks that a real scheduler cannot be made to follow on demand."""

from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from airflow.sdk.exceptions import AirflowSkipException

from pipelines.airflow.job_run import JobRun
from pipelines.errors import UsageError
from pipelines.workspace.catalog import load_named
from pipelines.workspace.checks import CheckError
from pipelines.workspace.settings import Workspace
from tests.airflow.stack import part, write

HERE = Path()


def do(tasks, run_id, run_type="manual", **conf):
    """Each task on a `JobRun` of its own, as in a process of its own. Gives what the last returns."""
    run = SimpleNamespace(dag_id="even_odd", run_id=run_id, run_type=run_type, conf=conf, note=None)
    run.clear_number, run.consumed_asset_events = 0, []
    context = {"dag_run": run, "ti": MagicMock(try_number=1), "outlet_events": MagicMock()}
    workspace = Workspace.find()
    return [getattr(JobRun(workspace, load_named("even_odd", workspace), context), task)() for task in tasks.split()][
        -1
    ]


@pytest.fixture(autouse=True)
def daily_job(private_workspace):
    write(HERE, {"tallyflow.toml": '[jobs.even_odd]\ninput = "in/{{ ds }}"\nsettle = 1\nexpect = { min_records = 2 }'})


def test_of_two_runs_for_one_day_the_one_that_listed_last_stays():
    write(HERE, {"in/2025-05-01/a.txt": "2\n2\n"})
    do("ingest", "early", day="2025-05-01")
    write(HERE, {"in/2025-05-01/late.txt": "10\n"})
    output = do("ingest reduce publish", "late", day="2025-05-01")
    with pytest.raises(AirflowSkipException, match="newer files"):
        do("reduce publish", "early", day="2025-05-01")
    assert part(output) == "even\t14\n"


def test_a_check_fails_no_arrival_before_its_day_has_ended():
    for day, outcome in ((str(datetime.now(UTC).date()), AirflowSkipException), ("2025-05-01", CheckError)):
        write(HERE, {f"in/{day}/a.txt": "2\n"})
        with pytest.raises(outcome, match="min_records"):
            do("ingest reduce publish", day, "asset_triggered", day=day)
    assert not list(HERE.glob("include/output/even_odd/day=*"))


def test_a_lookup_from_the_form_may_not_lead_out_through_a_link():
    write(HERE, {"in/2025-05-01/a.txt": "2\n2\n", "private.csv": "number,name\n2,two\n", "include/data/t/_keep": ""})
    Path("include/data/t/names.csv").symlink_to(Path("private.csv").absolute())
    with pytest.raises(UsageError, match="leads outside"):
        do("ingest", "run", day="2025-05-01", lookup="include/data/t ON number")
