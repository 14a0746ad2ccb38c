import contextlib
import http.server
import io
import socket
import threading
from datetime import UTC, datetime
from pathlib import Path
from zlib import crc32

import polars as pl
import pytest
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

import pipelines
from pipelines import stages
from pipelines.errors import InputError, TransientError
from pipelines.workspace.request import make_request
from pipelines.workspace.settings import Workspace
from tests.sinks.results import snapshot

LARGE = b"1000000\n1000001\n" * 200_000


class Site:
    """Serves `files` by their path and query. A number is a status to answer with."""

    def __init__(self):
        self.files, self.requests = {}, []
        self.ranges, self.tags, self.modified = True, True, None

    def answer(self, request):
        self.requests.append(request)
        body = self.files.get(request.full_path.strip("/?"), 404)
        if isinstance(body, int):
            return Response(status=body)
        response = Response(body)
        response.last_modified = self.modified
        if self.tags:
            response.set_etag(str(crc32(body)))
        return response.make_conditional(request, self.ranges, len(body))


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    site = Site()
    server = make_server("127.0.0.1", 0, Request.application(site.answer), threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    site.url = f"http://127.0.0.1:{server.port}"
    yield site
    server.shutdown()


def sums(*inputs, **options):
    return dict(pipelines.compute("even_odd", inputs, **options).table[:, :2].rows())


def test_signed_urls_are_told_apart_and_never_shown(command, site):
    site.files = {f"a.txt?n={number}&signature=hunter2": b"%d\n" % number for number in (1, 2)}
    status, out, err = command("run", "even_odd", *(f"{site.url}/{name}" for name in site.files), "--output", "out")
    assert status == 0, err
    assert Path("out/part-r-00000").read_text() == "even\t2\nodd\t1\n"
    assert b"hunter2" not in b"".join([*snapshot("out").values(), (out + err).encode()])


@pytest.mark.parametrize(
    ("status", "kind"),
    [(401, InputError), (403, InputError), (404, InputError), (429, TransientError), (503, TransientError)],
)
def test_a_refusal_is_named_without_the_signature(site, status, kind):
    site.files = {"a.txt?signature=hunter2": status}
    with pytest.raises(kind, match=f"{site.url}/a.txt: the server answered {status}"):
        sums(f"{site.url}/a.txt?signature=hunter2")


def test_a_server_that_is_down_is_worth_a_retry(site):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(TransientError, match="refused") as raised:
            sums(f"http://127.0.0.1:{closed.getsockname()[1]}/a.txt?signature=hunter2")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("ranges", [True, False])
def test_large_files_with_and_without_ranges(site, ranges):
    pl.DataFrame({"number": [2, 4]}).write_parquet(parquet := io.BytesIO())
    site.files, site.ranges = {"a.txt": LARGE, "b.parquet": parquet.getvalue(), "empty.txt": b""}, ranges
    found = sums(*(f"{site.url}/{name}" for name in site.files), block_size="1MB")
    assert found == {"even": 200_000 * 10**6 + 6, "odd": 200_000 * (10**6 + 1)}


@pytest.mark.parametrize("modified", [None, datetime(2020, 1, 1, tzinfo=UTC), datetime.now(UTC)])
def test_a_file_without_an_etag_is_never_served_from_the_cache(site, modified):
    site.tags, site.modified = False, modified
    for number in (1, 3):
        site.files = {"a.txt": b"%d\n" % number}
        assert sums(f"{site.url}/a.txt") == {"odd": number}


def test_a_file_with_an_etag_is_fetched_once(site):
    site.files = {"a.txt": b"1\n"}
    assert sums(f"{site.url}/a.txt") == sums(f"{site.url}/a.txt") == {"odd": 1}
    assert [request.headers["Range"] for request in site.requests] == ["bytes=0-0", "bytes=0-1", "bytes=0-0"]


@pytest.mark.parametrize("ranges", [True, False])
def test_a_change_after_the_listing(site, ranges):
    site.files, site.ranges = {"a.txt": b"1\n"}, ranges
    request = make_request(Workspace.find(), "even_odd", f"{site.url}/a.txt")
    manifest = stages.ingest(request)
    site.files = {"a.txt": b"3\n"}
    with pytest.raises(InputError, match="it changed while"):
        stages.reduce(request, manifest)


def test_each_store_gets_only_its_own_options(site, bucket):
    site.files = {"a.txt": b"1\n"}
    bucket.put({"b.txt": "2\n"})
    options = {"key": "GIVENKEY", "secret": "GIVENSECRET", "headers": {"Authorization": "Bearer open"}}
    assert sums(f"{site.url}/a.txt", f"{bucket.url}/b.txt", storage_options=options) == {"even": 2, "odd": 1}
    assert {request.headers["Authorization"] for request in site.requests} == {"Bearer open"}
    assert not [request for request in site.requests if "GIVEN" in str(request.headers)]


def test_no_header_follows_a_redirect_to_another_server():
    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.server is first, self.headers["X-Api-Key"]))
            self.send_response(302 if self.server is first else 200)
            self.send_header("Location", f"http://127.0.0.1:{second.server_port}/n.txt")
            self.send_header("Content-Length", "2")
            self.end_headers()
            self.wfile.write(b"4\n")

    with contextlib.ExitStack() as stack:
        first, second = (stack.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Handler)) for _ in range(2))
        for one in (first, second):
            threading.Thread(target=one.serve_forever, daemon=True).start()
            stack.callback(one.shutdown)
        url, options = f"http://127.0.0.1:{first.server_port}/n.txt", {"headers": {"X-Api-Key": "k"}}
        assert pipelines.compute("even_odd", url, storage_options=options).table["sum"].to_list() == [4]
    assert set(seen) == {(True, "k"), (False, None)}
