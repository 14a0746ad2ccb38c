"""A file on a web server. fsspec's client reports every refusal as a missing file, and needs ranges."""

from __future__ import annotations

import contextlib
import errno
import functools
import shutil
from collections.abc import Iterator
from datetime import timedelta
from email.utils import parsedate_to_datetime
from typing import IO, Any, NamedTuple

from pipelines.errors import InputError
from pipelines.sources.storage import REQUESTS_AT_ONCE, Storage, redacted

_TIMEOUT_SECONDS = 60
_PASSING_STATUSES = (408, 425, 429)
_PARTIAL, _NO_SUCH_RANGE = 206, 416
# Many servers make their ETags from the size and a time in whole seconds.
_TICK = timedelta(seconds=2)


class State(NamedTuple):
    size: int
    stamp: str
    sealed: bool
    has_ranges: bool


def state(url: str, storage: Storage) -> State:
    """It asks for one byte, since a signed URL refuses HEAD."""
    with _get(url, storage, "bytes=0-0") as response:
        return _state(response, url)


def fetch(url: str, storage: Storage, start: int, stop: int) -> tuple[bytes, int, str]:
    """A range of the file, with the size and stamp that the file has now."""
    with _get(url, storage, f"bytes={start}-{stop - 1}") as response:
        now = _state(response, url)
        is_range = response.status_code == _PARTIAL or stop - start == now.size
        return response.raw.read() if is_range else b"", now.size, now.stamp


def save(url: str, storage: Storage, target: IO[bytes]) -> tuple[int, str]:
    """Copy all of the file, and give its size and stamp."""
    with _get(url, storage, None) as response:
        shutil.copyfileobj(response.raw, target)
        return target.tell(), _stamp(response.headers)[0]


@functools.cache
def _session() -> Any:
    from http.cookiejar import DefaultCookiePolicy

    import requests

    class Session(requests.Session):
        def rebuild_auth(self, request: Any, response: Any) -> None:
            """Any of the user's headers may be a key, so none follows a redirect to another server."""
            if self.should_strip_auth(response.request.url, request.url):
                for name in [name for name in request.headers if name not in (*self.headers, "Range")]:
                    del request.headers[name]
            super().rebuild_auth(request, response)

    session = Session()
    session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=()))  # workers serve more than one user
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=REQUESTS_AT_ONCE))
    return session


@contextlib.contextmanager
def _get(url: str, storage: Storage, span: str | None) -> Iterator[Any]:
    import requests

    headers = {**storage.options_for(url).get("headers", {}), "Accept-Encoding": "identity", "Range": span}
    try:
        response = _session().get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS)
    except requests.ConnectionError as problem:
        # Its own text holds the path with the query, which may be a signature.
        raise ConnectionError(str(getattr(problem.args[0], "reason", problem))) from None
    with response:
        status = response.status_code
        if status >= 400 and status != _NO_SUCH_RANGE:
            answer = f"the server answered {status} {response.reason}"
            if status >= 500 or status in _PASSING_STATUSES:
                raise ConnectionError(answer)
            raise OSError(errno.ENOENT if status in (404, 410) else errno.EACCES, answer)
        yield response


def _state(response: Any, url: str) -> State:
    headers, is_range = response.headers, response.status_code in (_PARTIAL, _NO_SUCH_RANGE)
    size = headers.get("Content-Range", "0/0").partition("/")[2] if is_range else headers.get("Content-Length", "")
    if not size.isdigit():
        raise InputError("its server does not tell its size; download it first", redacted(url))
    stamp, sealed = _stamp(headers)
    # Without a stamp, nothing would show that two ranges are of one version.
    return State(int(size), stamp, sealed, response.status_code == _PARTIAL and bool(stamp))


def _stamp(headers: Any) -> tuple[str, bool]:
    try:
        is_new = parsedate_to_datetime(headers["Date"]) - parsedate_to_datetime(headers["Last-Modified"]) < _TICK
    except (KeyError, TypeError, ValueError):
        is_new = False
    if tag := headers.get("ETag"):
        return tag, not is_new and not tag.startswith("W/")
    # A page that is made for each request says that it was modified just now.
    return "" if is_new else headers.get("Last-Modified", ""), False
