import os
import shutil
from pathlib import Path

import pytest

import pipelines
from pipelines import stages
from pipelines.errors import UsageError
from pipelines.sinks.stored import good_runs
from pipelines.sources.storage import Storage
from tests.sinks.results import publish, result_of, snapshot

ROOT = Path("include/output/average")


@pytest.fixture(autouse=True)
def scores(private_workspace):
    Path("scores").mkdir()
    Path("scores/math.txt").write_text("Lisi 88\nZhangsan 90\n")


def run(output=None, source="scores", **options):
    return pipelines.run("average", [source], output=output, **options).output


@pytest.fixture
def refused(monkeypatch):
    """Checks that a run is refused before any work, and that nothing has changed."""

    def check(cause, output=None, source="scores"):
        before = snapshot(".")
        with monkeypatch.context() as patch, pytest.raises(UsageError, match=cause):
            patch.delattr(stages, "reduce")
            run(output, source)
        assert snapshot(".") == before

    return check


def test_an_earlier_output_is_replaced_whole():
    Path("bad.txt").write_text("Wang 1\nWang x\n")
    run("deep/down/out", "bad.txt", max_rejects=1)
    assert Path("deep/down/out/_report/rejects.csv").exists()
    run("deep/down/out/")
    assert Path("deep/down/out/part-r-00000").read_text() == "Lisi\t88\nZhangsan\t90\n"
    assert not Path("deep/down/out/_report/rejects.csv").exists()
    assert os.listdir("deep/down") == ["out"]


def test_a_private_folder_stays_private():
    Path("out").mkdir(mode=0o700)
    run("out"), run("out")
    assert Path("out").stat().st_mode & 0o777 == 0o700


def test_a_new_folder_is_as_open_as_any_other():
    assert Path(run("out")).stat().st_mode == Path("scores").stat().st_mode


def test_a_link_stays_and_leads_to_the_output():
    Path("link").symlink_to("real")
    run("link"), run("link")
    assert Path("link").is_symlink()
    assert Path("real/_SUCCESS").exists()


def test_a_failed_run_leaves_the_earlier_output(command):
    before = snapshot(run("out"))
    Path("scores/bad.txt").write_text("Wang 1\nWang x\n")
    assert command("run", "average", "scores", "--output", "out")[0] == 1
    assert snapshot("out") == before


@pytest.mark.parametrize("name", ["notes.txt", ".hidden", "_report/mine.csv", "sub/file"])
def test_a_file_added_to_an_output_protects_it(refused, name):
    added = Path(run("out"), name)
    added.parent.mkdir(exist_ok=True)
    added.write_text("mine")
    refused("which Tallyflow did not write", "out")


@pytest.mark.parametrize("files", [{"part-r-00000": "a\t1\n", "_SUCCESS": ""}, {"_report/summary.json": '{"a": 1}'}])
def test_our_names_alone_do_not_make_a_folder_ours(refused, folder, files):
    refused("which Tallyflow did not write", folder(files))


def test_a_file_added_during_the_run_is_noticed():
    before = snapshot(run("out")) | {"late.txt": b""}
    Path("out/late.txt").touch()
    with pytest.raises(UsageError, match=r"late\.txt"):
        publish(result_of({"key": ["a"]}))
    assert snapshot("out") == before
    assert sorted(os.listdir()) == ["out", "scores"]


def test_places_that_cannot_be_an_output(refused, tmp_path, monkeypatch):
    Path("file").write_text("mine")
    refused("it is a file", "file")
    refused("file is a file", "file/out")
    refused("--output is empty", "")
    Path("empty").mkdir()
    monkeypatch.chdir("empty")
    refused("the current directory", ".", tmp_path / "scores")


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("scores", "scores"),
        ("scores", "scores/deep/out"),
        ("scores", "link/out"),
        ("link", "scores/out"),
        ("scores/*", "scores/out"),
        ("sc*", "scores/out"),
        ("**/*", "out"),
        (".", None),
    ],
)
def test_an_output_that_a_run_would_read_is_refused(refused, source, output):
    Path("link").symlink_to("scores")
    refused("the input", output, source)


@pytest.mark.parametrize("source", ["out", "out/part-r-00000", "out/_report/result.parquet"])
def test_an_output_cannot_replace_its_own_input(refused, source):
    run("out")
    refused("it holds the input", "out", source)


@pytest.mark.parametrize(
    ("source", "output"), [("scores", "scores/_out"), ("scores/*.txt", "scores/out"), ("scores", "scores2")]
)
def test_an_output_that_no_run_would_read_is_allowed(source, output):
    run(output, source)
    assert pipelines.run("average", [source], output=output).summary["records"]["read"] == 2


def test_each_run_gets_a_folder_and_latest_leads_to_the_newest():
    outputs = [run(), run(), run()]
    assert good_runs(str(ROOT.absolute()), Storage()) == outputs
    assert os.readlink(ROOT / "latest") == Path(outputs[-1]).name


def test_the_newest_run_sorts_last_after_the_clock_was_set_back():
    Path(run()).rename(ROOT / "2999-01-01T000000.000000Z")
    assert Path(run()).name == os.readlink(ROOT / "latest") == "2999-01-01T000000.000001Z"


def test_keep_deletes_only_our_own_old_runs():
    Path("tallyflow.toml").write_text("[jobs.average]\nkeep = 2\n")
    annotated = Path(run())
    (annotated / "notes.txt").write_text("mine")
    shutil.copytree(run(), ROOT / "saved")
    kept = [Path(run()).name for _ in range(3)][1:]
    assert sorted(os.listdir(ROOT)) == [annotated.name, *kept, "latest", "saved"]


def test_an_output_folder_and_an_output_root_are_inputs():
    run()
    Path("scores/math.txt").write_text("Lisi,10\nZhang San,20\n")
    newest = run()
    (ROOT / "2999-01-01T000000.000000Z").mkdir()
    (ROOT / "2999-01-01T000000.000000Z/part-r-00000").write_text("Unfinished\t1\n")
    for source in (newest, ROOT, ROOT / "latest", ROOT.parent):
        assert Path(run("again", source), "part-r-00000").read_text() == "Lisi\t10\nZhang San\t20\n"
