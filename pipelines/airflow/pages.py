"""Fills the templates of the Report tab and the overview. Every value is escaped."""

from __future__ import annotations


def render(template: str, **values: object) -> str:
    import jinja2

    loader = jinja2.PackageLoader("pipelines.airflow")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.get_template(template).render(values)
