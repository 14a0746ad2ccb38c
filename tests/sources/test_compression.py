import bz2
import gzip
import lzma
import zlib
from random import Random

import pytest

import pipelines
from pipelines.errors import InputError
from pipelines.sources.compression import zstd

PACKERS = {".gz": gzip, ".bz2": bz2, ".xz": lzma, ".zst": zstd, ".deflate": zlib}
EVENS = [2 * number for number in Random(0).choices(range(10**9), k=40_000)]
FIRST, SECOND = "".join(f"{number}\n" for number in EVENS).encode(), b"1\n" * 300_000


def sums(source):
    return dict(pipelines.compute("even_odd", source).table[:, :2].rows())


@pytest.mark.parametrize(("ending", "padding"), [*((ending, 0) for ending in PACKERS), (".xz", 2**18), (".gz", 512)])
def test_every_stream_of_a_file_is_read(folder, ending, padding):
    pack = PACKERS[ending].compress
    content = pack(FIRST) + bytes(padding) + pack(b"") + pack(SECOND) + bytes(padding)
    assert sums(folder({f"a.txt{ending}": content})) == {"even": sum(EVENS), "odd": 300_000}


@pytest.mark.parametrize("ending", PACKERS)
@pytest.mark.parametrize("harm", [lambda later: b"?" + later[1:], lambda later: later[:-9]], ids=["start", "end"])
def test_a_damaged_later_stream_stops_the_run(folder, ending, harm):
    pack = PACKERS[ending].compress
    with pytest.raises(InputError, match=f"a{ending}: it is cut short, damaged"):
        sums(folder({f"a{ending}": pack(b"2\n") + harm(pack(SECOND))}))


def test_hadoops_snappy_is_refused_by_name(folder):
    with pytest.raises(InputError, match=r"cannot unpack \.snappy files"):
        sums(folder({"part-00000.snappy": b"\0\0\0\2\0\0\0\4\2\4" + b"1\n"}))


@pytest.mark.parametrize("ending", PACKERS)
def test_another_encoding_inside(folder, ending):
    source = folder({f"a.txt{ending}": PACKERS[ending].compress(FIRST.decode().encode("utf-16"))})
    assert pipelines.compute("even_odd", source, encoding="utf-16").table[0, 1] == sum(EVENS)
