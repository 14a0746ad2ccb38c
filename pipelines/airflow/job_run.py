"""The four tasks of a job's DAG. Each runs in a process of its own, and hands files to the next."""

from __future__ import annotations

import hashlib
import logging
import posixpath
import shutil
import time
from collections.abc import Callable
from typing import Any

import polars as pl
from airflow.sdk.exceptions import AirflowSkipException

from pipelines import stages
from pipelines.airflow import confinement
from pipelines.airflow.assets import PUBLISHED, input_asset, output_asset
from pipelines.airflow.connections import connection_storage
from pipelines.airflow.form import read_form
from pipelines.airflow.links import report_url
from pipelines.airflow.stable_files import files_digest, wait_until_settled
from pipelines.errors import counted
from pipelines.installation import engine_version
from pipelines.model.job import Job
from pipelines.model.result import REJECT_SCHEMA, Result
from pipelines.model.summary import Summary
from pipelines.report import wording
from pipelines.sinks import stored, terminal
from pipelines.sources.manifest import Manifest
from pipelines.sources.storage import Storage, redacted
from pipelines.workspace.catalog import job_files
from pipelines.workspace.request import make_request
from pipelines.workspace.settings import Workspace

log = logging.getLogger("tallyflow")

_PROGRESS_SECONDS = 5


class JobRun:
    """A task whose hand-over is gone, because it alone was cleared after the run, first redoes the work before it."""

    def __init__(self, workspace: Workspace, job: Job, context: Any) -> None:
        self._workspace, self._context, self._run = workspace, context, context["dag_run"]
        self._settings = workspace.settings(job.name)
        self._form = form = read_form(self._run.conf or {}, workspace, self._settings)
        storage = connection_storage(self._settings.connection)
        self._request = make_request(workspace, job, form.inputs, form.output, form.options, storage.options)
        # A run's id may be any text, so it is no name for a folder.
        folder = hashlib.sha256(self._run.run_id.encode()).hexdigest()[:16]
        self._handover = workspace.state_folder / "handover" / job.name / folder
        self._manifest, self._result = self._handover / "manifest.json", self._handover / "result"

    def ingest(self) -> str:
        manifest = stages.ingest(self._request)
        if self._run.run_type != "manual":
            self._skip_if_published(manifest)
            if files_digest(manifest) not in self._settled_digests():
                log.info("Waiting until no file has changed for %d s", self._settings.settle)
                manifest = wait_until_settled(lambda: stages.ingest(self._request), self._settings.settle)
                self._skip_if_published(manifest)
        self._hand_over(manifest)
        size = wording.size_text(sum(file.size for file in manifest.files))
        log.info("Found %s (%s)", counted(len(manifest.files), "file"), size)
        return str(self._manifest)

    def reduce(self) -> str:
        if not self._manifest.exists():
            self._hand_over(stages.ingest(self._request))
        shutil.rmtree(self._result, ignore_errors=True)
        result = stages.reduce(self._request, Manifest.load(self._manifest), _progress_log())
        result.save(self._result)
        log.info("Records: %s", wording.balance_text(result.summary))
        return str(self._result)

    def publish(self) -> str:
        if not self._result.exists():
            self.reduce()
        output = redacted(str(stages.publish(self._request, Result.load(self._result)).output))
        if self._request.output is None:
            self._state().set(PUBLISHED, self._publication(Manifest.load(self._manifest), output))
        self._context["outlet_events"][output_asset(self._request.job.name)].extra = {"output": output}
        shutil.rmtree(self._handover)
        log.info("Published %s", output)
        return output

    def report(self) -> None:
        output, storage = self._context["ti"].xcom_pull(task_ids="publish"), self._request.storage
        confinement.check_published(output, self._workspace, self._settings)
        for line in terminal.plain_text(published_result(output, storage)).split("\n"):
            log.info("%s", line)
        log.info("Report tab: %s", report_url(self._run.dag_id, self._run.run_id))

    def _hand_over(self, manifest: Manifest) -> None:
        if self._form.inputs:
            confinement.check_files(manifest, self._workspace, self._settings)
        stages.check_output(self._request, manifest)
        # A job has one run at a time, so whatever is here was left by a run that failed.
        shutil.rmtree(self._handover.parent, ignore_errors=True)
        self._handover.mkdir(mode=0o700, parents=True)
        manifest.save(self._manifest)

    def _state(self) -> Any:
        return self._context["asset_state_store"][input_asset(self._request.job.name)]

    def _settled_digests(self) -> list[str]:
        """What the watcher saw settle, if it started this run."""
        return [event.extra.get("payload") for event in self._run.consumed_asset_events]

    def _publication(self, manifest: Manifest, output: str) -> dict[str, str]:
        """All that a result depends on, and the run folder that holds it."""
        file = job_files(self._workspace)[self._request.job.name]
        modules = [path.read_bytes() for path in (file, *sorted(file.parent.glob("_*.py")))]
        recipe = hashlib.sha256(repr((engine_version(), modules, self._request.options)).encode()).hexdigest()
        return {"files": files_digest(manifest), "recipe": recipe, "run": posixpath.basename(output)}

    def _skip_if_published(self, manifest: Manifest) -> None:
        runs = stored.good_runs(self._request.output_root, self._request.storage)
        if runs and self._state().get(PUBLISHED) == self._publication(manifest, runs[-1]):
            raise AirflowSkipException(f"Nothing is new since {redacted(runs[-1])}")


def published_result(output: str, storage: Storage) -> Result:
    """The table and the summary of an output folder. The summary counts the rejects, and the report lists them."""
    table, summary = stored.read_table(output, storage), stored.read_summary(output, storage)
    return Result(table.lazy(), Summary.from_json(summary), pl.DataFrame(schema=REJECT_SCHEMA), output)


def _progress_log() -> Callable[[int, int], None]:
    due = 0.0

    def progress(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _PROGRESS_SECONDS
            log.info("Read %s of %s", wording.size_text(done), wording.size_text(total))

    return progress
