import threading
from pathlib import Path

import pytest
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from tests.sinks.results import snapshot


@Request.application
def exports(request):
    if "number" not in request.args:
        return Response(status=403)
    body = f"{request.args['number']}\n"
    return Response(body).make_conditional(request, accept_ranges=True, complete_length=len(body))


@pytest.fixture
def url():
    server = make_server("127.0.0.1", 0, exports, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.port}/export.txt"
    server.shutdown()


def test_signed_urls_are_told_apart_and_never_shown(command, url):
    sources = [f"{url}?number={number}&signature=hunter2" for number in (1, 2)]
    status, out, err = command("run", "even_odd", *sources, "--output", "out")
    assert status == 0, err
    assert Path("out/part-r-00000").read_text() == "even\t2\nodd\t1\n"
    assert err.count(": 1 record;") == 2
    assert b"hunter2" not in b"".join([*snapshot("out").values(), (out + err).encode()])


def test_a_refused_url_is_named_without_its_signature(command, url):
    status, _, err = command("run", "even_odd", f"{url}?signature=hunter2")
    assert (status, url in err, "hunter2" in err) == (1, True, False)
