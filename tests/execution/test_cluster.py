"""Runs on a scheduler and workers that are processes of their own, and on ones that fail."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Client, get_task_stream

import pipelines
from pipelines import Job, Sum, TallyflowError, stages
from pipelines.errors import TransientError
from pipelines.execution import folding
from pipelines.execution.waiting import Watch
from pipelines.installation import PACKAGE
from pipelines.workspace.request import make_request
from pipelines.workspace.settings import Workspace

DASK = Path(sys.executable).with_name("dask")
LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


def until(condition):
    deadline = time.monotonic() + 90
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class Cluster(contextlib.ExitStack):
    def start(self, *words, **variables):
        process = subprocess.Popen([DASK, *words, *LOOPBACK], env=os.environ | variables, stderr=subprocess.DEVNULL)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def start_scheduler(self):
        card = Path("scheduler.json")
        self.scheduler = self.start("scheduler", "--port=0", f"--scheduler-file={card}")
        until(lambda: card.exists() and card.read_text().endswith("}"))
        self.address = json.loads(card.read_text())["address"]
        self.client = self.enter_context(Client(self.address, set_as_default=False))

    def start_workers(self, count, **variables):
        workers = [self.start("worker", self.address, "--nthreads=1", "--no-nanny", **variables) for _ in range(count)]
        self.client.wait_for_workers(count, timeout=90)
        return workers


@pytest.fixture
def remote():
    with Cluster() as cluster:
        cluster.start_scheduler()
        yield cluster


@pytest.fixture
def impatient():
    with dask.config.set({"distributed.comm.timeouts.connect": "2s"}):
        yield


def stalling_job(signs):
    """Sums numbers. At the line `500` it leaves its process id, and waits until that is taken away."""

    def mapper(line):
        if line == "500" and not (signs / "once").exists():
            (signs / "once").touch()
            (signs / f"{os.getpid()}.pid").touch()
            while any(signs.glob("*.pid")):
                time.sleep(0.01)
        yield "sum", int(line)

    return Job(name="stalls", mapper=mapper, measures={"sum": Sum("value")})


def stalled_worker(signs):
    return int(until(lambda: next(signs.glob("*.pid"), None)).stem)


@pytest.fixture
def thousand(folder):
    return folder({"n.txt": "".join(f"{n}\n" for n in range(1000))})


def test_two_workers_merge_many_keys_in_buckets(remote, folder, monkeypatch):
    remote.start_workers(2)
    monkeypatch.setattr(folding, "_FEW_BYTES", 10)
    monkeypatch.setattr(folding, "_LEAST_BUCKET_BYTES", 10)
    source = folder({"a.csv": "".join(f'"k\n{n % 700:03}",{n}.5\n' for n in range(7000))})
    with get_task_stream(remote.client) as stream:
        table = pipelines.compute("average", source, scheduler=remote.address, block_size="4KB", cache=False).table
    assert table.select("name", "mean", "count").rows() == [(f"k\n{n:03}", n + 3150.5, 10) for n in range(700)]
    assert {dask.utils.key_split(task["key"]) for task in stream.data} == {
        f"average-{stage}" for stage in ("read", "account", "split", "shuffle", "merge", "write")
    }
    assert len({task["worker"] for task in stream.data}) == 2


def test_a_worker_killed_mid_run_changes_nothing(remote, thousand, tmp_path):
    remote.start_workers(2)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(pipelines.compute, stalling_job(tmp_path), thousand, scheduler=remote.address, block_size=100)
        os.kill(stalled_worker(tmp_path), signal.SIGKILL)
    assert run.result().table.rows() == [("sum", 499_500)]
    assert run.result().summary["records"]["read"] == 1000


def test_a_block_that_fails_when_read_again_fails_the_run(remote, folder):
    (worker,) = remote.start_workers(1)
    source = folder({"a": "1\n", "b": "3\n"})
    request = make_request(Workspace.find(), "even_odd", source, options={"scheduler": remote.address})

    def lose_the_worker(done, total):
        if done == total:
            worker.kill()
            until(lambda: not remote.client.nthreads())
            (source / "a").write_text("11\n")
            remote.start_workers(1)

    with pytest.raises(TallyflowError, match="changed while the run was reading it"):
        stages.reduce(request, stages.ingest(request), lose_the_worker)


@pytest.mark.parametrize(
    ("lost", "how", "message"),
    [
        ("scheduler", signal.SIGKILL, "lost the Dask"),
        ("scheduler", signal.SIGSTOP, "lost the Dask"),
        ("worker", signal.SIGKILL, "has had no workers"),
    ],
)
def test_losing_the_cluster_is_worth_a_retry(remote, thousand, tmp_path, impatient, lost, how, message):
    (worker,) = remote.start_workers(1)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(pipelines.compute, stalling_job(tmp_path), thousand, scheduler=remote.address)
        stalled_worker(tmp_path)
        (remote.scheduler if lost == "scheduler" else worker).send_signal(how)
        try:
            with pytest.raises(TransientError, match=message):
                run.result(timeout=60)
        finally:
            remote.scheduler.kill()


def test_a_cluster_with_no_workers(remote, thousand, impatient):
    with pytest.raises(TransientError, match="has had no workers for 2 s"):
        pipelines.compute("even_odd", thousand, scheduler=remote.address, cache=False)


def test_a_worker_with_another_version(remote, thousand, tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "other/pipelines", ignore=shutil.ignore_patterns("starter"))
    with (tmp_path / "other/pipelines/limits.py").open("a") as source:
        source.write("# the next release\n")
    remote.start_workers(1, PYTHONPATH=str(tmp_path / "other"))
    with pytest.raises(TallyflowError, match="has another Tallyflow version"):
        pipelines.compute("even_odd", thousand, scheduler=remote.address, cache=False)


@pytest.mark.parametrize("listening", [False, True], ids=["refuses", "never answers"])
def test_an_unreachable_scheduler(thousand, impatient, listening):
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        if listening:
            taken.listen()
        address = f"tcp://127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(TransientError, match=f"cannot reach the Dask scheduler at {address}"):
            pipelines.compute("even_odd", thousand, scheduler=address, cache=False)


def test_the_local_clusters_listen_only_on_loopback(thousand):
    job = Job(name="pids", mapper=lambda line: [(str(os.getpid()), 1)], measures={"lines": Sum("value")})
    workers = pipelines.compute(job, thousand, block_size=200).table["key"].cast(int).to_list()
    assert os.getpid() not in workers
    sockets = [found for pid in (os.getpid(), *workers) for found in psutil.Process(pid).net_connections()]
    assert {found.laddr.ip for found in sockets if found.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_a_tasks_own_timeout_is_not_waited_out(cluster):
    def time_out():
        raise TimeoutError("the store")

    deadline = time.monotonic() + 60
    with pytest.raises(TimeoutError, match="the store"):
        Watch(cluster).gather(
            [cluster.submit(time_out)], tick=lambda: time.monotonic() < deadline or pytest.fail("hangs")
        )
