"""Runs on a scheduler and workers that are processes of their own, and on ones that fail."""

import contextlib
import json
import os
import pickle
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
from distributed import Client, LocalCluster, get_task_stream, get_worker

import pipelines
from pipelines import Job, Sum, TallyflowError, stages
from pipelines.errors import TransientError
from pipelines.execution import folding, planning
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
        self.scheduler = self.start("scheduler", "--port=0", f"--scheduler-file={card}", "--preload=pipelines")
        until(lambda: card.exists() and card.read_text().endswith("}"))
        self.address = json.loads(card.read_text())["address"]
        self.client = self.enter_context(Client(self.address, set_as_default=False))

    def start_workers(self, count, *flags, **variables):
        words = ["worker", self.address, "--nthreads=1", "--no-nanny", "--local-directory=spill", *flags]
        workers = [self.start(*words, **variables) for _ in range(count)]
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
    assert not any("llvmlite" in library.path for library in psutil.Process(remote.scheduler.pid).memory_maps())


def test_a_worker_killed_mid_run_changes_nothing(remote, thousand, tmp_path):
    remote.start_workers(2)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(pipelines.compute, stalling_job(tmp_path), thousand, scheduler=remote.address, block_size=100)
        os.kill(stalled_worker(tmp_path), signal.SIGKILL)
    assert run.result().table.rows() == [("sum", 499_500)]
    assert run.result().summary["records"]["read"] == 1000


@pytest.fixture
def names(folder):
    """20,000 names, each with the scores n and n + 2."""
    return folder({f"{more}.csv": "".join(f"k{n},{n + more}\n" for n in range(20_000)) for more in (0, 2)})


def assert_right_means(result):
    assert result.table.select("name", "mean").rows() == sorted((f"k{n}", n + 1) for n in range(20_000))


def test_a_worker_killed_during_the_merge_changes_nothing(remote, names, monkeypatch):
    workers, merge = remote.start_workers(2), folding.Folding._merge

    def merge_and_kill(self, buckets):
        merged = merge(self, buckets)
        until(lambda: any(future.done() for future in merged))
        holder = next(iter(next(filter(None, remote.client.who_has(merged).values()))))
        os.kill(remote.client.run(os.getpid, workers=[holder])[holder], signal.SIGKILL)
        return merged

    monkeypatch.setattr(folding.Folding, "_merge", merge_and_kill)
    assert_right_means(pipelines.compute("average", names, scheduler=remote.address, memory="16MB", block_size="100KB"))
    assert sum(worker.poll() is None for worker in workers) == 1


def test_workers_spill_and_say_when_they_cannot(remote, names):
    by_partials_alone = {f"DASK_DISTRIBUTED__WORKER__MEMORY__{step}": "False" for step in ("SPILL", "PAUSE")}
    (worker,) = remote.start_workers(1, "--memory-limit=3MB", **by_partials_alone)
    options = {"scheduler": remote.address, "cache": False, "block_size": "120KB"}
    request, spilled = make_request(Workspace.find(), "average", names, options=options), []

    def look(done, total):
        if done == total:
            spilled.extend(Path("spill").glob("*/*/storage/*"))
            time.sleep(1.5)  # for the worker's next heartbeat

    assert_right_means(stages.reduce(request, stages.ingest(request), look))
    assert spilled[0].parent.parent.stat().st_mode & 0o077 == 0
    until(lambda: not any(Path("spill").glob("*/*/storage/*")))

    psutil.Process(worker.pid).rlimit(psutil.RLIMIT_FSIZE, (1000, 1000))
    with pytest.raises(TransientError, match=r"cannot spill to .*spill.*: File too large"):
        stages.reduce(request, stages.ingest(request), look)


def test_a_worker_that_spilling_does_not_help(remote, thousand, impatient):
    remote.start_workers(1, "--memory-limit=20MB")
    until(lambda: [w["status"] for w in remote.client.scheduler_info()["workers"].values()] == ["paused"])
    with pytest.raises(TransientError, match="out of memory for 2 s"):
        pipelines.compute("even_odd", thousand, scheduler=remote.address, cache=False)


@contextlib.contextmanager
def in_threads(workers):
    """Workers that start quickly, and still send each other bytes."""
    network = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=workers, threads_per_worker=1, processes=False, silence_logs=50, **network) as threads:
        yield threads


def test_what_reaches_the_client_follows_the_result(folder, monkeypatch):
    text, received, gather = "".join(f"name{n},{n}\n" for n in range(20_000)), [], Client.gather

    def weighed(client, futures):
        found = gather(client, futures)
        received[-1] += len(pickle.dumps(found))
        return found

    monkeypatch.setattr(Client, "gather", weighed)
    monkeypatch.setattr(folding, "_FEW_BYTES", 0)
    monkeypatch.setattr(folding, "_LEAST_BUCKET_BYTES", 2**19)
    with in_threads(8) as eight:
        for copies in (2, 16):
            received.append(0)
            source = folder({f"{n}.csv": f"{text}file{n},1\n" for n in range(copies)})
            options = {"scheduler": eight.scheduler_address, "block_size": len(text) + 99, "cache": False}
            assert pipelines.compute("average", source, **options).table["count"].max() == copies
    assert received[1] < 1.5 * received[0]


def test_workers_that_join_late_get_work(thousand, tmp_path):
    def mapper(line):
        (tmp_path / "begun").touch()
        until((tmp_path / "joined").exists)
        time.sleep(0.002)
        yield get_worker().name, 1

    job = Job(name="late", mapper=mapper, measures={"lines": Sum("value")})
    with in_threads(1) as growing, ThreadPoolExecutor() as pool:
        run = pool.submit(pipelines.compute, job, thousand, scheduler=growing.scheduler_address, block_size=200)
        until((tmp_path / "begun").exists)
        growing.scale(2)
        growing.wait_for_workers(2)
        (tmp_path / "joined").touch()
        assert (len(run.result().table), run.result().table["lines"].sum()) == (2, 1000)


def test_an_adaptive_cluster_that_starts_with_no_workers(thousand):
    with in_threads(0) as adaptive:
        adaptive.adapt(minimum=0, maximum=1, interval="100ms", wait_count=50)
        result = pipelines.compute("even_odd", thousand, scheduler=adaptive.scheduler_address, cache=False)
    assert result.table["sum"].sum() == 499_500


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


def test_very_many_new_files_go_to_worker_processes(folder, cluster, monkeypatch):
    monkeypatch.setattr(planning, "_MANY_FILES", 4)
    source = folder({f"{number}.txt": f"{number}\n" for number in range(5)})
    with get_task_stream(cluster) as on_threads:
        assert pipelines.compute("even_odd", source, cache=False).table["sum"].to_list() == [6, 4]
    assert not [task for task in on_threads.data if "-read-" in str(task["key"])]
