"""Local paths and fsspec URLs: how they are reached, shown without secrets, and how they fail."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pipelines.errors import InputError, TallyflowError, TransientError, UsageError

# The name of a run's own folder under a job's output root. Names sort by time.
RUN_FOLDER = re.compile(r"\d{4}-\d\d-\d\dT\d{6}\.\d{6}Z")
SUCCESS = "_SUCCESS"
PART = "part-r-00000"
LATEST = "latest"

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*(::[a-zA-Z0-9+.-]+)*://")


def is_url(location: str) -> bool:
    return bool(_URL.match(location)) and not location.startswith(("file://", "local://"))


def local_path(location: str) -> str:
    path = re.sub("^(file|local)://", "", location)
    return os.path.abspath(path if os.path.lexists(path) else os.path.expanduser(path))


def redacted(text: str) -> str:
    """`text` with the passwords and signed queries of its URLs removed."""
    return re.sub(r"(https?://[^\s?]*)\?[^\s'\"]*", r"\1", re.sub(r"(://)[^/\s:]*:[^\s@]*@", r"\1", text))


@dataclass(frozen=True)
class Storage:
    """fsspec's options for remote stores. They may hold credentials, so they are never shown or saved."""

    options: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def locate(self, location: str) -> tuple[Any, str]:
        """The file system that holds `location`, and the path in it."""
        import fsspec

        if not is_url(location):
            return fsspec.filesystem("file"), local_path(location)
        try:
            return fsspec.url_to_fs(location, **{**self.options, "use_listings_cache": False})
        except (ImportError, ValueError) as problem:
            raise UsageError(f"cannot use {redacted(location)}: {self._scrubbed(problem)}") from None

    @contextlib.contextmanager
    def failures(self, action: str, location: str) -> Iterator[None]:
        """Turn whatever a store raises into a message. Each remote store has its own exception types."""
        try:
            yield
        except TallyflowError:
            raise
        except Exception as problem:
            if not isinstance(problem, OSError) and not is_url(location):
                raise
            lasting = isinstance(problem, PermissionError | FileNotFoundError | NotADirectoryError)
            message = f"cannot {action} {redacted(location)}: {self._scrubbed(problem)}"
            raise (InputError if lasting else TransientError)(message) from None

    def _scrubbed(self, problem: Exception) -> str:
        text = getattr(problem, "strerror", None) or str(problem) or type(problem).__name__
        for name in ("key", "secret", "token", "password"):
            if secret := self.options.get(name):
                text = text.replace(str(secret), "***")
        return redacted(text)
