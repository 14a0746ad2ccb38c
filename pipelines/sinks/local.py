"""Publishing on a disk: the folder is written under another name, and then renamed."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from pipelines.model.result import Result
from pipelines.sinks import contents
from pipelines.sinks.files import write_files
from pipelines.sinks.staging import discard, staging_folder, swap, sync
from pipelines.sources.storage import LATEST, SUCCESS, local_path

_TAKEN = (errno.ENOTEMPTY, errno.EEXIST)


class LocalFolder:
    """An output (`check`, `replace`), or an output root (`check_root`, `add_run`)."""

    def __init__(self, location: str) -> None:
        self._shown = local_path(location)
        self._path = Path(os.path.realpath(self._shown))  # a link stays, and leads to the new output

    def check(self) -> None:
        inside = "which cannot be replaced. Pass a folder inside it as --output"
        if self._path.is_dir():
            contents.refuse_foreign(self._shown, _foreign_name(self._path))
            if Path.cwd().is_relative_to(self._path):
                raise contents.refusal(self._shown, f"it is the current directory, {inside}")
            if self._path.is_mount():
                raise contents.refusal(self._shown, f"it is a mount point, {inside}")
        check_writable(self._path, self._path, self._shown)
        check_writable(self._path.parent, self._path, self._shown)

    def check_root(self) -> None:
        check_writable(self._path, self._path, self._shown)

    def replace(self, result: Result) -> str:
        with _staged(self._path.parent, result) as new:
            self.check()  # again, since the run may have taken hours
            keep_access(self._path, new)
            while not _moved(new, self._path):
                try:
                    swap(new, self._path)
                    break
                except OSError as problem:  # another run may be swapping too
                    if problem.errno not in (*_TAKEN, errno.ENOENT):
                        raise
            sync(self._path.parent)
        return self._shown

    def add_run(self, result: Result, keep: int | None) -> str:
        with _staged(self._path, result) as new:
            while not _moved(new, self._path / (name := contents.next_run_name(self._runs()))):
                pass
            sync(self._path)
            with contextlib.suppress(OSError):  # some file systems have no links
                self._link_latest(new.parent)
            for old in self._good_runs()[:-keep] if keep else ():
                with contextlib.suppress(OSError):  # another run may be quicker
                    if not (self._path / old).is_symlink() and _foreign_name(self._path / old) is None:
                        discard(self._path / old, new.parent)
        return os.path.join(self._shown, name)

    def _runs(self) -> list[str]:
        return contents.run_names(os.listdir(self._path))

    def _good_runs(self) -> list[str]:
        return [name for name in self._runs() if os.path.exists(self._path / name / SUCCESS)]

    def _link_latest(self, staging: Path) -> None:
        link, linked = self._path / LATEST, None
        if link.exists() and not link.is_symlink():
            return
        while linked != (linked := self._good_runs()[-1]):  # a later run may finish meanwhile
            (staging / LATEST).symlink_to(linked)
            (staging / LATEST).replace(link)


def check_writable(folder: Path, output: Path, shown: str) -> None:
    """Refuse an output for which `folder` could not be made, or written to."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    subject = "it" if nearest == output else nearest
    if not nearest.is_dir():
        raise contents.refusal(shown, f"{subject} is a file, not a folder. Pass another --output")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise contents.refusal(shown, f"{subject} is read-only. Pass another --output")


def keep_access(old: Path, new: Path) -> None:
    """What was private stays private."""
    with contextlib.suppress(FileNotFoundError, PermissionError):
        shutil.copymode(old, new)
        os.chown(new, -1, old.stat().st_gid)


@contextlib.contextmanager
def _staged(parent: Path, result: Result) -> Iterator[Path]:
    with staging_folder(parent) as staging:
        new = staging / "new"
        write_files(new, result)
        sync(*new.rglob("*"), new)
        yield new


def _moved(new: Path, target: Path) -> bool:
    """False if `target` is there and holds something."""
    try:
        new.rename(target)
    except OSError as problem:
        if problem.errno not in _TAKEN:
            raise
        return False
    return True


def _foreign_name(folder: Path) -> str | None:
    def summary_start() -> bytes:
        with (folder / contents.SUMMARY).open("rb") as summary:
            return summary.read(contents.SIGNATURE_BYTES)

    # Another run may swap the folder, and empty the old one, while it is being listed.
    while True:
        try:
            before = folder.stat().st_ino
        except FileNotFoundError:
            return None
        with contextlib.suppress(FileNotFoundError):
            name = contents.foreign_name(_names(folder), summary_start)
            if name is None or folder.stat().st_ino == before:
                return name


def _names(folder: Path, prefix: str = "") -> Iterator[str]:
    """Names as `contents` has them. Anything but a plain file ends in a slash, so it is none of those."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if prefix + entry.name == contents.EXTRAS and entry.is_dir(follow_symlinks=False):
            yield from _names(folder / entry.name, f"{entry.name}/")
        else:
            yield prefix + entry.name + "/" * (not entry.is_file(follow_symlinks=False))
