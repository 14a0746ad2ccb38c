"""`report.html`: one page with no scripts and no network."""

from __future__ import annotations

import html

from pipelines.publishing.terminal import plain_text
from pipelines.result import Result


def render_report(result: Result) -> str:
    return f'<!doctype html><meta charset="utf-8"><pre>{html.escape(plain_text(result))}</pre>'
