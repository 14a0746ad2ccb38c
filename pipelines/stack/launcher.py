"""Runs Airflow's four components and a Dask cluster on loopback, and keeps them running until it is stopped."""

from __future__ import annotations

import contextlib
import fcntl
import http.client
import json
import random
import shutil
import signal
import socket
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from dask.system import CPU_COUNT
from distributed.system import MEMORY_LIMIT

from pipelines.errors import TallyflowError, UsageError
from pipelines.stack.component import Component
from pipelines.stack.credentials import USER, Credentials, private_folder
from pipelines.stack.environment import SPILL, stack_environment
from pipelines.workspace.settings import Workspace

HOST = "127.0.0.1"
_MEMORY_SHARE = 0.5  # Airflow and its tasks need the rest
_LEAST_WORKER_MEMORY = 512 * 2**20
_TICK_SECONDS = 0.25
_START_SECONDS = 600
_STOP_SECONDS = 4
_MOST_DEATHS, _DEATHS_SECONDS = 3, 60


class _Stopped(Exception):
    """The user asked for it."""


def run_stack(workspace: Workspace, port: int, dashboard_port: int, memory: int | None) -> None:
    """Returns on Ctrl-C, SIGTERM or SIGHUP, and raises if a component cannot be kept running."""
    if port == dashboard_port:
        raise UsageError("--port and --dashboard-port must differ")
    memory = memory or int(MEMORY_LIMIT * _MEMORY_SHARE)
    if memory < _LEAST_WORKER_MEMORY:
        raise UsageError("--memory must be 512MB or more")
    # A process for each core, since Python mappers hold the GIL.
    count = min(CPU_COUNT, memory // _LEAST_WORKER_MEMORY)
    with _only_one(workspace), contextlib.ExitStack() as stack, contextlib.suppress(_Stopped):
        for flag, wanted in (("--port", port), ("--dashboard-port", dashboard_port)):
            _check_free(flag, wanted)
        credentials = Credentials(workspace.state_folder)
        migration, *components = _components(workspace, credentials, port, dashboard_port, count, memory)
        stopping = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: stopping.set()))
        stack.callback(shutil.rmtree, workspace.state_folder / SPILL, ignore_errors=True)
        stack.callback(_stop, [migration, *components])

        _say("Starting Airflow and Dask...")
        migration.start()
        _wait(lambda: migration.status() == 0, [migration], stopping)
        for component in components:
            component.start()
        _wait(lambda: _is_ready(port, dashboard_port, count), components, stopping)
        print(f"Airflow         http://{HOST}:{port}")
        print(f"Login           {USER} / {credentials.password}")
        print(f"Dask dashboard  http://{HOST}:{dashboard_port}/status", flush=True)
        _say(f"Logs are in {migration.log.parent}. Ctrl-C stops everything.")
        _keep_running(components, stopping)


def free_port() -> int:
    """Below the ports that the system hands out, one of which could be taken before our server has started."""
    for port in random.SystemRandom().sample(range(20_000, 32_000), 100):
        with contextlib.suppress(OSError), socket.create_server((HOST, port)):
            return port
    raise TallyflowError(f"cannot open any port on {HOST}")


def _components(
    workspace: Workspace, credentials: Credentials, port: int, dashboard_port: int, count: int, memory: int
) -> list[Component]:
    dask_port, dashboard = free_port(), f"{HOST}:{dashboard_port}"
    environment = stack_environment(workspace, credentials)
    no_proxy = ",".join(filter(None, [HOST, environment.get("no_proxy") or environment.get("NO_PROXY")]))
    environment |= {
        "AIRFLOW__API__BASE_URL": f"http://{HOST}:{port}",
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://{HOST}:{port}/execution/",
        "DASK_SCHEDULER_ADDRESS": f"tls://{HOST}:{dask_port}",
        # Or any web page in the user's browser could open the dashboard's socket.
        "DASK_DISTRIBUTED__SCHEDULER__DASHBOARD__BOKEH_APPLICATION__ALLOW_WEBSOCKET_ORIGIN": repr(
            [dashboard, f"localhost:{dashboard_port}"]
        ),
        "TALLYFLOW_DASHBOARD_URL": f"http://{dashboard}/status",
        "NO_PROXY": no_proxy,
        "no_proxy": no_proxy,
    }
    _write_client_settings(workspace.state_folder / "dask.json", environment["DASK_SCHEDULER_ADDRESS"], credentials)
    scheduler = ["dask", "scheduler", "--protocol=tls", f"--host={HOST}", f"--port={dask_port}"]
    workers = ["dask", "worker", f"--nworkers={count}", "--nthreads=1", f"--memory-limit={memory // count}"]
    workers += [f"--host={HOST}", "--protocol=tls", "--no-dashboard", "--preload=pipelines.execution.graph"]
    commands = {
        "migration": ["pipelines.stack.upgrade"],
        "scheduler": ["airflow", "scheduler", "--skip-serve-logs"],
        "triggerer": ["airflow", "triggerer", "--skip-serve-logs"],
        "dag-processor": ["airflow", "dag-processor"],
        "api-server": ["airflow", "api-server", f"--host={HOST}", f"--port={port}"],
        "dask-workers": [*workers, f"--dashboard-address={HOST}:0"],
        "dask-scheduler": [*scheduler, f"--dashboard-address={dashboard}"],
    }
    logs = private_folder(workspace.state_folder / "logs")
    return [Component(name, command, environment, logs) for name, command in commands.items()]


def _write_client_settings(path: Path, address: str, credentials: Credentials) -> None:
    """With DASK_CONFIG set to this file, the owner's other programs use the same cluster."""
    certificate = str(credentials.dask_certificate)
    tls = {"ca-file": certificate, "client": {"cert": certificate}}
    path.write_text(json.dumps({"scheduler-address": address, "distributed": {"comm": {"tls": tls}}}))


@contextlib.contextmanager
def _only_one(workspace: Workspace) -> Iterator[None]:
    try:
        lock = (private_folder(workspace.state_folder) / "up.lock").open("w")
    except OSError as problem:
        raise TallyflowError(f"cannot write to {workspace.state_folder}: {problem.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TallyflowError(f"`tallyflow up` is already running in {workspace.root}") from None
        yield


def _check_free(flag: str, port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except PermissionError:
        raise TallyflowError(f"port {port} is not open to this user; choose another with {flag}") from None
    except OSError:
        raise TallyflowError(f"port {port} is in use; stop what uses it, or choose another with {flag}") from None


def _fetch(port: int, path: str) -> Any:
    with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=5)) as connection:
        connection.request("GET", path)
        return json.load(connection.getresponse())


def _is_ready(port: int, dashboard_port: int, workers: int) -> bool:
    try:
        health, dask = _fetch(port, "/api/v2/monitor/health"), _fetch(dashboard_port, "/json/counts.json")
    except (OSError, ValueError, http.client.HTTPException):
        return False
    parts = ("metadatabase", "scheduler", "triggerer", "dag_processor")
    return dask["workers"] >= workers and all(health[part]["status"] == "healthy" for part in parts)


def _pause(stopping: threading.Event) -> None:
    time.sleep(_TICK_SECONDS)
    if stopping.is_set():
        raise _Stopped


def _wait(condition: Callable[[], bool], components: list[Component], stopping: threading.Event) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not condition():
        for component in components:
            if component.status() is not None and not condition():
                raise TallyflowError(f"{component.obituary()}. It ends:\n{component.last_words()}")
        if time.monotonic() > deadline:
            raise TallyflowError(f"not ready after {_START_SECONDS} s; see the logs in {components[0].log.parent}")
        _pause(stopping)


def _keep_running(components: list[Component], stopping: threading.Event) -> None:
    deaths: dict[str, list[float]] = defaultdict(list)
    while True:
        _pause(stopping)
        for component in components:
            if component.status() is not None:
                now = time.monotonic()
                deaths[component.name] = [*(t for t in deaths[component.name] if now - t < _DEATHS_SECONDS), now]
                if len(deaths[component.name]) >= _MOST_DEATHS:
                    raise TallyflowError(f"{component.obituary()}. It keeps dying:\n{component.last_words()}")
                _say(f"{component.obituary()}. Starting it again.")
                component.kill()
                component.start()


def _stop(components: list[Component]) -> None:
    _say("Stopping...")
    for component in components:
        component.terminate()
    deadline = time.monotonic() + _STOP_SECONDS
    while time.monotonic() < deadline and any(component.status() is None for component in components):
        time.sleep(_TICK_SECONDS)
    for component in components:
        component.kill()


def _say(message: str) -> None:
    with contextlib.suppress(OSError):  # a closed terminal must not get in the way of stopping
        print(message, file=sys.stderr, flush=True)
