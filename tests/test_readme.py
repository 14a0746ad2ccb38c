import re
import shlex
from pathlib import Path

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
