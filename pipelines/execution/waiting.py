"""Waits on a cluster without ever hanging, and words the ways in which one fails."""

from __future__ import annotations

import contextlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import Any

import dask
from distributed import Client, Future, KilledWorker, Worker, wait
from polars.exceptions import PanicException

from pipelines.errors import TallyflowError, TransientError, UsageError, printable
from pipelines.installation import engine_version

_TICK_SECONDS = 0.5
# A worker that holds this share of its memory should have spilled, and is asked whether it can.
_OVERFULL = 0.62
_PROBE_BYTES = 2**26

# What the scheduler says of each worker, by address.
Workers = dict[str, dict[str, Any]]


def patience() -> float:
    """How many seconds to wait for a scheduler or a worker: Dask's own setting, 30 by default."""
    return dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))


@contextlib.contextmanager
def trouble(client: Client) -> Iterator[None]:
    """Word the ways in which a cluster goes away."""
    address = client.scheduler.address if client.scheduler else "its address"
    try:
        yield
    except KilledWorker:
        raise TransientError(
            "workers keep dying on the same task; they may be out of memory, or of disk space to spill to"
        ) from None
    except (OSError, CancelledError, TimeoutError) as problem:
        cause = "the connection broke" if isinstance(problem, CancelledError) else str(problem) or "it does not answer"
        raise TransientError(f"lost the Dask cluster at {address}: {cause}") from None
    except PanicException as problem:  # in a step that the client does itself
        raise TallyflowError(f"Polars failed with a panic: {printable(str(problem)[:300])}") from None
    except Exception:
        if client.status == "running":
            raise
        raise TransientError(f"lost the Dask scheduler at {address}") from None


def workers_of(client: Client) -> Workers:
    """Waits for a first worker."""
    deadline, bait = time.monotonic() + patience(), None
    while not (workers := client.sync(client.scheduler.identity, n_workers=-1, callback_timeout=patience())["workers"]):
        bait = bait or client.submit(int, pure=False)  # an adaptive cluster starts workers only for waiting tasks
        if time.monotonic() > deadline:
            bait.release()
            raise TransientError(
                f"the Dask cluster at {client.scheduler.address} has had no workers for {patience():g} s; "
                "start some with `dask worker`"
            )
        time.sleep(_TICK_SECONDS / 5)
    return workers


def _ask(client: Client, function: Callable[..., Any], **settings: Any) -> dict[str, Any]:
    """Each worker's answer. One that is busy or gone is no reason to stop: Dask sees to it."""
    try:
        return client.run(function, callback_timeout=patience(), **settings)
    except TimeoutError:
        return {}


def check_versions(client: Client) -> None:
    """Refuse workers whose Tallyflow is missing or different, before they fail in obscure ways."""
    if client.scheduler.address.startswith("inproc://"):
        return
    # The function travels by name. Its code would crash another version of Python.
    for worker, found in _ask(client, engine_version, on_error="return").items():
        if found != engine_version() and not isinstance(found, OSError):
            raise other_version(
                worker, found if isinstance(found, str) else f"none that loads ({found})", engine_version()
            )


def other_version(worker: str, found: str, wanted: str) -> UsageError:
    return UsageError(
        f"the worker {worker} has another Tallyflow version: {found}, where this is {wanted}. "
        "Install the same one everywhere, and restart the workers"
    )


class Watch:
    """Awaits futures, and meanwhile looks out for what would keep them from ever finishing."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._looked = self._moved = time.monotonic()

    def gather(self, futures: list[Future], tick: Callable[[], None] = lambda: None) -> list[Any]:
        """The futures' results. `tick` is called now and then while they are awaited."""
        self._moved = time.monotonic()
        while True:
            if time.monotonic() > self._looked + _TICK_SECONDS:
                self._look()
                tick()
            try:
                with self._client.as_current():
                    wait(futures, timeout=_TICK_SECONDS)
            except TimeoutError:
                continue
            return self._client.gather(futures)  # outside the try, since a task may raise a TimeoutError of its own

    def _look(self) -> None:
        workers = workers_of(self._client)
        self._looked = time.monotonic()
        paused = [address for address, worker in workers.items() if worker["status"] == "paused"]
        if strained := [address for address, worker in workers.items() if address in paused or _is_overfull(worker)]:
            for address, cause in _ask(self._client, _spill_trouble, workers=strained, on_error="ignore").items():
                if cause:
                    raise TransientError(
                        f"the worker {address} is short of memory and cannot spill to {cause}. "
                        "Make room there, or name another folder in DASK_TEMPORARY_DIRECTORY"
                    )
        if not paused or any(worker["metrics"]["task_counts"].get("executing") for worker in workers.values()):
            self._moved = self._looked
        elif self._looked > self._moved + patience():
            raise TransientError(
                f"the worker {paused[0]} has been out of memory for {patience():g} s, and spilling has not helped. "
                "Give it a higher --memory-limit, or fewer threads"
            )


def _is_overfull(worker: dict[str, Any]) -> bool:
    held = worker["metrics"]["managed_bytes"] - worker["metrics"]["spilled_bytes"]["memory"]
    return bool(worker["memory_limit"]) and held > _OVERFULL * worker["memory_limit"]


def _spill_trouble(dask_worker: Worker) -> str | None:
    """Dask only logs that it could not spill, and goes on until memory runs out."""
    try:
        with tempfile.TemporaryFile(dir=dask_worker.local_directory) as probe:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(probe.fileno(), 0, _PROBE_BYTES)
            else:
                probe.write(bytes(_PROBE_BYTES))
    except OSError as problem:
        return f"{os.path.dirname(dask_worker.local_directory)}: {problem.strerror}"
    return None
