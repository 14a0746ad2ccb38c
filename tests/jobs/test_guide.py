"""The commands and code in docs/jobs.md, docs/group.md and docs/values.md."""

import os
import re
import shlex
from decimal import Decimal as D
from pathlib import Path

import pytest

import pipelines
from pipelines.model.options import Options
from pipelines.sql.builder import group_job

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.fixture
def workspace(command):
    for program, *words in (shlex.split(line, comments=True) for line in blocks("jobs.md", "sh")[0].splitlines()):
        if program == "cd":
            os.chdir(*words)
        else:
            assert command(*words)[0] == 0, words


def test_the_job_files(workspace, command, folder):
    sales, regions, ported, declared, script = blocks("jobs.md", "python")
    Path("jobs/sales.py").write_text(sales)
    assert pipelines.compute("sales").table.rows() == [
        ("Harbour", 2025, 3, D("13.1"), 13.1 / 3),
        ("Station", 2025, 1, 12, 12),
    ]

    Path("jobs/regions.py").write_text(regions)
    Path("include/shops.csv").write_text("shop,region\nHarbour,Coast\n")
    assert pipelines.compute("regions", "include/data/sales").table.rows() == [("", 24), ("Coast", D("5.1"))]

    weather = folder({"weather.txt": "1950-01-02 -11\n1949-07-01 111\n1950-06-30 22\n1949-01-01 78\n"})
    for code in (ported, declared):
        Path("jobs/hottest.py").write_text(code)
        assert command("run", "hottest", weather, "--output", "hot")[0] == 0
        assert Path("hot/part-r-00000").read_text() == "1949\t111\n1950\t22\n"

    exec(script, {})
    assert Path("out/part-r-00000").read_text().startswith("Lisi\t89\n")


@pytest.mark.parametrize("page", ["group.md", "values.md"])
def test_commands_print_what_the_page_shows(workspace, command, page):
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.MULTILINE)
    assert steps
    for line, shown in steps:
        program, *words = shlex.split(line)
        if program == "cat":
            Path(*words).write_text(shown)
        else:
            assert command(*words)[:2] == (0, shown)
    for code in blocks(page, "python"):
        exec(code, {})


def test_every_function_that_the_page_lists_is_known(folder):
    listed = (DOCS / "group.md").read_text().partition("## The SQL that it knows")[2].partition("\n## ")[0]
    names = {
        name
        for row in listed.splitlines()
        if not row.startswith("| Casts")
        for name in re.findall(r"`([a-z]\w+)`", row)
    }
    calls = {
        "()": "pi now",
        "": "current_date",
        "(a, a)": "coalesce ifnull nullif greatest least pow atan2",
        "(a, a || a)": "left right substr strpos contains starts_with ends_with",
        "(a, a, a)": "if make_date",
        "(a, '%Y')": "strftime strptime regexp_matches regexp_full_match regexp_extract",
        "(a, 'x', 'y')": "replace regexp_replace",
        "(a, 2, 'x')": "lpad rpad",
        "(a, 'x', 2)": "split_part",
        "('day', a)": "date_part date_trunc concat_ws",
        "('day', a, a)": "date_diff",
        "(day FROM a)": "extract",
        "(a, INTERVAL 1 day)": "date_add",
        "(INTERVAL 1 day, a)": "time_bucket",
    }
    special = {name: call for call, some in calls.items() for name in some.split()}
    keys = [f"concat(a, {name}{special.get(name, '(a)')}) AS {name}" for name in names]
    job = group_job([str(folder({"a.csv": "a\n1\n"}))], by=keys, options=Options())
    assert set(job.keys) == names > {"round", "epoch_ms"}


def test_the_guide_names_every_field_type_and_measure():
    declarations = [name for name in pipelines.__all__ if name not in ("Job", "Result", "TallyflowError")]
    for name in (*pipelines.Job.__dataclass_fields__, *declarations):
        assert re.search(rf"`{name}\b|pipelines\.{name}\b", (DOCS / "jobs.md").read_text()), name
