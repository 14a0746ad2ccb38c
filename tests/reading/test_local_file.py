import os
import random
import subprocess
import sys

from pipelines.reading import local_file
from pipelines.reading.local_file import LocalFile

READER = """
import time
from pipelines.reading.local_file import LocalFile

buffer, reads, deadline = bytearray(2**22), 0, time.monotonic() + 1.5
with LocalFile("data") as file:
    print(flush=True)
    while time.monotonic() < deadline:
        file.seek(0)
        reads += file.readinto(buffer) == len(buffer)
print(reads)
"""


def test_reads_of_any_size_and_place_give_the_files_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(local_file, "_WINDOW_BYTES", 2**20)
    chance = random.Random(1)
    (tmp_path / "data").write_bytes(content := chance.randbytes(3_500_000))
    with LocalFile("data") as file:
        for _ in range(200):
            at, buffer = file.seek(chance.randrange(3_600_000)), bytearray(chance.randrange(1, 2**20))
            count = file.readinto(buffer)
            assert (bool(count), file.seek(0, os.SEEK_CUR)) == (at < len(content), at + count)
            assert buffer[:count] == content[at : at + count]


def test_a_file_cut_short_again_and_again_never_kills_its_reader(tmp_path):
    (tmp_path / "data").touch()
    with subprocess.Popen([sys.executable, "-c", READER], stdout=subprocess.PIPE) as reader:
        reader.stdout.readline()
        while reader.poll() is None:
            (tmp_path / "data").write_bytes(bytes(2**22))
            subprocess.run(["sleep", "0.001"], check=True)
        assert reader.returncode == 0
        assert int(reader.stdout.read()) > 0
