"""One child process of `tallyflow up`, with everything that it starts in turn."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import psutil

from pipelines.errors import printable

_SHOWN_LINES = 15


class Component:
    """It gets a session of its own. Airflow's tasks leave their process group, but stay in the session."""

    def __init__(self, name: str, module: list[str], environment: dict[str, str], logs: Path) -> None:
        self.name, self.log = name, logs / f"{name}.log"
        self._command, self._environment = [sys.executable, "-P", "-m", *module], environment
        self._process: subprocess.Popen[bytes] | None = None
        self.log.write_bytes(b"")

    def start(self) -> None:
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def status(self) -> int | None:
        """None while it runs."""
        return self._process.poll() if self._process else 0

    def obituary(self) -> str:
        status = self.status() or 0
        how = f"was killed by signal {-status}" if status < 0 else f"stopped with status {status}"
        return f"{self.name} {how}; its log is {self.log}"

    def last_words(self) -> str:
        return "\n".join(map(printable, self.log.read_text(errors="replace").splitlines()[-_SHOWN_LINES:]))

    def terminate(self) -> None:
        if self._process:
            self._process.terminate()

    def kill(self) -> None:
        if self._process is None:
            return
        while members := [pid for pid in psutil.pids() if _is_alive_in(self._process.pid, pid)]:
            for pid in members:
                with contextlib.suppress(psutil.Error):
                    psutil.Process(pid).kill()
        self._process.wait()
        self._process = None


def _is_alive_in(session: int, pid: int) -> bool:
    try:
        return os.getsid(pid) == session and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error):
        return False
