"""Finds or starts the Dask cluster of a run."""

from __future__ import annotations

import contextlib
import logging
import os
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, Scheduler, Security, SpecCluster, Worker, default_client
from distributed.comm import inproc
from distributed.system import MEMORY_LIMIT

from pipelines.errors import TransientError, UsageError
from pipelines.execution.waiting import patience, trouble
from pipelines.sources.storage import redacted

_LOOPBACK = "127.0.0.1"
_MEMORY_SHARE = 0.6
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
_SPILLING = {
    # The rest is for the tasks that run. The process's own size is no guide, since the caller's data is part of it.
    "distributed.worker.memory.target": 0.3,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
}

# Each local thread cluster's way to get its companion of worker processes.
_companions: weakref.WeakKeyDictionary[Client, Callable[[], Client]] = weakref.WeakKeyDictionary()


def scratch_folder() -> str | None:
    """Where large things wait on disk: Dask's own setting, or else the system's temporary folder."""
    if folder := dask.config.get("temporary-directory", None):
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError as problem:
            raise UsageError(f"cannot use Dask's temporary directory {folder}: {problem.strerror}") from None
    return folder


def default_memory() -> int:
    """A share of what the machine or the container has."""
    return int(MEMORY_LIMIT * _MEMORY_SHARE)


@contextlib.contextmanager
def local_cluster(memory: int | None = None) -> Iterator[Client]:
    """Threads in this process, since kernels and Polars release the GIL. No port accepts work."""
    inproc.get_ip = lambda: _LOOPBACK  # type: ignore  # or Dask looks for an outward route, only to name itself
    memory = memory or default_memory()
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(_scheduler(CPU_COUNT, memory, protocol="inproc://"))
        client = stack.enter_context(Client(cluster))
        scheduler = cluster.scheduler
        for stream in (client.scheduler_comm, *scheduler.client_comms.values(), *scheduler.stream_comms.values()):
            stream.interval = 0  # Dask would hold messages back for up to 10 ms, which is much of a short run
        started: list[Client] = []

        def companion() -> Client:
            started[:] = started or [stack.enter_context(_process_cluster(memory))]
            return started[0]

        _companions[client] = companion
        yield client


def _scheduler(threads: int = 0, memory: int = 0, **network: Any) -> SpecCluster:
    """A scheduler in this process and, given `threads`, a worker beside it."""
    network |= {"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}
    worker = {"cls": Worker, "options": {"nthreads": threads, "memory_limit": memory, **network}}
    with dask.config.set(_QUIET | _SPILLING):
        return SpecCluster(
            scheduler={"cls": Scheduler, "options": {"port": 0, **network}},
            workers={0: worker} if threads else {},
            worker=worker,
            security=network.get("security"),
            silence_logs=logging.CRITICAL,
        )


@contextlib.contextmanager
def _process_cluster(memory: int) -> Iterator[Client]:
    """Worker processes for work that holds the GIL, behind throwaway TLS keys.

    They are plain subprocesses, because `multiprocessing` would import the caller's script again.
    """
    security = Security.temporary()
    environment = os.environ | {
        "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": security.tls_ca_file,
        "DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT": security.tls_worker_cert,
        "DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY": security.tls_worker_key,
        "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
        "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
        **{f"DASK_{name.upper().replace('.', '__')}": str(value) for name, value in _SPILLING.items()},
        "DASK_LOGGING__DISTRIBUTED": "critical",
        "POLARS_MAX_THREADS": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
    }
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(_scheduler(protocol="tls://", host=_LOOPBACK, security=security))
        command = [sys.executable, "-P", "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += [
            "--nthreads=1",
            "--no-nanny",
            f"--memory-limit={memory // CPU_COUNT}",
            f"--death-timeout={patience()}",
        ]
        command += [f"--host={_LOOPBACK}", "--no-dashboard", f"--dashboard-address={_LOOPBACK}:0"]
        # These workers are killed in the end, so they cannot clear up after themselves.
        scratch = tempfile.TemporaryDirectory(prefix="tallyflow-", dir=scratch_folder(), ignore_cleanup_errors=True)
        command += [f"--local-directory={stack.enter_context(scratch)}"]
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
def connect(address: str | None, memory: int | None, needs_processes: bool) -> Iterator[Client]:
    """The scheduler at `address`, or else the active client, Dask's configured scheduler, or a local cluster."""
    with contextlib.ExitStack() as stack:
        client = None
        if address is None:
            with contextlib.suppress(ValueError):
                client = default_client()
        if client is None and (address := address or dask.config.get("scheduler-address", None)):
            client = stack.enter_context(_remote_client(address))
        if client is None:
            start = _process_cluster if needs_processes else local_cluster
            client = stack.enter_context(start(memory or default_memory()))
        elif needs_processes and client in _companions:
            client = _companions[client]()
        yield client


class _ImpatientClient(Client):
    def start(self, **settings: Any) -> None:
        """Dask's own timeout does not cover a port that accepts the connection and then says nothing."""
        super().start(callback_timeout=patience() + 1, **settings)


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
