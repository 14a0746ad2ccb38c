import contextlib
import gzip
import io
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

import pipelines
from pipelines import stages
from pipelines.errors import InputError, TransientError, UsageError
from pipelines.sinks.stored import good_runs, open_result, read_account
from pipelines.sources import download
from pipelines.sources.listing import list_inputs
from pipelines.sources.storage import REQUESTS_AT_ONCE, Storage
from pipelines.workspace.request import make_request
from pipelines.workspace.settings import Workspace
from tests.sinks.results import STORED, publish, result_of, snapshot
from tests.sources.s3 import KEY, SECRET

FILES = set(snapshot(STORED)) - {"_report/rejects.csv"}


def sums(*inputs, **options):
    return dict(pipelines.compute("even_odd", inputs, **options).table[:, :2].rows())


def downloads(bucket, prefix):
    return [(path, span) for method, path, span in bucket.requests if method == "GET" and f"/{prefix}" in path]


def test_a_large_object_is_read_in_ranges(bucket):
    bucket.put({"in/numbers.txt": "1000000000\n1000000001\n" * 10**6})
    assert sums(f"{bucket.url}/in", block_size="8MB") == {"even": 10**15, "odd": 10**15 + 10**6}
    starts = {int(span.removeprefix("bytes=").partition("-")[0]) for _, span in downloads(bucket, "in/")}
    assert len(starts) >= 3


def test_compressed_and_parquet_objects_beside_a_local_file(bucket, folder):
    pl.DataFrame({"number": [10]}).write_parquet(parquet := io.BytesIO())
    bucket.put({"in/a b+é.txt.gz": gzip.compress(b"1\n2\n"), "in/b.parquet": parquet.getvalue(), "in/c.txt": ""})
    assert sums(f"{bucket.url}/in", folder({"d.txt": "100\n"})) == {"even": 112, "odd": 1}


def test_listings_go_past_1000_objects(bucket):
    bucket.put({f"in/{n:04}.txt": "1\n" for n in range(1100)})
    for given in ("", "/in", "/in/*.txt"):
        assert len(list_inputs([bucket.url + given], Storage()).files) == 1100
    assert sums(f"{bucket.url}/in/*99.txt") == {"odd": 11}


def test_an_object_does_not_hide_the_folder_of_its_name(bucket):
    bucket.put({"in/day": "1\n", "in/day/more.txt": "2\n"})
    assert sums(f"{bucket.url}/in") == {"even": 2, "odd": 1}


def test_an_output_is_replaced_with_success_last(bucket):
    bucket.put({f"out/{name}": content for name, content in snapshot(STORED).items()} | {"in/a.txt": "1\n2\n"})
    result = pipelines.run("even_odd", [f"{bucket.url}/in"], output=f"{bucket.url}/out/")
    assert set(bucket.files("out/")) == FILES
    assert bucket.files("out/")["part-r-00000"] == b"even\t2\nodd\t1\n"
    assert open_result(result.output, Storage()).table.equals(result.table)
    changes = [
        (method, path.partition("/out/")[2])
        for method, path, _ in bucket.requests
        if method in ("PUT", "DELETE") and "/out/" in path and "_publishing" not in path
    ]
    assert (changes[0], changes[-1]) == (("DELETE", "_SUCCESS"), ("PUT", "_SUCCESS"))


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("mine", "notes.txt"),
        ("mine/notes.txt", "it is a file"),
        ("hadoop", "did not write"),
        ("in", "holds the input"),
        ("in/out", "the next run would read"),
    ],
)
def test_refused_outputs(bucket, output, cause):
    bucket.put({"in/a.txt": "1\n", "mine/notes.txt": "x", "hadoop/part-r-00000": "a\t1\n", "hadoop/_SUCCESS": ""})
    before = bucket.files()
    with pytest.raises(UsageError, match=cause):
        pipelines.run("even_odd", [f"{bucket.url}/in"], output=f"{bucket.url}/{output}")
    assert bucket.files() == before


def test_a_missing_bucket_is_named_and_not_made(bucket, folder):
    with pytest.raises(InputError, match="bucket does not exist"):
        pipelines.run("even_odd", [folder({"a.txt": "1\n"})], output=f"{bucket.url}-typo/out")
    assert ("PUT", f"/{bucket.name}-typo", None) not in bucket.requests


def test_runs_into_one_output_take_turns(bucket):
    def run(name):
        return publish(result_of({"key": [name], "n": [1]}, job=name), f"{bucket.url}/out")

    with ThreadPoolExecutor() as threads:
        (output,) = set(threads.map(run, ["first", "second", "third"]))
    winner = read_account(output, Storage()).job
    assert set(bucket.files("out/")) == FILES
    assert all(winner.encode() in content for content in bucket.files("out/").values() if content)
    marks = [method for method, path, _ in bucket.requests if path.endswith("/out/_SUCCESS") and method != "HEAD"]
    assert marks == ["PUT", "DELETE", "PUT", "DELETE", "PUT"]


def test_an_output_root_keeps_its_runs_and_is_an_input(bucket):
    root = f"{bucket.url}/runs"
    Path("tallyflow.toml").write_text(f'[jobs.average]\noutput_root = "{root}"\nkeep = 2\n')
    bucket.put({"runs/2020-01-01T000000.000000Z/_report/summary.json": snapshot(STORED)["_report/summary.json"]})
    outputs = [publish(result_of({"name": ["Lisi"], "score": [score]}), None) for score in range(3)]
    assert good_runs(root, Storage()) == outputs[1:]
    assert len(bucket.files()) == 2 * len(FILES)
    bucket.put({"runs/2999-01-01T000000.000000Z/part-r-00000": "Unfinished\t1\n"})
    assert pipelines.compute("average", [root]).table.select("name", "mean").rows() == [("Lisi", 2)]


def test_the_cache_lives_in_the_bucket(bucket):
    Path("tallyflow.toml").write_text(f'cache = "{bucket.url}/cache"\n')
    bucket.put({"in/a.txt": "1\n"})
    assert sums(f"{bucket.url}/in") == {"odd": 1}
    assert bucket.files("cache/")
    bucket.put({"in/b.txt": "2\n"})
    bucket.requests.clear()
    assert sums(f"{bucket.url}/in") == {"even": 2, "odd": 1}
    assert not downloads(bucket, "in/a.txt")
    bucket.put({"in/a.txt": "3\n"})
    assert sums(f"{bucket.url}/in") == {"even": 2, "odd": 3}


def test_credentials_reach_no_output_cache_or_log(bucket, caplog):
    Path("tallyflow.toml").write_text(f'cache = "{bucket.url}/cache"\n')
    bucket.put({"in/a.txt": "1\nx\n"})
    given = {"key": "GIVENKEY", "secret": "GIVENSECRET", "token": "GIVENTOKEN"}
    caplog.set_level("INFO")
    result = pipelines.run(
        "even_odd", [f"{bucket.url}/in"], output=f"{bucket.url}/out", max_rejects=1, storage_options=given
    )
    everything = b"".join(bucket.files().values()).decode(errors="ignore") + caplog.text + repr(result)
    assert "rejects.csv" in everything
    assert not [secret for secret in (KEY, SECRET, *given.values()) if secret in everything]


@pytest.mark.parametrize("place", [["{}/in"], ["a.txt", "--output", "{}/out"]])
def test_keys_in_a_url_are_refused_unseen(bucket, command, place):
    Path("a.txt").write_text("1\n")
    status, _, err = command("run", "even_odd", *(word.format(f"s3://ID:hun/ter2@{bucket.name}") for word in place))
    assert (status, "keys do not go in the URL" in err, "ter2" in err) == (2, True, False)


def test_a_store_that_is_down_is_worth_a_retry(bucket, monkeypatch):
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        options = {"endpoint_url": endpoint, "config_kwargs": {"retries": {"total_max_attempts": 1}}}
        with pytest.raises(TransientError, match=f"cannot list {bucket.url}/in: .*connect"):
            sums(f"{bucket.url}/in", storage_options=options)


@pytest.mark.parametrize("given", ["in", "in/**", "in/*/*.txt"])
def test_keys_with_doubled_slashes_are_read(bucket, given):
    bucket.put({"in//a.txt": "1\n", "in/b/c.txt": "10\n", "in/b//d.txt": "100\n", "in/e///f.txt": "1000\n"})
    assert sums(f"{bucket.url}/{given}") == {"odd": 1, "even": 10 if given.endswith("txt") else 1110}


def test_a_small_object_costs_one_request_and_its_folder_none(bucket):
    bucket.put({f"in/day={n}/a.txt": "1\n" for n in range(100)})
    bucket.requests.clear()
    assert sums(f"{bucket.url}/in") == {"odd": 100}
    assert len(downloads(bucket, "in/")) == 100
    assert len(bucket.requests) <= 103


def test_a_block_asks_for_many_objects_before_it_reads_the_first(bucket):
    bucket.put({f"in/{n:03}.txt": "1\n" for n in range(100)})
    files = list_inputs([f"{bucket.url}/in"], Storage()).files
    with contextlib.closing(download.downloads(files, Storage(), None, lambda file: True)) as opened:
        assert next(opened)[1].read() == b"1\n"
        deadline = time.monotonic() + 60
        while len(downloads(bucket, "in/")) < REQUESTS_AT_ONCE and time.monotonic() < deadline:
            time.sleep(0.01)
        assert REQUESTS_AT_ONCE <= len(downloads(bucket, "in/")) < 50


@pytest.mark.parametrize(
    ("content", "words"), [("3\n", "it changed while"), ("", "it changed while"), (None, "removed")]
)
def test_an_object_that_changes_after_the_listing(bucket, content, words):
    bucket.put({"in/a.txt": "1\n"})
    request = make_request(Workspace.find(), "even_odd", f"{bucket.url}/in")
    manifest = stages.ingest(request)
    if content is None:
        bucket.client.delete_object(Bucket=bucket.name, Key="in/a.txt")
    else:
        bucket.put({"in/a.txt": content})
    with pytest.raises(InputError, match=f"a.txt: .*{words}"):
        stages.reduce(request, manifest)
