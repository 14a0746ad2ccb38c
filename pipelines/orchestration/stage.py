"""The operator of every Tallyflow task: what is retried, where a failure is shown, and how work is stopped."""

from __future__ import annotations

import re
import signal
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from pipelines.errors import TallyflowError, TransientError, printable
from pipelines.storage import redacted

TAG = "tallyflow"
FAILURE = "failure"  # the XCom key that the Report tab reads
_NOTE_HEADING = "**Tallyflow failed:**"
_NOTE_LENGTH = 1000  # Airflow's limit


class Stage(BaseOperator):
    def __init__(self, *, work: Callable[[Context], str | None], **settings: Any) -> None:
        super().__init__(retries=4, retry_delay=timedelta(seconds=10), retry_exponential_backoff=2, **settings)
        self.work = work

    def execute(self, context: Context) -> str | None:
        try:
            returned = self.work(context)
        except AirflowSkipException:
            _note(context, None)
            raise
        except Exception as failure:
            expected = isinstance(failure, TallyflowError)
            text = str(failure) if expected else f"{type(failure).__name__}: {failure}"
            message = "\n".join(map(printable, redacted(text).split("\n")))
            context["ti"].xcom_push(FAILURE, message)
            _note(context, message)
            kind = TransientError if isinstance(failure, TransientError) else AirflowFailException
            raise kind(message) from None if expected else failure
        _note(context, None)
        return returned

    def on_kill(self) -> None:
        """Airflow's SIGTERM handler only calls this. Leaving closes the Dask client, which drops its work."""
        raise SystemExit(128 + signal.SIGTERM)


def verbatim(text: str) -> str:
    """Markdown that shows `text` as it is: no line of an indented block can end it."""
    return re.sub(r"(?m)^", "    ", "\n".join(text.splitlines()))


def _note(context: Any, failure: str | None) -> None:
    """Put a failure in the run's note, below what a person wrote there, or take an earlier one out."""
    before = context["dag_run"].note or ""
    after = before.partition(_NOTE_HEADING)[0].rstrip()
    if failure is not None:
        after = f"{after}\n\n{_NOTE_HEADING}\n\n{verbatim(failure)}".lstrip()[:_NOTE_LENGTH]
    if after != before.rstrip():
        context["ti"].update_dagrun_note(after)
