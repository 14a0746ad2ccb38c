from datetime import UTC, datetime, timedelta

import pytest

import pipelines
from pipelines.airflow import alerts, status
from pipelines.airflow.state import JobState, Trouble
from pipelines.workspace.settings import Workspace
from tests.airflow.inbox import Inbox
from tests.airflow.stack import write


@pytest.fixture
def inbox(monkeypatch):
    with Inbox() as inbox:
        for name, value in inbox.connections().items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield inbox


def fail(workspace, day=None, hours_ago=1, kind="failing", cause="it broke"):
    with JobState(workspace.state_folder, "even_odd").changing_health() as health:
        status.note_failure(health, Trouble(kind, datetime.now(UTC) - timedelta(hours=hours_ago), cause, day=day))
    alerts.tell(workspace, "even_odd")
    return health


def test_a_night_of_failures_is_one_alert_for_each_kind_and_one_for_the_recovery(tmp_path, inbox):
    write(tmp_path, {"tallyflow.toml": '[jobs.even_odd]\nnotify = ["chat", "mail"]', "include/data/even_odd/n": "1"})
    workspace = Workspace.at(tmp_path)
    for hours_ago in range(9, 0, -1):
        health = fail(workspace, None, hours_ago, "check" if hours_ago < 3 else "failing", "a cell holds <!channel>")
    assert round((datetime.now(UTC) - health.failures[0].since) / timedelta(hours=1)) == 9
    pipelines.run("even_odd")
    for _ in range(2):
        alerts.tell(workspace, "even_odd")
    assert inbox.events("even_odd") == ["failing", "check", "recovered"] and len(inbox.mails) == 3
    assert "&lt;!channel&gt;" in inbox.posts[0]["text"] and "&lt;!channel" in inbox.mails[0].get_body().get_content()


@pytest.mark.parametrize("path", ["closed", "moved"])
def test_an_alert_that_failed_is_sent_the_next_time_and_only_there(tmp_path, inbox, monkeypatch, path):
    monkeypatch.setenv("AIRFLOW_CONN_NOWHERE", inbox.connections()["AIRFLOW_CONN_NOWHERE"].replace("closed", path))
    write(tmp_path, {"tallyflow.toml": '[jobs.even_odd]\nnotify = ["nowhere", "mail"]'})
    fail(Workspace.at(tmp_path))
    monkeypatch.setenv("AIRFLOW_CONN_NOWHERE", inbox.connections()["AIRFLOW_CONN_CHAT"])
    fail(Workspace.at(tmp_path))
    assert inbox.events("even_odd") == ["failing"] and len(inbox.mails) == 1


def test_a_failed_day_is_not_made_good_by_old_days_or_by_part_of_today(tmp_path, inbox):
    days = [str(datetime.now(UTC).date() - timedelta(age)) for age in range(7)]
    write(tmp_path, {f"in/{day}/n": "1" for day in days})
    write(tmp_path, {"tallyflow.toml": '[jobs.even_odd]\ninput = "in/{{ ds }}"\nnotify = "chat"'})
    workspace = Workspace.at(tmp_path)
    for age in (6, 4):
        fail(workspace, days[age], hours_ago=24)
    for age, events in ((5, []), (2, []), (0, []), (1, ["recovered"])):
        pipelines.run("even_odd", day=days[age])
        alerts.tell(workspace, "even_odd")
        assert inbox.events("even_odd") == ["failing", *events]
