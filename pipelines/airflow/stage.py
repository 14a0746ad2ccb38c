"""The operator of every Tallyflow task: what is retried, where a failure is shown, and how work is stopped."""

from __future__ import annotations

import signal
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from airflow.sdk import BaseOperator, Context, RetryDecision, RetryPolicy
from airflow.sdk.exceptions import AirflowSkipException

from pipelines.errors import TallyflowError, TransientError, printable
from pipelines.sources.storage import redacted

TAG = "tallyflow"
FAILURE = "failure"  # the XCom key that the Report tab reads


class OnlyTransient(RetryPolicy):
    """Airflow shows the decision's reason at the top of the task's page."""

    def evaluate(
        self, exception: BaseException, try_number: int, max_tries: int, context: Context | None = None
    ) -> RetryDecision:
        if isinstance(exception, SystemExit):  # a task that was marked failed stays failed
            return RetryDecision.retry(reason="the task was told to stop")
        decide = RetryDecision.retry if isinstance(exception, TransientError) else RetryDecision.fail
        return decide(reason=_message(exception))


class Stage(BaseOperator):
    def __init__(self, *, work: Callable[[Context], str | None], **settings: Any) -> None:
        super().__init__(
            retries=4,
            retry_delay=timedelta(seconds=10),
            retry_exponential_backoff=2,
            retry_policy=OnlyTransient(),
            **settings,
        )
        self.work = work

    def execute(self, context: Context) -> str | None:
        try:
            return self.work(context)
        except AirflowSkipException:
            raise
        except Exception as failure:
            context["ti"].xcom_push(FAILURE, _message(failure))
            raise

    def on_kill(self) -> None:
        """Airflow's SIGTERM handler only calls this. Leaving closes the Dask client, which drops its work."""
        raise SystemExit(128 + signal.SIGTERM)


def _message(failure: BaseException) -> str:
    """Only our own messages are sure to hold no secret. In the log, Airflow masks any other's."""
    if not isinstance(failure, TallyflowError):
        return f"{type(failure).__name__}; the task's log has the details"
    return "\n".join(map(printable, redacted(str(failure)).split("\n")))
