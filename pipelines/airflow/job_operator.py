"""A whole run of a job as one task of a user's own DAG."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from airflow.sdk import conf

from pipelines import stages
from pipelines.airflow import steps
from pipelines.airflow.stage import WorkspaceOperator
from pipelines.airflow.state import open_workspace
from pipelines.airflow.timetable import run_day
from pipelines.model.job import Job
from pipelines.model.options import Options
from pipelines.workspace.catalog import find_job
from pipelines.workspace.days import is_daily
from pipelines.workspace.settings import Workspace


class TallyflowOperator(WorkspaceOperator):
    """Runs `job`, a name, a .py file or a Job, and returns its output's location.

    It takes every option of `tallyflow run` by name. What is left out comes from `tallyflow.toml`, and paths start
    from the workspace. `connection` and `load` name Airflow connections.
    """

    template_fields: Sequence[str] = ("inputs", "destination", "options")

    def __init__(
        self,
        *,
        job: Job | str,
        inputs: str | Sequence[str] | None = None,
        output: str | None = None,
        connection: str | None = None,
        **settings: Any,
    ) -> None:
        options = {o.name: settings.pop(o.name) for o in dataclasses.fields(Options) if o.name in settings}
        root = Workspace.find_root(Path(conf.get("core", "dags_folder")).parent)
        super().__init__(root=root, **settings)
        self.job, self.connection = job, connection
        # An operator's `output` is Airflow's name for what it returns.
        self.inputs, self.destination, self.options = inputs, output, options

    def work(self, context: Any) -> str | None:
        workspace, _ = open_workspace(self.root)
        job = self.job if isinstance(self.job, Job) else find_job(self.job, workspace)
        stored = workspace.settings(job.name)
        settings = dataclasses.replace(stored, connection=self.connection or stored.connection)
        inputs = [self.inputs] if isinstance(self.inputs, str) else self.inputs
        options = dict(self.options)
        if is_daily(settings.inputs if inputs is None else inputs) and not options.get("day"):
            options["day"] = run_day(context["dag_run"], settings.zone)
        request = steps.request_for(workspace, job, settings, inputs, self.destination, options)
        steps.accept(request, manifest := stages.ingest(request))
        steps.report(result := steps.publish(request, steps.reduce(request, manifest)))
        return result.output
