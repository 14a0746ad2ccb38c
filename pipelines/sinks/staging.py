"""A hidden folder beside an output, in which the new one is written and the old one is thrown away.

Its run holds a lock on it, which the system releases however the run ends. So one without a lock is a
killed run's leftover, and the next run clears it.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import fcntl
import os
import re
import shutil
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path

_NAME = re.compile(r"\.tallyflow-[0-9a-f]{32}")
_SET_ASIDE = "set-aside"
_AT_FDCWD, _EXCHANGE = -100, 2


@contextlib.contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    parent.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        while True:  # until it is locked, another run may take it for a leftover
            staging = parent / f".tallyflow-{uuid.uuid4().hex}"
            staging.mkdir(mode=0o700)
            try:
                stack.enter_context(_locked(staging))
            except (FileNotFoundError, BlockingIOError):
                continue
            except OSError:  # without locks, nothing is ever taken for a leftover
                pass
            if staging.exists():
                break
        stack.callback(shutil.rmtree, staging, ignore_errors=True)
        stack.callback(_put_back, staging)
        for name in filter(_NAME.fullmatch, os.listdir(parent)):
            with contextlib.suppress(OSError), _locked(parent / name):
                if (parent / name).stat().st_uid == staging.stat().st_uid:  # another user's could hold anything
                    _put_back(parent / name)
                    discard(parent / name, staging)
        yield staging


def discard(folder: Path, staging: Path) -> None:
    """Delete a folder so that nobody sees it half deleted."""
    shutil.rmtree(folder.rename(staging / uuid.uuid4().hex), ignore_errors=True)


def swap(new: Path, target: Path) -> None:
    """Put a staged folder in the place of `target`, which ends up in the staging folder."""
    if not _exchange(new, target):
        aside = new.parent / _SET_ASIDE / target.name
        aside.parent.mkdir(exist_ok=True)
        shutil.rmtree(aside, ignore_errors=True)
        target.rename(aside)
        new.rename(target)
        discard(aside, new.parent)


def sync(*paths: Path) -> None:
    for path in paths:
        with _opened(path, os.O_RDONLY) as descriptor:
            try:
                os.fsync(descriptor)
            except OSError as problem:
                if problem.errno != errno.EINVAL:  # some file systems cannot sync a folder
                    raise


def _exchange(one: Path, other: Path) -> bool:
    """Swap two names in one step. False where the file system cannot, as on NFS."""
    libc = ctypes.CDLL(None)
    if sys.platform == "darwin":
        return libc.renamex_np(bytes(one), bytes(other), _EXCHANGE) == 0
    rename = getattr(libc, "renameat2", None)
    return rename is not None and rename(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _EXCHANGE) == 0


def _put_back(staging: Path) -> None:
    """Undo a swap that stopped between its two renames."""
    for aside in staging.glob(f"{_SET_ASIDE}/*"):
        if not (staging.parent / aside.name).exists():
            aside.rename(staging.parent / aside.name)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    with _opened(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


@contextlib.contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
