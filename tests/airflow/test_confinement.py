import pytest

from pipelines.airflow import confinement
from pipelines.errors import UsageError
from pipelines.sources.listing import find_files
from pipelines.sources.storage import Storage
from pipelines.workspace.settings import Workspace


@pytest.fixture
def scope(folder):
    settings = 'data_roots = ["data", "s3://lake/in"]\noutput_roots = ["out"]\n[jobs.j]\ninput = "own"'
    root = folder({"tallyflow.toml": settings, "data/a/1.txt": "1", "data2/1.txt": "1", "secret/1.txt": "1"})
    (root / "out").mkdir()
    for parent in ("data", "out"):
        (root / parent / "door").symlink_to(root / "secret")
    workspace = Workspace.at(root)
    return workspace, workspace.settings("j")


@pytest.mark.parametrize("text", ["data", "data/a/*.txt", "./data/a", "out/other", "own/x", "s3://lake/in/x.csv"])
def test_an_input_inside_the_roots_is_taken(scope, text):
    assert confinement.input_location(text, *scope) == scope[0].resolve(text)


@pytest.mark.parametrize(
    "text",
    [
        *("secret", "data2", ".", "/", "~", "*", "dat*", "data/../secret", "data/*/../../secret", "data/a\0"),
        *("data/door", "data/door/1.txt", "{root}/secret", "file://{root}/secret", "local://{root}/secret"),
        *("s3://lake", "s3://lake/input", "s3://lake/in/../x", "s3://lake/in/%2e%2e/x", "s3://lake2/in"),
        *("s3://lake/in/x::file:///", "simplecache::s3://lake/in/x", "zip://x::{root}/secret", "memory://data"),
    ],
)
def test_an_input_outside_the_roots_is_refused(scope, text):
    with pytest.raises(UsageError, match="must lie inside"):
        confinement.input_location(text.format(root=scope[0].root), *scope)


@pytest.mark.parametrize("text", ["data", "data/*/1.txt", "data/**"])
def test_a_link_out_of_a_folder_or_glob_is_refused(scope, text):
    confinement.check_files(find_files([scope[0].resolve("data/a")], Storage()), *scope)
    with pytest.raises(UsageError, match="leads outside"):
        confinement.check_files(find_files([confinement.input_location(text, *scope)], Storage()), *scope)


@pytest.mark.parametrize("text", ["out", "out/", "out/j", "data/x", "out/../x", "out/door/x", "s3://lake/in/x"])
def test_an_output_must_be_a_folder_below_an_output_root(scope, text):
    assert confinement.output_location("out/new/deep", *scope) == f"{scope[0].root}/out/new/deep"
    with pytest.raises(UsageError):
        confinement.output_location(text, *scope)
