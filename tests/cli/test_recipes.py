"""Each command in docs/recipes.md prints what the page shows."""

import io
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.sinks.postgres import database, postgres_server  # noqa: F401

ROOT = Path(__file__).parents[2]
BLOCKS = re.findall(r"```console\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.DOTALL)
SERVER = "postgresql://localhost/shop"


@pytest.mark.parametrize("block", BLOCKS, ids=range(1, len(BLOCKS) + 1))
def test_recipe(block, command, monkeypatch, request):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples", "examples") + "/data")
    for line, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE):
        before, ours, words = line.partition("tallyflow ")
        printed = subprocess.run(before.removesuffix("| "), shell=True, check=True, capture_output=True).stdout.decode()
        if SERVER in words:
            words = words.replace(SERVER, request.getfixturevalue("database").url)
        if ours:
            monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(printed.encode())))
            status, printed, said = command(*shlex.split(words))
            assert status == 0, said
        assert printed == shown
        if SERVER in line:
            assert len(request.getfixturevalue("database").rows("TABLE monthly_sales")) == shown.count("\n") - 2
