import re
from pathlib import Path

import pytest

from pipelines.errors import UsageError
from pipelines.installation import PACKAGE
from pipelines.workspace.catalog import load_named, stray_settings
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
        ("input = 'in/{{ date }}'", "cannot hold '{{ date }}'"),
        ("input = 'in/{{ year }}/{{ day }}'", "a whole day"),
        ("input = 'in/{{ ds }}'\nkeep = 3", "keeps every day"),
        ("expect = { min_record = 3 }", "did you mean 'min_records'"),
        ("expect = { max_change = 50 }", "a share"),
        ("expect = { fresh_within = 'soon' }", "a time"),
    ],
)
def test_a_wrong_setting_names_its_file(line, message):
    with pytest.raises(UsageError, match=f"tallyflow.toml.*{message}"):
        settings(f"[jobs.average]\n{line}\n")


def test_settings_for_no_job_are_named():
    Path("tallyflow.toml").write_text("[jobs.averge]\n[jobs.cricket]\n[jobs._overview]\n[jobs.group]\n")
    (message,) = stray_settings(Workspace.find())
    assert "[jobs.averge] names no job (did you mean 'average'?)" in message


def test_a_jobs_digest_is_of_the_code_that_was_loaded(folder):
    job = "import _rates\nfrom pipelines import Count, Job, Text\n"
    job += "job = Job(name='j', columns={'a': Text()}, measures={'n': Count()})\n"
    root = folder({"jobs/j.py": job, "jobs/_rates.py": "RATE = 1", "jobs/_unused.py": ""})

    def digest_with(name, text):
        (root / "jobs" / name).write_text(text)
        return load_named("j", Workspace.at(root)).digest

    first = digest_with("_unused.py", "")
    assert digest_with("_unused.py", "A = 1") == first
    edits_itself = job + "open(__file__, 'a').write('# later')\n"
    assert digest_with("j.py", edits_itself) != load_named("j", Workspace.at(root)).digest
    assert digest_with("j.py", job) == first != digest_with("_rates.py", "RATE = 20")
