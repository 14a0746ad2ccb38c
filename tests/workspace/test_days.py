from pathlib import Path

import pytest

import pipelines
from pipelines.workspace.checks import CheckError
from pipelines.workspace.request import make_request
from pipelines.workspace.settings import Workspace

ROOT = Path("include/output/even_odd")


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def configure(settings):
    write({"tallyflow.toml": f"[jobs.even_odd]\n{settings}"})


def part(name):
    return (ROOT / name / "part-r-00000").read_text()


@pytest.mark.parametrize(
    ("template", "form"),
    [
        ("{{ ds }}", "2025-12-0{}"),
        ("d{{ds_nodash}}", "d2025120{}"),
        ("{{ year }}/{{ month }}/{{ day }}", "2025/12/0{}"),
    ],
)
def test_each_day_has_its_own_folder_which_a_rerun_replaces(command, template, form):
    configure(f'input = "in/{template}"')
    write({f"in/{form.format(1)}/a.txt": "4\n", f"in/{form.format(2)}/a.txt": "7\n"})
    for day in ("2025-12-01", "2025-12-02"):
        assert command("run", "even_odd", "--day", day)[0] == 0
    write({f"in/{form.format(1)}/late.txt": "6\n"})
    result = pipelines.run("even_odd", day="2025-12-01")
    assert sorted(path.name for path in ROOT.iterdir()) == ["day=2025-12-01", "day=2025-12-02"]
    assert (part("day=2025-12-01"), part("day=2025-12-02")) == ("even\t10\n", "odd\t7\n")
    assert result.account.inputs == [f"in/{form.format(1)}"]


@pytest.mark.parametrize(
    ("settings", "flags", "message"),
    [
        ('input = "a/{{ ds }}"', [], "such as --day"),
        ('input = "a/{{ ds }}"', ["--day=2025-12-09"], "a/2025-12-09"),
        ('input = ["a/{{ ds }}", "b/{{ ds }}"]', ["--day=2025-12-01"], "no files to read in b/2025-12-01"),
        ('input = "a"', ["--day=2025-12-01"], "{{ ds }}"),
    ],
)
def test_a_run_without_a_day_or_its_files_publishes_nothing(command, settings, flags, message):
    configure(settings)
    write({"a/2025-12-01/n.txt": "1\n", "b/2025-12-01/_SUCCESS": ""})
    status, _, errors = command("run", "even_odd", *flags)
    assert status and message in errors and not list(ROOT.glob("day=*"))


def test_checks_hold_a_result_back_until_they_are_overruled(command):
    configure('input = "in"\nexpect = { min_records = 2, max_change = "25%" }')
    for records, failure in ((8, ""), (10, ""), (13, "30.0% more than the latest good run (10)"), (1, "min_records")):
        write({"in/n.txt": "2\n" * records})
        status, _, errors = command("run", "even_odd")
        assert status == bool(failure) and failure in errors
    assert part("latest") == "even\t20\n"
    assert command("run", "even_odd", "--no-checks")[0] == 0 and part("latest") == "even\t2\n"


def test_a_day_is_compared_with_the_nearest_day_before_it():
    configure('input = "in/{{ ds }}"\nexpect = { max_change = "50%" }')
    write({f"in/2025-12-0{day}/n.txt": "2\n" * records for day, records in ((1, 10), (2, 2), (3, 2), (9, 90))})
    for day in (9, 1):
        pipelines.run("even_odd", day=f"2025-12-0{day}")
    for day in (2, 3):
        with pytest.raises(CheckError, match="fewer than 2025-12-01"):
            pipelines.run("even_odd", day=f"2025-12-0{day}")


@pytest.mark.parametrize(
    ("stored", "day", "own"), [("in", None, "latest"), ("{{ ds }}", "2025-12-01", "day=2025-12-01")]
)
def test_a_trial_is_unchecked_and_leaves_the_jobs_results_alone(stored, day, own):
    configure(f'input = "{stored}"\nexpect = {{ min_records = 2 }}')
    write({f"{day or stored}/n.txt": "2\n2\n", "other.txt": "5\n"})
    pipelines.run("even_odd", f"./{day or stored}/", day=day)
    trial = pipelines.run("even_odd", "other.txt", day=day)
    assert Path(trial.output).parent == ROOT.absolute() / "_trials" and part(own) == "even\t4\n"


def test_the_stored_table_is_loaded_by_no_trial_and_through_no_airflow_connection(caplog):
    configure('input = "in"\nload = "postgresql://127.0.0.1/shop"\ntable = "totals"')
    assert make_request(Workspace.find(), "even_odd").options.load
    assert not make_request(Workspace.find(), "even_odd", "other").options.load
    assert make_request(Workspace.find(), "even_odd", "other", options={"table": "scratch"}).options.load
    configure('load = "warehouse"\ntable = "totals"')
    assert not make_request(Workspace.find(), "even_odd").options.load and "totals is not loaded" in caplog.text


def test_stored_lookups_start_from_the_workspace(tmp_path, monkeypatch):
    job = """
from pipelines import Count, Job, Lookup, Text
shops = Lookup("shops.csv", on="shop", columns={"city": Text()})
job = Job(name="visits", columns={"shop": Text()}, lookups=[shops], key="city", measures={"n": Count()})
"""
    write({"jobs/visits.py": job, "tallyflow.toml": '[jobs.visits]\nlookup = "more.csv ON shop"'})
    monkeypatch.chdir("jobs")
    request = make_request(Workspace.find(), "visits")
    assert request.job.lookups[0].path == f"{tmp_path}/shops.csv"
    assert request.options.lookup == (f"{tmp_path}/more.csv ON shop",)
