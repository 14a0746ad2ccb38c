"""The two requests that reading S3 needs. s3fs drops keys that hold `//` from a listing, and asks twice for a file."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any


def listed(system: Any, folder: str, deep: bool) -> Iterator[dict[str, Any]]:
    """fsspec's info on what lies in `folder`: on its objects and folders or, if `deep`, on every object below it."""
    bucket, _, prefix = f"{folder}/".partition("/")
    request = {"Bucket": bucket, "Prefix": prefix} | ({} if deep else {"Delimiter": "/"})
    while True:
        page = system.call_s3("list_objects_v2", **request)
        for item in page.get("CommonPrefixes", ()):
            yield {"name": f"{bucket}/{item['Prefix'][:-1]}", "type": "directory"}
        for item in page.get("Contents", ()):
            yield {"name": f"{bucket}/{item['Key']}", "type": "file", "size": item["Size"], "ETag": item.get("ETag")}
        if not page.get("IsTruncated"):
            return
        request["ContinuationToken"] = page["NextContinuationToken"]


def fetch(system: Any, path: str, start: int, stop: int) -> tuple[bytes, int, str]:
    """A range of an object, with the size and stamp that the object has now."""
    from fsspec.asyn import sync

    bucket, _, key = path.partition("/")
    response = system.call_s3("get_object", Bucket=bucket, Key=key, Range=f"bytes={start}-{stop - 1}")

    async def body() -> bytes:
        async with response["Body"]:
            return await response["Body"].read()

    data = sync(system.loop, body)
    return data, int(response.get("ContentRange", "").partition("/")[2] or len(data)), response["ETag"].strip('"')
