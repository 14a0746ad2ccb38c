"""Finds or starts the Dask cluster of a run, and waits on it without ever hanging."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import subprocess
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, Future, KilledWorker, Scheduler, Security, SpecCluster, Worker, default_client, wait
from distributed.comm import inproc

from pipelines.errors import TransientError, UsageError
from pipelines.installation import engine_version
from pipelines.sources.storage import redacted

log = logging.getLogger("tallyflow")

_LOOPBACK = "127.0.0.1"
_TICK_SECONDS = 0.5
_QUIET = {
    # A local cluster lives for one run and has no dashboard, so it serves and samples nothing.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.large-graph-warning-threshold": "1GB",
}

# Each local thread cluster's way to get its companion of worker processes.
_companions: weakref.WeakKeyDictionary[Client, Callable[[], Client]] = weakref.WeakKeyDictionary()


def patience() -> float:
    """How many seconds to wait for a scheduler or a worker: Dask's own setting, 30 by default."""
    return dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))


@contextlib.contextmanager
def local_cluster() -> Iterator[Client]:
    """Threads in this process, since kernels and Polars release the GIL. No port accepts work."""
    inproc.global_manager._ip = _LOOPBACK  # or Dask looks for an outward route, only to name itself
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(_scheduler(CPU_COUNT, protocol="inproc://"))
        client = stack.enter_context(Client(cluster))
        scheduler = cluster.scheduler
        for stream in (client.scheduler_comm, *scheduler.client_comms.values(), *scheduler.stream_comms.values()):
            stream.interval = 0  # Dask would hold messages back for up to 10 ms, which is much of a short run
        started: list[Client] = []

        def companion() -> Client:
            started[:] = started or [stack.enter_context(_process_cluster())]
            return started[0]

        _companions[client] = companion
        yield client


def _scheduler(threads: int = 0, **network: Any) -> SpecCluster:
    """A scheduler in this process and, given `threads`, a worker beside it."""
    network |= {"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}
    worker = {"cls": Worker, "options": {"nthreads": threads, "memory_limit": 0, **network}}
    with dask.config.set(_QUIET):
        return SpecCluster(
            scheduler={"cls": Scheduler, "options": {"port": 0, **network}},
            workers={0: worker} if threads else {},
            worker=worker,
            security=network.get("security"),
            silence_logs=logging.CRITICAL,
        )


@contextlib.contextmanager
def _process_cluster() -> Iterator[Client]:
    """Worker processes for Python mappers, behind throwaway TLS keys.

    They are plain subprocesses, because `multiprocessing` would import the caller's script again.
    """
    security = Security.temporary()
    environment = os.environ | {
        "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": security.tls_ca_file,
        "DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT": security.tls_worker_cert,
        "DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY": security.tls_worker_key,
        "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
        "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
        "DASK_LOGGING__DISTRIBUTED": "critical",
        "POLARS_MAX_THREADS": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
    }
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(_scheduler(protocol="tls://", host=_LOOPBACK, security=security))
        command = [sys.executable, "-P", "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--nthreads=1", "--no-nanny", "--memory-limit=0", f"--death-timeout={patience()}"]
        command += [f"--host={_LOOPBACK}", "--no-dashboard", f"--dashboard-address={_LOOPBACK}:0"]
        for _ in range(CPU_COUNT):
            # What a mapper prints must not mix with the results on standard output.
            worker = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=2, process_group=0)
            stack.callback(worker.wait)
            stack.callback(worker.kill)
        client = stack.enter_context(Client(cluster, security=security, set_as_default=False))
        with trouble(client):
            client.wait_for_workers(CPU_COUNT, timeout=4 * patience())
        yield client


@contextlib.contextmanager
def connect(address: str | None, needs_processes: bool) -> Iterator[Client]:
    """The scheduler at `address`, or else the active client, Dask's configured scheduler, or a local cluster."""
    with contextlib.ExitStack() as stack:
        client = None
        if address is None:
            with contextlib.suppress(ValueError):
                client = default_client()
        if client is None and (address := address or dask.config.get("scheduler-address", None)):
            client = stack.enter_context(_remote_client(address))
        if client is None:
            client = stack.enter_context(_process_cluster() if needs_processes else local_cluster())
        elif needs_processes and client in _companions:
            client = _companions[client]()
        yield client


class _ImpatientClient(Client):
    async def _start(self, *arguments: Any, **settings: Any) -> Any:
        """Dask's own timeout does not cover a port that accepts the connection and then says nothing."""
        return await asyncio.wait_for(super()._start(*arguments, **settings), patience() + 1)


def _remote_client(address: str) -> Client:
    try:
        return _ImpatientClient(address, timeout=patience(), set_as_default=False)
    except (ValueError, TypeError, RuntimeError) as problem:
        raise UsageError(f"cannot use the scheduler address {redacted(address)}: {problem}") from None
    except Exception as problem:
        cause = str(problem.__cause__ or problem) or "it does not answer"
        raise TransientError(
            f"cannot reach the Dask scheduler at {redacted(address)} ({cause}). "
            "Check that it is running, and that this side has its TLS credentials"
        ) from None


@contextlib.contextmanager
def trouble(client: Client) -> Iterator[None]:
    """Word the ways in which a cluster goes away."""
    address = client.scheduler.address if client.scheduler else "its address"
    try:
        yield
    except KilledWorker:
        raise TransientError("workers keep dying on the same block; they may be out of memory") from None
    except (OSError, CancelledError, TimeoutError) as problem:
        cause = "the connection broke" if isinstance(problem, CancelledError) else str(problem) or "it does not answer"
        raise TransientError(f"lost the Dask cluster at {address}: {cause}") from None
    except Exception:
        if client.status == "running":
            raise
        raise TransientError(f"lost the Dask scheduler at {address}") from None


def worker_threads(client: Client) -> list[int]:
    """Each worker's threads. Waits for a first worker."""
    deadline = time.monotonic() + patience()
    while not (threads := client.sync(client.scheduler.ncores, callback_timeout=patience())):
        if time.monotonic() > deadline:
            raise TransientError(
                f"the Dask cluster at {client.scheduler.address} has had no workers for {patience():g} s; "
                "start some with `dask worker`"
            )
        time.sleep(_TICK_SECONDS / 5)
    return list(threads.values())


def check_versions(client: Client) -> None:
    """Refuse workers whose Tallyflow is missing or different, before they fail in obscure ways."""
    if client.scheduler.address.startswith("inproc://"):
        return

    def version() -> str:  # a local function travels by value, so it runs without Tallyflow
        try:
            return __import__("importlib").import_module("pipelines.installation").engine_version()
        except Exception as problem:
            return f"none that loads ({problem})"

    for worker, found in client.run(version, on_error="ignore", callback_timeout=patience()).items():
        if found != engine_version():
            raise UsageError(
                f"the worker {worker} has another Tallyflow version: {found}, where this is {engine_version()}. "
                "Install the same one everywhere, and restart the workers"
            )


def gather(client: Client, futures: list[Future], tick: Callable[[], None] = lambda: None) -> list[Any]:
    """The futures' results. `tick` is called now and then while they are awaited."""
    while True:
        try:
            with client.as_current():
                wait(futures, timeout=_TICK_SECONDS)
        except TimeoutError:
            worker_threads(client)
            tick()
        else:  # a task may have raised a TimeoutError of its own
            return client.gather(futures)
