import re
from pathlib import Path

import pytest

from pipelines.errors import UsageError
from pipelines.installation import PACKAGE
from pipelines.workspace.settings import Workspace


def settings(text):
    Path("tallyflow.toml").write_text(text)
    return Workspace.find().settings("average")


def test_the_defaults_are_daily_watched_and_keep_everything(tmp_path):
    found = settings((PACKAGE / "starter/tallyflow.toml").read_text())
    assert (found.schedule, found.watch, found.keep) == ("@daily", True, None)
    assert found.inputs == (f"{tmp_path}/include/data/average",)


def test_every_example_in_the_starter_file_is_a_valid_setting():
    found = settings(re.sub(r"(?m)^# (?=\w+ = |\[)", "", (PACKAGE / "starter/tallyflow.toml").read_text()))
    assert (found.inputs, found.after, found.keep) == (("s3://school/scores",), ("cricket",), 30)
    assert (found.options.encoding, found.options.max_rejects) == ("gbk", "1%")


def test_scheduler_is_an_option_and_no_misspelling_of_schedule():
    found = settings('[jobs.average]\nscheduler = "tls://dask:8786"\nschedule = "never"')
    assert (found.options.scheduler, found.schedule) == ("tls://dask:8786", None)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("encodng = 'gbk'", "did you mean 'encoding'"),
        ("encoding = 'klingon'", "must be a text encoding"),
        ("keep = 0", "1 or more"),
        ("keep = true", "a whole number"),
        ("watch = 1", "true or false"),
        ("input = []", "text or a list of text"),
        ("input = ", "line 2"),
    ],
)
def test_a_wrong_setting_names_its_file(line, message):
    with pytest.raises(UsageError, match=f"tallyflow.toml.*{message}"):
        settings(f"[jobs.average]\n{line}\n")
