"""What a graph holds in the place of functions and data.

Both stay pickled until a worker's thread needs them. So the scheduler imports no job file and compiles no kernel.
"""

from __future__ import annotations

import socket
import uuid
from typing import Any

import cloudpickle

from pipelines.errors import TallyflowError, printable
from pipelines.execution.waiting import other_version
from pipelines.installation import engine_version


class Packed:
    def __init__(self, content: object) -> None:
        self.pickled, self._token = cloudpickle.dumps(content), uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self._token


class Step:
    """Calls a packed function, its own or else its last argument, under the name that the dashboard shows."""

    def __init__(self, name: str, function: Packed | None = None) -> None:
        self.__name__, self._function = name, function
        self._version, self._token = engine_version(), uuid.uuid4().hex

    def __call__(self, *arguments: Any) -> Any:
        if engine_version() != self._version:  # this worker has joined since the run began
            raise other_version(f"on {socket.gethostname()}", engine_version(), self._version)
        parts: tuple[Any, ...] = (*arguments, self._function) if self._function else arguments
        try:
            items: list[Any] = [cloudpickle.loads(part.pickled) if type(part) is Packed else part for part in parts]
            return items[-1](*items[:-1])
        except MemoryError:
            raise TallyflowError(f"a worker ran out of memory in {self.__name__}") from None
        except Exception:
            raise
        except BaseException as problem:  # such as a panic in Rust, which Dask would take for the worker's end
            cause = printable(str(problem)[:300])
            raise TallyflowError(f"{self.__name__} failed with {type(problem).__name__}: {cause}") from None

    def __dask_tokenize__(self) -> str:
        return self._token
