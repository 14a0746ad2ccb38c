import json
import time
from pathlib import Path

from tests.airflow.stack import S3_KEY, S3_SECRET, part, until


def test_each_change_of_files_starts_one_run_that_reads_them_whole(stack, airflow):
    folder = stack.root / "include/data/even_odd"
    assert part(airflow.output(airflow.nth_run("even_odd", 1))) == "even\t8\nodd\t5\n"
    with (folder / "slow.txt").open("w", buffering=1) as file:
        for _ in range(30):
            file.write("10\n")
            time.sleep(0.2)
    assert part(airflow.output(airflow.nth_run("even_odd", 2))) == "even\t308\nodd\t5\n"

    triggerer = stack.component("airflow triggerer")
    triggerer.terminate()
    until(lambda: "triggerer stopped" in stack.errors)
    (folder / "numbers.txt").unlink()
    assert part(airflow.output(airflow.nth_run("even_odd", 3))) == "even\t300\n"
    assert len(airflow.runs("even_odd")) == 3


def test_a_job_follows_another_jobs_asset(stack, airflow):
    latest = Path(airflow.output(airflow.nth_run("even_odd", len(until(lambda: airflow.runs("even_odd"))))))
    total = sum(int(line.split("\t")[1]) for line in part(latest).splitlines())
    followed = stack.root / "include/output/follower/latest"
    until(lambda: followed.exists() and part(followed) == f"{total}\n")
    events = airflow.api("/assets/events?source_dag_id=even_odd")["asset_events"]
    assert {"output": str(latest)} in [event["extra"] for event in events]


def test_s3_files_arrive_through_a_connection_whose_secrets_show_nowhere(stack, airflow, s3):
    extra = json.dumps({"endpoint_url": s3.meta.endpoint_url, "region_name": "us-east-1"})
    connection = {"connection_id": "lake", "conn_type": "generic", "login": S3_KEY, "password": S3_SECRET}
    airflow.api("/connections", "POST", **connection, extra=extra)
    s3.put_object(Bucket="lake", Key="in/a.txt", Body=b"a 1\nb 2\n")
    run = airflow.nth_run("bucket", 1)
    assert airflow.output(run).startswith("s3://lake/out/")
    assert airflow.tab(run, "part-r-00000").text == "3\n"
    assert part(airflow.output(airflow.nth_run("twin", 1))) == "3\n"  # a second job over the same files

    objects = [entry["Key"] for entry in s3.list_objects_v2(Bucket="lake")["Contents"]]
    written = [s3.get_object(Bucket="lake", Key=key)["Body"].read() for key in objects]
    written += [path.read_bytes() for path in (stack.root / ".tallyflow").rglob("*.log")]
    for task in ("ingest", "reduce", "publish"):
        written.append(str(airflow.of(run, f"/taskInstances/{task}/xcomEntries/return_value")).encode())
    assert not any(secret.encode() in content for content in written for secret in (S3_KEY, S3_SECRET))


def test_cron_fires_and_skips_when_nothing_is_new(airflow):
    first, second = airflow.nth_run("cricket", 1), airflow.nth_run("cricket", 2)
    assert first["run_type"] == second["run_type"] == "scheduled"
    assert "Total Six\t16" in part(airflow.output(first))
    assert {task["state"] for task in airflow.tasks(second).values()} == {"skipped"}
    assert "No file or setting had changed" in airflow.tab(second).text
    assert airflow.clear(first, "ingest")["state"] == "success"
    assert "Total Six\t16" in airflow.tab(first, "part-r-00000").text


def test_the_overview_follows_the_jobs(stack, airflow):
    until(lambda: "Total Centuries" in (stack.root / "include/output/_overview/overview.html").read_text())
    assert "Total Centuries" in airflow.tab(airflow.nth_run("_overview", 1)).text
