"""A file that changes after it was listed fails the run, since no answer would be that of any one version."""

import gzip
import os
from random import Random

import pytest

from pipelines import stages
from pipelines.errors import InputError
from pipelines.formats.context import BlockContext, Plan
from pipelines.formats.registry import read_block
from pipelines.formats.scanning import scanner
from pipelines.sources.block import Block
from pipelines.workspace.request import make_request
from pipelines.workspace.settings import Workspace

TEXT = "".join(f"{number}\n" for number in Random(0).choices(range(10**9), k=100_000)).encode()


def grow(path):
    with path.open("ab") as file:
        file.write(path.read_bytes())


def replace_by_a_twin(path):
    path.with_name("twin").write_bytes(path.read_bytes())
    path.with_name("twin").replace(path)


CHANGES = {
    "grows": (grow, "it changed while"),
    "shrinks": (lambda path: os.truncate(path, path.stat().st_size - 1000), "it changed while"),
    "is emptied": (lambda path: os.truncate(path, 0), "it changed while"),
    "is replaced": (replace_by_a_twin, "it changed while"),
    "vanishes": (os.remove, "removed during the run"),
}

pytestmark = pytest.mark.parametrize(("change", "words"), CHANGES.values(), ids=CHANGES)


@pytest.fixture(params=["a.txt", "a.gz"])
def path(request, folder):
    return folder({"a.txt": TEXT, "a.gz": gzip.compress(TEXT, 1)}) / request.param


def test_a_change_after_the_listing(path, change, words):
    request = make_request(Workspace.find(), "even_odd", path, options={"block_size": "300KB"})
    manifest = stages.ingest(request)
    change(path)
    with pytest.raises(InputError, match=f"{path.name}: .*{words}"):
        stages.reduce(request, manifest)


def test_a_change_while_a_worker_reads(path, change, words, monkeypatch):
    monkeypatch.setattr(scanner, "BATCH_BYTES", 100_000)
    request = make_request(Workspace.find(), "even_odd", path)
    block = Block(tuple(stages.ingest(request).files))
    batches = read_block(BlockContext(Plan(request.job, request.options, request.storage), block))
    assert next(batches).rows < TEXT.count(b"\n")
    change(path)
    with pytest.raises(InputError, match=f"{path.name}: .*{words}"):
        list(batches)
