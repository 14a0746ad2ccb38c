"""One `tallyflow up` for this folder. Each scenario has a job of its own, and the very last test stops it."""

import os
import shutil
from datetime import date, timedelta
from pathlib import Path

import boto3
import pytest
from dask.system import CPU_COUNT
from moto.server import ThreadedMotoServer

from tests.airflow.inbox import Inbox
from tests.airflow.stack import S3_KEY, S3_SECRET, as_first_release_left_it, make_workspace, running, until

CHECKOUT = Path(__file__).parents[3]
SETTINGS = """
[jobs._overview]
schedule = "never"
[jobs.average]
watch = false
schedule = "never"
encoding = "cp1252"
[jobs.cricket]
watch = false
schedule = "* * * * *"
settle = 1
[jobs.even_odd]
schedule = "never"
settle = 4
[jobs.follower]
input = "include/output/even_odd"
after = "even_odd"
watch = false
schedule = "never"
settle = 1
[jobs.bucket]
input = "s3://lake/in"
output_root = "s3://lake/out"
connection = "lake"
schedule = "never"
settle = 2
[jobs.twin]
input = "s3://lake/in"
connection = "lake"
schedule = "never"
settle = 2
[jobs.slow]
watch = false
schedule = "never"
block_size = "10KB"
[jobs.mistimed]
schedule = "every day"
[jobs.averge]
[jobs.orders]
input = "s3://lake/orders/{{ year }}/{{ month }}/{{ day }}"
connection = "shop"
schedule = "never"
settle = 1
look_back = 2
load = "warehouse"
table = "orders"
expect = { min_records = 2 }
notify = ["nowhere", "mail", "chat"]
[jobs.doubled]
input = "include/output/orders/day={{ ds }}"
after = "orders"
watch = false
schedule = "never"
settle = 1
[jobs.visits]
input = "include/data/visits/{{ ds }}"
timezone = "Asia/Tokyo"
watch = false
schedule = "never"
[jobs.nightly]
input = "include/data/nightly/{{ ds_nodash }}"
watch = false
schedule = "* * * * *"
settle = 1
[jobs.stale]
watch = false
schedule = "never"
expect = { fresh_within = "15s" }
notify = "chat"
[jobs.doomed]
schedule = "never"
settle = 1
notify = "chat"
[jobs.edited]
schedule = "never"
settle = 1
keep = 1
"""
SUM_JOB = """
from pipelines import Job, Sum, Text, Whole
job = Job(name={!r}, columns={{"key": Text(), "n": Whole()}}, measures={{"total": Sum("n")}})
"""
LOOKUP_JOB = """
from pipelines import Job, Lookup, Sum, Text, Whole
teams = Lookup("teams.csv", on="key", columns={"team": Text()})
job = Job(name="edited", columns={"key": Text(), "n": Whole()}, lookups=[teams], key="team", measures={"n": Sum("n")})
"""
DOOMED_JOB = """
import os
from pipelines import Count, Job, Text
job = Job(name="doomed", columns={"key": Text()}, measures={"n": Count()}, finish=lambda table: os._exit(137))
"""
NO_RETRIES = """
def task_policy(task):
    if task.dag_id == "doomed":
        task.retries = 0
"""
STARTER_DAG = """
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG
with DAG("starter"):
    TriggerDagRunOperator(task_id="start", trigger_dag_id="average", trigger_run_id="by-operator")
"""
SLOW_JOB = """
import os, pathlib, time
from pipelines import Job, Sum
root = pathlib.Path(__file__).parents[1]

def mapper(line):
    if (root / "dawdle").exists():
        (root / "beats" / str(os.getpid())).touch()
        time.sleep(0.02)
    yield line, 1

job = Job(name="slow", mapper=mapper, measures={"lines": Sum("value")})
"""
FILES = {
    **{f"jobs/{name}.py": SUM_JOB.format(name) for name in ("follower", "bucket", "twin", "mistimed")},
    **{f"jobs/{name}.py": SUM_JOB.format(name) for name in ("orders", "visits", "nightly", "stale")},
    **{f"include/data/nightly/{date.today() - timedelta(age):%Y%m%d}/n.txt": f"a {age + 10}\n" for age in range(-1, 3)},
    "jobs/doubled.py": SUM_JOB.format("doubled").replace('"key": Text(), ', "").replace('"n"', '"total"'),
    "jobs/doomed.py": DOOMED_JOB,
    "include/data/doomed/n.txt": "a\n",
    ".tallyflow/airflow/config/airflow_local_settings.py": NO_RETRIES,
    "jobs/edited.py": LOOKUP_JOB,
    "include/data/edited/n.csv": "key,n\na,1\nb,2\n",
    "teams.csv": "key,team\na,red\nb,red\n",
    "dags/starter.py": STARTER_DAG,
    "jobs/slow.py": SLOW_JOB,
    "jobs/typo.py": "import pipelines\njob = pipelines.Jb()\n",
    "jobs/not a name.py": "",
    "include/data/slow/lines.txt": "a\n" * 10_000 * CPU_COUNT,
    "include/data/bad/scores.txt": "Ann 90\nBob <b>ninety</b>\n",
    "private/scores.txt": "Secret 1\n",
}


@pytest.fixture(scope="session")
def s3():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    client = boto3.client(
        "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id=S3_KEY, aws_secret_access_key=S3_SECRET
    )
    client.create_bucket(Bucket="lake")
    yield client
    server.stop()


@pytest.fixture(scope="session")
def inbox():
    with Inbox() as inbox:
        yield inbox


@pytest.fixture(scope="session")
def stack(tmp_path_factory, s3, inbox):
    root = make_workspace(tmp_path_factory.mktemp("work space"), SETTINGS, FILES)
    as_first_release_left_it(root)
    shutil.copy(CHECKOUT / "examples/dags/exam_results.py", root / "dags")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "AWS_"))}
    # Should the connection be ignored, S3's client must still reach nothing but this test's server.
    environment |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": s3.meta.endpoint_url}
    environment["DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT"] = "15s"
    environment |= inbox.connections() | {
        "AIRFLOW__CORE__AUTH_MANAGER": "tests.airflow.guest.GuestAuthManager",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,guest:viewer",
        "PYTHONPATH": str(CHECKOUT),
    }
    with running(root, environment) as stack:
        until(lambda: {"orders", "starter", "exam_results"} <= set(stack.airflow.dags()))
        yield stack


@pytest.fixture
def airflow(stack):
    return stack.airflow
