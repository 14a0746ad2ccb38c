import re
from datetime import UTC, date, datetime, timedelta
from urllib.parse import quote

from tests.airflow.inbox import HOOK_SECRET
from tests.airflow.stack import S3_KEY, S3_SECRET, part, until, write
from tests.sinks.postgres import PASSWORD, database, postgres_server  # noqa: F401


def backfill(airflow, dag, first, last, **more):
    dates = {"from_date": f"{first}T00:00:00Z", "to_date": f"{last}T00:00:00Z"}
    airflow.api("/backfills", "POST", dag_id=dag, **dates, **more)
    return [airflow.finished(run) for run in airflow.runs(dag) if run["run_type"] == "backfill"]


def test_a_day_goes_from_s3_to_postgresql_and_its_trouble_to_mail_and_chat(stack, airflow, s3, inbox, database):  # noqa: F811
    def land(age, name, text):
        day = datetime.now(UTC).date() - timedelta(age)
        s3.put_object(Bucket="lake", Key=f"orders/{day:%Y/%m/%d}/{name}", Body=text.encode())
        return day

    airflow.connect("shop", "aws", {"endpoint_url": s3.meta.endpoint_url}, login=S3_KEY, password=S3_SECRET)
    place = {"host": "127.0.0.1", "port": database.port, "schema": database.name}
    airflow.connect("warehouse", "postgres", login="loader", password=PASSWORD, **place)
    land(3, "beyond the look-back.txt", "a 1\nb 1\n")
    earlier = land(2, "a.txt", "a 1\nb 2\n")
    airflow.nth_run("orders", 1)

    day = land(1, "a.txt", "a 10\n")
    until(lambda: inbox.events("orders"))
    held = airflow.finished(airflow.runs("orders")[1])
    assert held["state"] == "failed" and airflow.state("orders") == "failing"
    assert "min_records is 2" in airflow.results("orders") and f"Missing: {day}." in airflow.results("orders")
    assert database.rows("SELECT day, total FROM orders") == [(earlier, 3)]
    (mail,), (post,) = inbox.mails, (post for post in inbox.posts if post["job"] == "orders")
    assert (mail["To"], mail["Subject"]) == ("team@example.com", f"Tallyflow: orders failed a check for {day}")
    assert "min_records is 2" in post["text"] and quote(held["dag_run_id"]) in post["link"]
    assert post["link"] in mail.get_body().get_content()
    until(lambda: "Cannot tell nowhere" in airflow.log(held, "publish"))

    land(1, "late.txt", "b 20\n")
    airflow.nth_run("orders", 3)
    assert database.rows("SELECT day, total FROM orders ORDER BY day") == [(earlier, 3), (day, 30)]
    assert inbox.events("orders") == ["check", "recovered"] and len(inbox.mails) == 2
    assert airflow.state("orders") == "fine" and len(airflow.runs("orders")) == 3

    followed = [airflow.output(airflow.nth_run("doubled", number)) for number in (1, 2)]
    assert [(output[-10:], part(output)) for output in followed] == [(str(earlier), "3\n"), (str(day), "30\n")]
    logs = "".join(path.read_text() for path in (stack.root / ".tallyflow").rglob("*.log"))
    assert not any(secret in logs for secret in (PASSWORD, quote(PASSWORD, safe=""), HOOK_SECRET))

    write(stack.root, {"include/data/try/a.txt": "a 7\n"})
    trial = airflow.succeeded("orders", input="include/data/try", day=str(day))
    assert "/_trials/" in airflow.output(trial) and airflow.tab(trial, "part-r-00000").text == "7\n"
    assert database.rows("SELECT sum(total) FROM orders") == [(33,)]
    assert airflow.api("/assets/events?source_dag_id=orders")["total_entries"] == 2


def test_a_backfill_gives_each_day_its_own_result_and_keeps_the_history(stack, airflow):
    days = [date(2025, 3, 1) + timedelta(age) for age in range(6)]
    write(stack.root, {f"include/data/visits/{day}/n.txt": f"a {day.day}\n" for day in days if day.day != 4})
    runs = backfill(airflow, "visits", days[0], days[-1])
    assert [run["state"] for run in runs] == ["success"] * 3 + ["failed"] + ["success"] * 2
    assert "include/data/visits/2025-03-04" in airflow.reason(runs[3])
    outputs = {folder.name: part(folder) for folder in (stack.root / "include/output/visits").iterdir()}
    assert outputs == {f"day={day}": f"{day.day}\n" for day in days if day.day != 4}
    until(lambda: airflow.state("visits") == "failing")
    assert "Missing: 2025-03-04." in airflow.results("visits")

    write(stack.root, {"include/data/visits/2025-03-04/n.txt": "a 4\n"})
    airflow.succeeded("visits", day="2025-03-04")
    assert airflow.state("visits") == "fine" and "Missing" not in airflow.results("visits")
    assert len(airflow.runs("visits")) == 7
    assert "scheduler stopped" not in stack.errors


def test_a_schedule_runs_the_day_that_has_just_ended(airflow):
    run = airflow.nth_run("nightly", 1)
    airflow.api("/dags/nightly?update_mask=is_paused", "PATCH", is_paused=True)
    ended = datetime.fromisoformat(run["run_after"]).date() - timedelta(1)
    assert run["run_type"] == "scheduled" and airflow.output(run).endswith(f"/day={ended}")
    assert run["note"] == f"For {ended}" and "paused" in airflow.results("nightly")


def test_a_job_without_days_refuses_a_backfill(airflow):
    (run,) = backfill(airflow, "cricket", "2025-03-01", "2025-03-01")
    assert run["state"] == "failed" and "{{ ds }}" in airflow.reason(run)


def test_a_task_that_is_killed_is_told_of_too(airflow, inbox):
    assert until(lambda: inbox.events("doomed")) == ["failing"]
    assert "lack of memory" in airflow.results("doomed")


def test_a_late_job_is_told_of_once_and_recovers_by_a_run_of_the_command(stack, airflow, inbox, command, monkeypatch):
    until(lambda: inbox.events("stale"))
    assert airflow.state("stale") == "late" and inbox.events("stale") == ["late"]
    write(stack.root, {"include/data/stale/n.txt": "a 4321\n"})
    monkeypatch.chdir(stack.root)
    assert command("run", "stale")[0] == 0
    section = airflow.results("stale")
    assert "state fine" in section and "4321" in section
    report = re.search(r'href="([^"]*)"[^>]*>Report<', section)[1]
    assert airflow.http.get(f"{report}part-r-00000").text == "4321\n"
    until(lambda: inbox.events("stale")[:2] == ["late", "recovered"])
