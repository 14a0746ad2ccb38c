import mmap
import time

import psutil
import pytest

import pipelines


def test_an_edit_through_a_map_is_seen_by_a_user_who_is_not_told_of_writers(folder, monkeypatch):
    monkeypatch.setattr("pipelines.execution.block_task.has_writer", lambda file: False)
    path = folder({"a.txt": "1\n"}) / "a.txt"
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    if max(mounts, key=lambda mount: len(mount.mountpoint)).fstype not in ("ext4", "xfs", "btrfs"):
        pytest.xfail("this file system keeps no account of clean pages")
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        for number in (3, 5, 7):
            mapped[:1] = b"%d" % number
            time.sleep(0.05)  # a file is cached only after the clock's next tick
            assert pipelines.compute("even_odd", path).table[0, 1] == number
        assert pipelines.compute("even_odd", path).account.reused.files == 1
