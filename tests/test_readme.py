import re
import shlex
from pathlib import Path

import pytest

import pipelines
from pipelines.formats import registry

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_readmes_commands_work(command):
    assert command("init")[0] == 0
    (block,) = re.findall(r"```sh\n(.*?)```", PAGES[0].read_text(), re.DOTALL)
    results = [command(*shlex.split(line, comments=True)[1:]) for line in block.splitlines()]
    assert [status for status, _, _ in results] == [0] * 4
    assert Path("out/part-r-00000").read_text() == "Lisi\t89\nWanghua\t84\nZhangsan\t85\n"
    assert re.search(r"China +89\nMath +89\n", results[1][1])


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], page.name


def test_each_guarantee_names_tests_that_exist():
    named = re.findall(r"`((?:\w+/)?\w+\.py)`", (ROOT / "docs/guarantees.md").read_text())
    assert named
    assert [name for name in named if not any((ROOT / "tests").rglob(name))] == []


@pytest.mark.parametrize("page", ["README.md", "docs/input.md", "docs/lookups.md"])
def test_commands_print_what_the_page_shows(command, page):
    """`cat` shows a file, so it is written first."""
    (block,) = re.findall(r"```console\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    steps = [step.partition("\n")[::2] for step in block.split("$ ")[1:]]
    for line, shown in steps:
        program, *words = shlex.split(line)
        if program == "cat":
            Path(*words).write_text(shown)
        else:
            status, printed, said = command(*words)
            assert (said if status else printed) == shown
    assert program == "tallyflow"


def test_the_new_format_and_measure_of_the_architecture_page_work(monkeypatch, folder):
    code = {"__name__": "example"}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL):
        exec(block, code)
    monkeypatch.setattr(registry, "FORMATS", (code["KeyValues"], *registry.FORMATS))
    columns = {"shop": pipelines.Text(), "amount": pipelines.Number()}
    job = pipelines.Job(name="j", columns=columns, key="shop", measures={"filled": code["Filled"]("amount")})
    root = folder({"a.kv": "shop=North amount=5\nshop=North\namount=2 shop=South\n"})
    assert pipelines.compute(job, root, cache=False).table.rows() == [("North", 0.5), ("South", 1)]
