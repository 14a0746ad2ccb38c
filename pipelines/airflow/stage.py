"""The operator of every Tallyflow task: what is retried, where a failure is shown, and how work is stopped."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import BaseOperator, Context, RetryDecision, RetryPolicy
from airflow.sdk.exceptions import AirflowSkipException

from pipelines.airflow.form import in_form_words
from pipelines.errors import TallyflowError, TransientError, printable
from pipelines.sources.storage import redacted

TAG = "tallyflow"
FAILURE = "failure"  # the XCom key that the Report tab reads


def failure_text(failure: object, root: Path) -> str:
    """Only our own messages are sure to hold no secret. In the log, Airflow masks any other's."""
    if not isinstance(failure, Exception):
        return "a task was stopped or killed, perhaps for lack of memory; its log may say more"
    if not isinstance(failure, TallyflowError):
        return f"{type(failure).__name__}; the task's log has the details"
    text = in_form_words(redacted(str(failure)).replace(f"{root}/", ""))
    return "\n".join(map(printable, text.split("\n")))


class OnlyTransient(RetryPolicy):
    """Airflow shows the decision's reason at the top of the task's page."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def evaluate(
        self, exception: BaseException, try_number: int, max_tries: int, context: Context | None = None
    ) -> RetryDecision:
        if isinstance(exception, SystemExit):  # a task that was marked failed stays failed
            return RetryDecision.retry(reason="the task was told to stop")
        decide = RetryDecision.retry if isinstance(exception, TransientError) else RetryDecision.fail
        return decide(reason=failure_text(exception, self._root))


class WorkspaceOperator(BaseOperator):
    """It works in the workspace's folder, so that messages and reports name files by their paths within it."""

    def __init__(self, *, root: Path, **settings: Any) -> None:
        retries: dict[str, Any] = {"retries": 4, "retry_delay": timedelta(seconds=10), "retry_exponential_backoff": 2}
        retries["retry_policy"] = OnlyTransient(root)
        chosen = settings.get("default_args") or {}  # by the user's DAG
        super().__init__(**{name: value for name, value in retries.items() if name not in chosen} | settings)
        self.root = root

    def work(self, context: Context) -> str | None:
        raise NotImplementedError

    def execute(self, context: Context) -> str | None:
        try:
            with contextlib.chdir(self.root):
                return self.work(context)
        except AirflowSkipException:
            raise
        except Exception as failure:
            context["ti"].xcom_push(FAILURE, failure_text(failure, self.root))
            raise

    def on_kill(self) -> None:
        """Airflow's SIGTERM handler only calls this. Leaving closes the Dask client, which drops its work."""
        raise SystemExit(128 + signal.SIGTERM)


class Stage(WorkspaceOperator):
    """A task of the generated DAGs."""

    def __init__(self, *, step: Callable[[Context], str | None], **settings: Any) -> None:
        super().__init__(**settings)
        self.step = step

    def work(self, context: Context) -> str | None:
        return self.step(context)
