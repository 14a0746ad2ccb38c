"""Publishing in an object store, which cannot rename a folder.

`_SUCCESS` is removed before any other file changes, and written after the last. To replace an output, a run
uploads to `_publishing/new` and copies the earlier files to `_publishing/old`, before it touches them.
"""

from __future__ import annotations

import contextlib
import posixpath
import tempfile
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pipelines.model.result import Result
from pipelines.sinks import contents
from pipelines.sinks.files import write_files
from pipelines.sinks.remote_lock import turn
from pipelines.sinks.staging import staging_folder
from pipelines.sources.storage import PUBLISHING, SUCCESS, Storage, redacted

_ABANDONED_AFTER = timedelta(days=1)


class RemoteFolder:
    """An output (`check`, `replace`), or an output root (`check_root`, `add_run`)."""

    def __init__(self, location: str, storage: Storage) -> None:
        self._system, path = storage.locate(location)
        self._shown, self._path = redacted(location).rstrip("/"), path.rstrip("/")
        self._confirm_turn: Callable[[], None] = lambda: None

    def check(self) -> None:
        contents.refuse_foreign(self._shown, self._foreign_name(self._path))
        self.check_root()

    def check_root(self) -> None:
        """Only writing shows whether the bucket is there and may be written to."""
        if "/" in self._path and self._system.isfile(self._path):
            raise contents.refusal(self._shown, "it is a file, not a folder. Pass another --output")
        self._system.pipe_file(f"{self._path}/{PUBLISHING}/probe", b"")
        with contextlib.suppress(FileNotFoundError):
            self._system.rm_file(f"{self._path}/{PUBLISHING}/probe")

    def replace(self, result: Result) -> str:
        output, new, old = self._path, f"{self._path}/{PUBLISHING}/new", f"{self._path}/{PUBLISHING}/old"
        with _written(result) as written, turn(self._system, f"{output}/{PUBLISHING}/claims") as self._confirm_turn:
            contents.refuse_foreign(self._shown, self._foreign_name(output))
            self._tidy(new, old)
            try:
                self._upload(written, new)
                if self._is_complete(output):
                    self._mirror(output, old)
                self._mirror(new, output)
            finally:
                with contextlib.suppress(Exception):  # the next run starts with the same step
                    self._tidy(new, old)
        return self._shown

    def add_run(self, result: Result, keep: int | None) -> str:
        with _written(result) as written:
            name = contents.next_run_name(self._runs())
            try:
                self._upload(written, f"{self._path}/{name}")
            except BaseException:
                with contextlib.suppress(Exception):
                    self._remove(f"{self._path}/{name}")
                raise
        if keep:
            with contextlib.suppress(OSError):  # the run is published, and the next one tries again
                self._retire(keep)
        return f"{self._shown}/{name}"

    def _retire(self, keep: int) -> None:
        runs = self._runs()
        good = [run for run in runs if self._is_complete(f"{self._path}/{run}")]
        long_ago = contents.run_name(datetime.now(UTC) - _ABANDONED_AFTER)
        for run in [*good[:-keep], *(run for run in runs if run < long_ago and run not in good)]:
            if self._foreign_name(f"{self._path}/{run}") is None:
                self._remove(f"{self._path}/{run}")

    def _tidy(self, new: str, old: str) -> None:
        """Bring the earlier output back if its replacement stopped half way, and drop the working copies."""
        if not self._is_complete(self._path) and self._is_complete(old):
            self._mirror(old, self._path)
        self._remove(old)
        self._remove(new)

    def _upload(self, written: Path, folder: str) -> None:
        for name in contents.in_upload_order(str(path.relative_to(written)) for path in written.rglob("*")):
            self._confirm_turn()
            self._system.put_file(str(written / name), f"{folder}/{name}")

    def _mirror(self, source: str, target: str) -> None:
        """Make `target` a copy of `source`, within the store."""
        wanted, present = set(self._names(source)), set(self._names(target))
        if SUCCESS in present:
            self._confirm_turn()
            self._system.rm_file(f"{target}/{SUCCESS}")
        for name in contents.in_upload_order(wanted | present - {SUCCESS}):
            self._confirm_turn()
            if name in wanted:
                self._system.cp_file(f"{source}/{name}", f"{target}/{name}")
            else:
                self._system.rm_file(f"{target}/{name}")

    def _remove(self, folder: str) -> None:
        for name in reversed(contents.in_upload_order(self._names(folder))):
            self._confirm_turn()
            self._system.rm_file(f"{folder}/{name}")

    def _is_complete(self, folder: str) -> bool:
        return SUCCESS in self._listed(folder)

    def _runs(self) -> list[str]:
        return contents.run_names(name.rstrip("/") for name in self._listed(self._path))

    def _foreign_name(self, folder: str) -> str | None:
        def summary_start() -> bytes:
            return self._system.cat_file(f"{folder}/{contents.SUMMARY}", start=0, end=contents.SIGNATURE_BYTES)

        return contents.foreign_name(self._names(folder), summary_start)

    def _names(self, folder: str) -> Iterator[str]:
        """Names as `contents` has them."""
        for name in self._listed(folder):
            if name == f"{contents.EXTRAS}/":
                yield from (name + extra for extra in self._listed(f"{folder}/{contents.EXTRAS}"))
            elif name != f"{PUBLISHING}/":
                yield name

    def _listed(self, folder: str) -> list[str]:
        """A subfolder's name ends in a slash. The empty object that may stand for `folder` itself is left out."""
        try:
            entries = self._system.ls(folder, detail=True)
        except FileNotFoundError:
            return []
        paths = ((entry["name"].rstrip("/"), entry["type"] == "directory") for entry in entries)
        return [posixpath.basename(path) + "/" * is_folder for path, is_folder in paths if path != folder]


@contextlib.contextmanager
def _written(result: Result) -> Iterator[Path]:
    # Staging folders clear each other's leftovers, which plain temporary folders would not.
    with staging_folder(Path(tempfile.gettempdir())) as staging:
        write_files(staging, result)
        yield staging
