"""Tells when files have stopped changing, so that none is read while it is being written."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable

from pipelines.errors import TransientError
from pipelines.sources.manifest import Manifest

_STREAM_PERIODS = 3
_PATIENCE_PERIODS = 60


def files_digest(manifest: Manifest) -> str:
    return hashlib.sha256(repr(sorted(_states(manifest))).encode()).hexdigest()


def poll_seconds(settle: float) -> float:
    return settle / 5


def _states(manifest: Manifest) -> set[tuple[str, int, str]]:
    return {(file.path, file.size, file.stamp) for file in manifest.files}


class Settling:
    """A listing has settled once it has stayed the same for `seconds`, so files that arrive together share a run.

    Where new files never stop coming, an earlier listing has settled once its own files have stayed the same
    for a few such periods. Time is the watcher's own, because a store's clock and a file's mtime can say anything.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._latest: set[tuple[str, int, str]] | None = None
        self._earlier: Manifest | None = None
        self._latest_since = self._earlier_since = 0.0

    def settled(self, listing: Manifest, now: float) -> Manifest | None:
        states = _states(listing)
        if states != self._latest:
            self._latest, self._latest_since = states, now
        if self._earlier is None or not self._earlier.files or not _states(self._earlier) <= states:
            self._earlier, self._earlier_since = listing, now
        if now - self._latest_since >= self._seconds:
            found = listing
        elif now - self._earlier_since >= _STREAM_PERIODS * self._seconds:
            found = self._earlier
        else:
            return None
        self._earlier, self._earlier_since = listing, now
        return found


def wait_until_settled(list_files: Callable[[], Manifest], seconds: float) -> Manifest:
    settling, deadline = Settling(seconds), time.monotonic() + _PATIENCE_PERIODS * seconds
    while time.monotonic() < deadline:
        if manifest := settling.settled(list_files(), time.monotonic()):
            return manifest
        time.sleep(poll_seconds(seconds))
    raise TransientError(
        f"the input has not stopped changing for {_PATIENCE_PERIODS * seconds:g} s. "
        "Name a file .tmp or .part while it is written, and it is left out until it is renamed"
    )
