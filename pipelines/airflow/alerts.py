"""Tells a job's `notify` connections of each kind of trouble once, and of the recovery."""

from __future__ import annotations

import base64
import html
import json
import logging
import urllib.request
from typing import NamedTuple

from airflow.sdk import Connection
from airflow.sdk.log import mask_secret

from pipelines.airflow import links
from pipelines.airflow.connections import find_connection
from pipelines.airflow.state import JobState, Trouble
from pipelines.airflow.status import troubles
from pipelines.errors import UsageError
from pipelines.workspace.settings import Workspace

log = logging.getLogger("tallyflow")

_HEADLINES = {"broken": "is broken", "failing": "failed", "check": "failed a check", "late": "is late"}
_TIMEOUT_SECONDS = 20
_WEB = ("http", "https")


class Alert(NamedTuple):
    job: str
    event: str
    day: str | None
    subject: str
    cause: str
    link: str


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """To follow one would drop the alert, hand the login to another server, and look like a success."""

    def redirect_request(self, *arguments: object, **settings: object) -> None:
        return None


def tell(workspace: Workspace, job: str) -> None:
    """An alert that cannot be sent is logged, fails nothing, and is tried again at the next call."""
    try:
        notify = workspace.stored.get("jobs", {}).get(job, {}).get("notify", [])  # the other settings may be wrong
        with JobState(workspace.state_folder, job).changing_health() as health:
            # Of each kind, the trouble that came first.
            current = {trouble.kind: trouble for trouble in troubles(workspace, job, health)}
            for name in [notify] if isinstance(notify, str) else notify:
                told = health.told.get(name, [])
                news = [kind for kind in current if kind not in told and _sent(name, _alert(job, current[kind]))]
                recovery = Alert(
                    job, "recovered", None, f"{job} has recovered", "All is well again.", links.results_url()
                )
                if current or not told or _sent(name, recovery):
                    health.told[name] = [kind for kind in (*told, *news) if kind in current]
    except Exception:
        log.exception("Cannot work out the alerts of %s", job)


def _alert(job: str, trouble: Trouble) -> Alert:
    subject = f"{job} {_HEADLINES[trouble.kind]}" + (f" for {trouble.day}" if trouble.day else "")
    link = links.report_url(job, trouble.run_id) if trouble.run_id else links.results_url()
    return Alert(job, trouble.kind, trouble.day, subject, trouble.cause, link)


def _sent(name: str, alert: Alert) -> bool:
    try:
        connection = find_connection(name)
        (_mail if connection.conn_type == "smtp" else _post)(connection, alert)
    except Exception as problem:
        log.error("Cannot tell %s that %s: %s", name, alert.subject, problem)
        return False
    log.info("Told %s that %s", name, alert.subject)
    return True


def _mail(connection: Connection, alert: Alert) -> None:
    from airflow.providers.smtp.hooks.smtp import SmtpHook

    if not (to := connection.extra_dejson.get("to")):
        raise UsageError('the connection needs the recipients as "to" in its extra')
    cause, link = html.escape(alert.cause), html.escape(alert.link)
    body = f'<p style="white-space: pre-wrap">{cause}</p><p><a href="{link}">{link}</a></p>'
    with SmtpHook(connection.conn_id) as hook:
        hook.send_email_smtp(to=to, subject=f"Tallyflow: {alert.subject}", html_content=body)


def _post(connection: Connection, alert: Alert) -> None:
    """Slack, Mattermost and their like show `text`, in which they would take < and > for mentions and links."""
    text = html.escape(f"{alert.subject}\n{alert.cause}\n", quote=False) + alert.link
    headers = {"Content-Type": "application/json"}
    if connection.login:
        login = base64.b64encode(f"{connection.login}:{connection.password or ''}".encode()).decode()
        headers["Authorization"] = f"Basic {login}"
    mask_secret(url := _webhook_url(connection))
    request = urllib.request.Request(url, json.dumps({"text": text, **alert._asdict()}).encode(), headers)
    urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_SECONDS).close()


def _webhook_url(connection: Connection) -> str:
    """The whole URL as the password or the host, or in parts, as Airflow splits a connection's URI."""
    for text in (connection.password or "", connection.host or ""):
        if text.startswith(("http://", "https://")):
            scheme, _, rest = text.partition("://")
            host, slash, path = rest.partition("/")
            port = f":{connection.port}" if connection.port and ":" not in host else ""
            return f"{scheme}://{host}{port}{slash}{path}"
    if not connection.host:
        raise UsageError("the connection needs the type SMTP, or a webhook's URL as its password or host")
    scheme = next((word for word in (connection.schema, connection.conn_type) if word in _WEB), "https")
    path = "" if connection.schema in _WEB else connection.schema or ""
    return f"{scheme}://{connection.host}{f':{connection.port}' if connection.port else ''}/{path}"
