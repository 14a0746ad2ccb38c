"""The four tasks of a job's DAG. Each runs in a process of its own, and hands files to the next."""

from __future__ import annotations

import contextlib
import logging
import shutil
import time
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NoReturn

from airflow.sdk.exceptions import AirflowSkipException

from pipelines import stages
from pipelines.airflow import alerts, changes, confinement, status, steps
from pipelines.airflow.assets import outlet, output_asset
from pipelines.airflow.form import Form, read_form
from pipelines.airflow.links import report_url
from pipelines.airflow.stable_files import files_digest, wait_until_settled
from pipelines.airflow.stage import failure_text
from pipelines.airflow.state import JobState, Publication, Reading, RunRecord, Trouble, identity
from pipelines.airflow.timetable import event_facts, run_day
from pipelines.errors import InputError, TallyflowError, UsageError
from pipelines.model.result import Result
from pipelines.model.summary import Summary
from pipelines.sinks import stored
from pipelines.sinks.single_file import is_single_file
from pipelines.sources.manifest import Manifest
from pipelines.workspace.catalog import LoadedJob
from pipelines.workspace.checks import CheckError
from pipelines.workspace.days import day_at, is_daily
from pipelines.workspace.request import no_days
from pipelines.workspace.settings import Workspace, moved_lookup

log = logging.getLogger("tallyflow")

_ABANDONED_SECONDS = 2 * 24 * 3600


class OutdatedError(UsageError):
    """A task of an old run was cleared. That is no fault of the job."""


class JobRun:
    """A task that alone was cleared after the run redoes the work before it, if that would read the same files."""

    def __init__(self, workspace: Workspace, loaded: LoadedJob, context: Any) -> None:
        self._workspace, self._context, self._run = workspace, context, context["dag_run"]
        self._name = name = loaded.job.name
        self._settings = settings = replace(workspace.settings(name), input_is_fixed=True)
        self._form = form = _asked(workspace, name, self._run)
        self._request = steps.request_for(workspace, loaded.job, settings, *form)
        self._day = self._request.options.day
        options = settings.options.updated(form.options)
        options = replace(options, lookup=tuple(moved_lookup(text, workspace.resolve) for text in options.lookup))
        self._recipe = changes.recipe(loaded, settings, options)
        # Whether the output is the job's latest, or its day.
        self._is_own = not self._request.trial and form.output is None
        self._state = JobState(workspace.state_folder, name)
        self._record = self._state.run(self._run.run_id)
        self._handover = self._state.handover(self._run.run_id)
        self._manifest, self._result = self._handover / "manifest.json", self._handover / "result"

    def ingest(self) -> str:
        if not self._run.clear_number and self._context["ti"].try_number == 1:
            self._record = RunRecord()  # a deleted run may have had the same id
        if self._day and not self._run.note:  # a run's id holds another date, or none
            self._context["ti"].update_dagrun_note(f"For {self._day}")
        self._save(trial=self._request.trial, reading=None, skipped=None)
        shutil.rmtree(self._handover, ignore_errors=True)
        manifest, reading = self._list()
        if self._is_unattended():
            self._skip_if_published(reading)
            if reading.files not in [event_facts(event).get("files") for event in self._run.consumed_asset_events]:
                log.info("Waiting until no file has changed for %d s", self._settings.settle)
                manifest = wait_until_settled(lambda: stages.ingest(self._request), self._settings.settle)
                self._skip_if_published(reading := self._reading(manifest))
        self._hand_over(manifest, reading)
        return str(self._manifest)

    def reduce(self) -> str:
        if not self._manifest.exists() or self._record.reading is None:
            manifest, reading = self._list()
            if reading != self._record.reading:
                raise OutdatedError(
                    "the files, the job or Tallyflow have changed since this run, so its result cannot be made "
                    "again. Clear the whole run, or start a new one, to add up today's files"
                )
            self._hand_over(manifest, reading)
        for folder in (self._result, draft := self._handover / "draft"):
            shutil.rmtree(folder, ignore_errors=True)
        steps.reduce(self._request, Manifest.load(self._manifest)).save(draft)
        draft.rename(self._result)
        # The job file may have been edited since `ingest`.
        self._save(reading=replace(self._read(), recipe=self._recipe))
        return str(self._result)

    def publish(self) -> str:
        if not self._result.exists() or self._record.reading is None:
            self.reduce()
        result, request = Result.load(self._result), self._request
        planned = Publication(identity(result.account), request.output or request.output_root, self._read())
        with self._state.lock(self._day or "latest") if self._is_own else contextlib.nullcontext():
            self._skip_if_overtaken()
            # Noted first, so that the Report tab finds the output however this task ends.
            self._save(publishing=planned, skipped=None)
            try:
                output = str(steps.publish(request, result).output)
            except CheckError as check:
                if self._is_unattended() and self._day and self._day >= str(day_at(self._settings.zone)):
                    self._skip(f"Held back until the day has ended: {failure_text(check, self._workspace.root)}")
                raise
            self._save(publishing=None, published=(published := replace(planned, place=output)))
            if self._is_own:
                self._state.save_published(self._day, published)
        if not request.trial:
            facts = {"output": output} | ({"day": self._day} if self._day else {})
            self._context["outlet_events"][outlet(self._name)].add(output_asset(self._name), extra=facts)
        shutil.rmtree(self._handover)
        self._note_success()
        return output

    def report(self) -> None:
        if (published := self._record.published) and not is_single_file(published.place):
            result = stored.open_result(published.place, self._request.storage)
            if identity(result.account) == published.identity:
                steps.report(result)
            else:
                log.info("A later run has replaced %s", published.place)
        log.info("Report tab: %s", report_url(self._run.dag_id, self._run.run_id))

    def _is_unattended(self) -> bool:
        """A person who clears a run wants it done again."""
        return self._run.run_type in ("scheduled", "asset_triggered") and not self._run.clear_number

    def _list(self) -> tuple[Manifest, Reading]:
        began, manifest = datetime.now(UTC), stages.ingest(self._request)
        return manifest, replace(self._reading(manifest), listed=began)

    def _reading(self, manifest: Manifest) -> Reading:
        paths = changes.lookup_paths(self._request.options, self._request.job.lookups)
        return Reading(files_digest(changes.with_lookups(manifest, paths, self._request.storage)), self._recipe)

    def _read(self) -> Reading:
        assert self._record.reading
        return self._record.reading

    def _save(self, **facts: Any) -> None:
        self._record = replace(self._record, **facts)
        self._state.save_run(self._run.run_id, self._record)

    def _hand_over(self, manifest: Manifest, reading: Reading) -> None:
        if self._form.inputs:
            confinement.check_files(manifest, self._workspace, self._settings, self._day)
        if "lookup" in self._form.options:
            tables = changes.with_lookups(
                Manifest(), changes.lookup_paths(self._request.options), self._request.storage
            )
            confinement.check_files(tables, self._workspace, self._settings, self._day)
        steps.accept(self._request, manifest)
        self._handover.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in self._handover.parent.iterdir():  # a run that was stopped leaves its folder
            with contextlib.suppress(OSError):
                if time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS:
                    shutil.rmtree(folder)
        self._save(reading=reading)
        manifest.save(self._manifest)

    def _current(self) -> tuple[Summary | None, Publication | None]:
        """The output that this run's would follow, and how it was made if a DAG run made it."""
        storage, published = self._request.storage, self._state.published(self._day)
        with contextlib.suppress(InputError):  # a damaged output is as good as none
            if output := status.current_output(self._settings, self._day, storage):
                account = stored.read_account(output, storage)
                return account, published if published and published.identity == identity(account) else None
        return None, None

    def _skip_if_published(self, reading: Reading) -> None:
        _, published = self._current()
        if published and published.reading == reading:
            self._note_success()
            self._skip(f"No file or setting had changed since {self._workspace.shown(published.place)}.")

    def _skip_if_overtaken(self) -> None:
        """A backfill and a late file, or a run that was stopped and resumed, must not put older figures last."""
        account, published = self._current() if self._is_own else (None, None)
        if account is None or (published and published.reading == self._read()):
            return
        if (published.reading.listed if published else status.started(account)) > self._read().listed:
            self._skip("Another run has since published newer files, which this run's result would have hidden.")

    def _skip(self, reason: str) -> NoReturn:
        self._save(skipped=reason, publishing=None)
        shutil.rmtree(self._handover, ignore_errors=True)
        raise AirflowSkipException(reason)

    def _note_success(self) -> None:
        if self._is_own:
            with self._state.changing_health() as health:
                status.note_success(health, self._day)
            alerts.tell(self._workspace, self._name)


def after_failed_run(workspace: Workspace, job: str, context: Any) -> None:
    """Airflow calls none of a task's callbacks if its last try is killed, as for lack of memory."""
    if JobState(workspace.state_folder, job).was_killed(context["dag_run"].run_id):
        after_failed_task(workspace, job, context)


def after_failed_task(workspace: Workspace, job: str, context: Any) -> None:
    """Called when no retry is left."""
    run, failure, state = context["dag_run"], context.get("exception"), JobState(workspace.state_folder, job)
    shutil.rmtree(state.handover(run.run_id), ignore_errors=True)
    try:
        form = _asked(workspace, job, run)
    except TallyflowError:  # a mistake in the form is not the job's
        return
    if form.inputs or form.output or isinstance(failure, OutdatedError):
        return
    kind, cause = "check" if isinstance(failure, CheckError) else "failing", failure_text(failure, workspace.root)
    with state.changing_health() as health:
        trouble = Trouble(kind, datetime.now(UTC), cause, run_id=run.run_id, day=form.options.get("day"))
        status.note_failure(health, trouble)
    alerts.tell(workspace, job)


def _asked(workspace: Workspace, job: str, run: Any) -> Form:
    """The form, with the run's day filled in."""
    settings = workspace.settings(job)
    form = read_form(run.conf or {}, workspace, settings)
    daily = is_daily(form.inputs or settings.inputs)
    if not (daily or settings.daily) and (run.run_type == "backfill" or "day" in form.options):
        raise no_days(job)
    if run.run_type == "backfill" and (form.output or "day" in form.options or not daily):
        raise UsageError(
            "each run of a backfill has its own day, so leave Day, Output and any Input without a day empty"
        )
    if daily and "day" not in form.options:
        form.options["day"] = run_day(run, settings.zone)
    return form
