"""Reads from a local S3 server that adds 30 ms to each request, beside Polars.

python -m benchmarks.object_storage
"""

from __future__ import annotations

import asyncio
import contextlib
import io
import multiprocessing
import socket
import zlib
from collections.abc import Callable, Iterator
from typing import Any
from xml.sax.saxutils import escape

import numpy as np
import polars as pl
from aiohttp import web

import pipelines
from benchmarks.timing import check_equal, header, race, row
from pipelines import Job, Sum, Text, Whole

DELAY_SECONDS = 0.03
JOB = Job(name="sums", columns={"shop": Text(), "amount": Whole()}, key="shop", measures={"amount": Sum("amount")})
_PAGE = 1000
_MODIFIED = "Thu, 01 Jan 2026 00:00:00 GMT"


def objects(scale: float) -> dict[str, bytes]:
    random = np.random.default_rng(0)

    def sales(rows: int, more_columns: int = 0) -> pl.DataFrame:
        shops = pl.Series([f"shop {n}" for n in range(100)]).gather(random.integers(0, 100, rows))
        others = {f"other{n}": random.integers(0, 2**24, rows) for n in range(more_columns)}
        return pl.DataFrame({"amount": random.integers(0, 10**6, rows), "shop": shops, **others})

    sales(int(1_000_000 * scale), 16).write_parquet(wide := io.BytesIO())
    found = {f"small/{n:04}.csv": sales(400).write_csv().encode() for n in range(int(2000 * scale))}
    found["large/sales.csv"] = sales(int(10_000_000 * scale)).write_csv().encode()
    return found | {"wide/sales.parquet": wide.getvalue()}


def _serve(listener: socket.socket, scale: float, counts: Any) -> None:
    """As much of S3 as reading needs. moto takes longer over a request than either client does."""
    stored = dict(sorted(objects(scale).items()))
    tags = {key: f'"{zlib.crc32(content):x}"' for key, content in stored.items()}

    def listing(query: Any) -> web.Response:
        prefix, after = query.get("prefix", ""), query.get("continuation-token", "")
        keys = [key for key in stored if key.startswith(prefix) and key > after]
        page = keys[: min(_PAGE, int(query.get("max-keys", _PAGE)))]
        items = "".join(
            f"<Contents><Key>{key}</Key><Size>{len(stored[key])}</Size><ETag>{escape(tags[key])}</ETag>"
            "<LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
            for key in page
        )
        if len(page) < len(keys):
            items += f"<IsTruncated>true</IsTruncated><NextContinuationToken>{page[-1]}</NextContinuationToken>"
        return web.Response(text=f"<ListBucketResult><KeyCount>{len(page)}</KeyCount>{items}</ListBucketResult>")

    async def answer(request: web.Request) -> web.Response:
        counts[0] += 1
        await asyncio.sleep(DELAY_SECONDS)
        if not (key := request.path[1:].partition("/")[2]):
            return listing(request.query)
        if key not in stored:
            return web.Response(status=404)
        content, headers = memoryview(stored[key]), {"ETag": tags[key], "Last-Modified": _MODIFIED}
        start, stop, _ = request.http_range.indices(len(content))
        if is_range := "Range" in request.headers:
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(content)}"
        counts[1] += (stop - start) * (request.method == "GET")
        return web.Response(body=content[start:stop], status=206 if is_range else 200, headers=headers)

    application = web.Application()
    application.router.add_get("/{path:.*}", answer)
    web.run_app(application, sock=listener, print=None, access_log=None)


@contextlib.contextmanager
def server(scale: float) -> Iterator[tuple[str, Any]]:
    """Its address, and its counts of requests and of bytes sent."""
    processes = multiprocessing.get_context("spawn")
    counts = processes.Array("q", 2)
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        process = processes.Process(target=_serve, args=(listener, scale, counts), daemon=True)
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}", counts
        finally:
            process.kill()


def object_storage(scale: float = 1.0) -> None:
    with server(scale) as (endpoint, counts):
        ours = {"endpoint_url": endpoint, "key": "none", "secret": "none", "client_kwargs": {"region_name": "local"}}
        theirs = {"aws_endpoint_url": endpoint, "aws_access_key_id": "none", "aws_secret_access_key": "none"}
        theirs |= {"aws_region": "local", "aws_allow_http": "true"}

        def runners(url: str) -> dict[str, Callable[[], pl.DataFrame]]:
            scan: Any = pl.scan_csv if url.endswith(".csv") else pl.scan_parquet

            def polars() -> pl.DataFrame:
                rows = scan(url, storage_options=theirs, credential_provider=None)
                return rows.group_by("shop").agg(pl.sum("amount")).sort("shop").collect()

            return {
                "Tallyflow": lambda: pipelines.compute(JOB, url, cache=False, storage_options=ours).table,
                "Polars": polars,
            }

        header("Input", "Reader", "Seconds", "Requests", "MB fetched")
        for name, glob in {
            "2,000 small CSV files": "small/*.csv",
            "One CSV file of 10M rows": "large/sales.csv",
            "2 of 18 Parquet columns": "wide/sales.parquet",
        }.items():
            both, tables, traffic = runners(f"s3://bench/{glob}"), [], {}
            for reader, run in both.items():
                counts[:] = 0, 0
                tables.append(run())
                traffic[reader] = counts[0], counts[1] / 1e6
            check_equal(*tables)
            for reader, seconds in race(both).items():
                row(name, reader, seconds, *traffic[reader])


if __name__ == "__main__":
    with pipelines.cluster():
        object_storage()
