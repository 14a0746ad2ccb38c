import asyncio
from datetime import UTC, datetime, timedelta

from pipelines.airflow.arrival import FileArrival
from tests.sources.s3 import bucket, s3_server  # noqa: F401


def day(age):
    return str(datetime.now(UTC).date() - timedelta(age))


def test_the_watcher_looks_back_a_week_and_lists_days_at_rest_once_a_minute(tmp_path, bucket):  # noqa: F811
    bucket.put({f"in/{day(age)}/a.txt": "1" for age in range(400) if age != 3})
    inputs = [bucket.url + "/in/{{ ds }}"]
    watcher = FileArrival("j", inputs, [], None, 10, "recipe", str(tmp_path), "UTC", look_back=7)

    def arrivals(*seconds):
        return [arrival["day"] for second in seconds for arrival in asyncio.run(watcher.poll(second))]

    assert arrivals(0) == []
    assert len(bucket.requests) <= 8 * 4
    assert arrivals(10) == [day(age) for age in (7, 6, 5, 4, 2, 1, 0)]

    bucket.put({f"in/{day(age)}/late.txt": "1" for age in (1, 7, 8)})
    bucket.requests.clear()
    assert arrivals(12, 22, 68) == [day(1)]
    assert len(bucket.requests) <= 3 * 2 * 4
    assert arrivals(70, 80, 200) == [day(7)]
