import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipelines
from pipelines.errors import UsageError
from pipelines.sinks import encoding
from pipelines.sinks.parts import hadoop_hash
from tests.sinks.results import publish, result_of, snapshot
from tests.sources.s3 import bucket, s3_server  # noqa: F401


def plain_hash(key):
    code = 1
    for byte in key.encode():
        code = 31 * code + byte - 256 * (byte > 127)
    return code & 0x7FFFFFFF


@given(st.lists(st.text(), min_size=1))
def test_the_hash_is_the_one_that_is_described(keys):
    assert hadoop_hash(pl.Series(keys)).tolist() == list(map(plain_hash, keys))


def test_each_key_is_in_its_part_and_each_part_is_sorted(folder, monkeypatch):
    monkeypatch.setattr(encoding, "_BATCH_CELLS", 700)
    names = sorted(f"né{n}" for n in range(1000))
    pipelines.run("average", folder({"a.txt": "".join(f"{name} 1\n" for name in names)}), output="out", parts=3)
    files = snapshot("out")
    for part in range(3):
        assert files[f"part-r-0000{part}"].decode() == "".join(f"{n}\t1\n" for n in names if plain_hash(n) % 3 == part)
    assert pipelines.compute("average", "out").table["name"].to_list() == names


@pytest.mark.parametrize("remote", [False, True])
def test_stale_parts_vanish(bucket, remote):  # noqa: F811
    for parts in (4, 2):
        publish(result_of({"count": [7]}, [], options={"parts": parts}), f"{bucket.url}/out" if remote else "out")
    files = bucket.files("out/") if remote else snapshot("out")
    assert {name: files[name] for name in files if "part" in name} == {"part-r-00000": b"7\n", "part-r-00001": b""}


@pytest.mark.parametrize(("output", "parts", "cause"), [("r.csv", 2, "needs a folder"), ("out", 1001, "at most")])
def test_parts_that_cannot_be_written(folder, output, parts, cause):
    with pytest.raises(UsageError, match=cause):
        pipelines.run("average", folder({"a.txt": "Lisi 1\n"}), output=output, parts=parts)
