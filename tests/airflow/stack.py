"""Starts `tallyflow up` in a workspace and drives its Airflow over REST, for the tests and the latency benchmark."""

import contextlib
import gzip
import json
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import quote

import httpx
import psutil

from pipelines.installation import PACKAGE
from pipelines.stack.launcher import free_port

FINISHED = ("success", "failed")
S3_KEY, S3_SECRET = "tallyflow-test-key", "tallyflow-test-secret"


def make_workspace(root, settings="", files=None):
    """The DAG file and the samples, with `files` as {path: text} beside them."""
    shutil.copytree(PACKAGE / "starter/dags", root / "dags")
    shutil.copytree(PACKAGE / "starter/data", root / "include/data")
    write(root, {"tallyflow.toml": settings, **(files or {})})
    return root


def as_first_release_left_it(root, home="airflow"):
    """The DAG file and the database that release 0.1.0 wrote, with one run of `average`, and that run's output."""
    release = Path(__file__).parent / "release-0.1.0"
    shutil.copy(release / "tallyflow_dags.py.txt", root / "dags/tallyflow_dags.py")
    dump = gzip.decompress((release / "airflow.sql.gz").read_bytes()).decode().replace("/WORKSPACE", str(root))
    (root / ".tallyflow" / home).mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(root / ".tallyflow" / home / "airflow.db")) as database:
        database.executescript(dump)
    output = re.search(r"include/output/average/[0-9T.Z-]+", dump)[0]
    shutil.copytree(release.parents[1] / "fixtures/output-v1", root / output)


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def until(condition, seconds=240):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(0.2)
    return value


def part(output):
    return Path(output, "part-r-00000").read_text()


class Airflow:
    def __init__(self, url, password, user="admin"):
        self.url, self.password = url, password
        self.http = httpx.Client(base_url=url, timeout=120, trust_env=False)
        login = self.http.post("/auth/token", json={"username": user, "password": password})
        self.http.headers["Authorization"] = f"Bearer {login.raise_for_status().json()['access_token']}"

    def api(self, path, method="GET", **body):
        response = self.http.request(method, f"/api/v2{path}", json=body or None)
        assert response.is_success, response.text
        return response.content and response.json()

    def dags(self):
        return {dag["dag_id"]: dag for dag in self.api("/dags?limit=100")["dags"]}

    def runs(self, dag):
        return self.api(f"/dags/{dag}/dagRuns?order_by=id&limit=100")["dag_runs"]

    def trigger(self, dag, **conf):
        until(lambda: dag in self.dags())
        return self.api(f"/dags/{dag}/dagRuns", "POST", logical_date=None, conf=conf)

    def of(self, run, path="", method="GET", **body):
        return self.api(f"/dags/{run['dag_id']}/dagRuns/{quote(run['dag_run_id'])}{path}", method, **body)

    def finished(self, run, seconds=240):
        return until(lambda: (now := self.of(run))["state"] in FINISHED and now, seconds)

    def succeeded(self, dag, **conf):
        return self._success(self.trigger(dag, **conf))

    def nth_run(self, dag, number):
        return self._success(until(lambda: self.runs(dag)[number - 1 :])[0])

    def _success(self, run):
        run = self.finished(run)
        assert run["state"] == "success", self.reason(run)
        return run

    def tasks(self, run):
        return {task["task_id"]: task for task in self.of(run, "/taskInstances")["task_instances"]}

    def reason(self, run):
        """Why it failed, as the top of a task's page says."""
        return "".join(task["state_reason"] or "" for task in self.tasks(run).values())

    def log(self, run, task, attempt=1):
        lines = self.of(run, f"/taskInstances/{task}/logs/{attempt}")["content"]
        return "\n".join(line["event"] for line in lines)

    def output(self, run):
        return self.of(run, "/taskInstances/publish/xcomEntries/return_value")["value"]

    def clear(self, run, task):
        """That task and those after it, as the UI does."""
        which = {"dag_run_id": run["dag_run_id"], "task_ids": [task], "include_downstream": True}
        self.api(f"/dags/{run['dag_id']}/clearTaskInstances", "POST", **which, only_failed=False, dry_run=False)
        return self.finished(run)

    def connect(self, name, kind, extra=None, **fields):
        self.api("/connections", "POST", connection_id=name, conn_type=kind, extra=json.dumps(extra or {}), **fields)

    def reparse(self):
        """Sooner than Airflow would by itself."""
        self.http.put(f"/api/v2/parseDagFile/{self.dags()['average']['file_token']}")

    def results(self, job):
        """The job's part of the Results page."""
        page = self.http.get("/tallyflow/overview").raise_for_status().text
        return page.partition(f'<section id="job-{job}">')[2].partition("</section>")[0]

    def state(self, job):
        return re.search(r'class="state (\w+)"', self.results(job))[1]

    def tab(self, run, name=""):
        return self.http.get(f"/tallyflow/dags/{run['dag_id']}/runs/{quote(run['dag_run_id'])}/{name}")


class Stack:
    def __init__(self, root: Path, environment=None):
        self.root, port, dashboard_port = root, free_port(), free_port()
        self.dashboard, self._errors = f"http://127.0.0.1:{dashboard_port}", root / "up.errors"
        command = [Path(sys.executable).with_name("tallyflow"), "up", f"--port={port}"]
        with self._errors.open("w") as errors:
            self.process = subprocess.Popen(
                [*command, f"--dashboard-port={dashboard_port}"],
                cwd=root,
                env=environment,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )

    @property
    def errors(self):
        return self._errors.read_text()

    def log_in(self):
        """Waits for the addresses and the password, as a user does."""
        self.banner = [self.process.stdout.readline().split() for _ in range(3)]
        assert all(self.banner), self.errors
        self.airflow = Airflow(self.banner[0][-1], self.banner[1][-1])

    def component(self, title):
        children = psutil.Process(self.process.pid).children()
        return next(child for child in children if title in " ".join(child.cmdline()))


@contextlib.contextmanager
def running(root, environment=None):
    stack = Stack(root, environment)
    try:
        stack.log_in()
        yield stack
    finally:
        if stack.process.poll() is None:
            stack.process.terminate()
            stack.process.communicate()
