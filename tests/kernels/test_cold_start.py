import os
import shutil
import subprocess
import sys

from pipelines.installation import PACKAGE


def start(number, **variables):
    line = [sys.executable, "-c", "from pipelines.cli.main import main; main()", "run", "even_odd", "input1"]
    return subprocess.Popen(
        [*line, "--output", f"out{number}"], env=os.environ | variables, stderr=subprocess.PIPE, text=True
    )


def test_cold_starts_at_once_and_from_a_read_only_install(folder, tmp_path):
    folder({"n": "1\n2\n3\n"})
    installed = shutil.copytree(PACKAGE, tmp_path / "site/pipelines", ignore=shutil.ignore_patterns("__pycache__"))
    # A file where a folder is wanted stops even root, which permissions do not.
    for package in installed.rglob("__init__.py"):
        (package.parent / "__pycache__").touch()
    (tmp_path / "no-home").touch()
    before = sorted(installed.rglob("*"))

    site = str(installed.parent)
    runs = [start(number, PYTHONPATH=site, XDG_CACHE_HOME=str(tmp_path / "cold")) for number in range(3)]
    runs.append(start(3, PYTHONPATH=site, XDG_CACHE_HOME=str(tmp_path / "no-home")))
    messages = [run.communicate(timeout=300)[1] for run in runs]
    assert [run.returncode for run in runs] == [0] * 4, messages
    assert {(tmp_path / f"out{number}/part-r-00000").read_text() for number in range(4)} == {"even\t2\nodd\t4\n"}
    assert any("Only the first run" in message for message in messages[:3])
    assert "were writable" in messages[3]
    assert sorted(installed.rglob("*")) == before

    assert (
        "Compiling" not in start(4, PYTHONPATH=site, XDG_CACHE_HOME=str(tmp_path / "cold")).communicate(timeout=300)[1]
    )
    compiled = {path.name for path in (tmp_path / "cold").glob("tallyflow/kernels/*/pipelines.*")}
    sources = {path.stem: path.read_text() for path in (PACKAGE / "kernels").glob("*.py")}
    assert len(compiled) == sum(source.count("\n@kernel(") for source in sources.values()), "no question compiles more"
