"""Fills the templates of the Report tab and the Results page. Every value is escaped."""

from __future__ import annotations

import base64
import functools
import hashlib
from typing import TYPE_CHECKING

from pipelines.airflow import links

if TYPE_CHECKING:
    import jinja2

# Airflow's frame lets no link out of it, so a link with a target is followed from the page around the frame.
_SCRIPT = """
addEventListener("click", (click) => {
  const link = click.target.closest("a[target]");
  if (link && self !== top) {
    click.preventDefault();
    Object.assign(top.document.createElement("a"), {href: link.href, target: link.target, rel: "noopener"}).click();
  }
});
"""
SCRIPT_HASH = f"sha256-{base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()}"


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values, script=_SCRIPT, links=links)


@functools.cache
def _environment() -> jinja2.Environment:
    import jinja2

    loader = jinja2.PackageLoader("pipelines.airflow")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"grouped": "{:,}".format, "time": "{:%Y-%m-%d %H:%M}".format}
    return environment
