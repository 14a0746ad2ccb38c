import os
from pathlib import Path

import pytest

from pipelines.errors import InputError, UsageError
from pipelines.sources.listing import list_inputs, would_read
from pipelines.sources.manifest import Manifest
from pipelines.sources.storage import Storage

LITTER = [
    "Thumbs.db",
    "a.CRDOWNLOAD",
    "a.csv._COPYING_",
    "a.csv.bak",
    "a.csv~",
    "b.part",
    "c.tmp",
    "desktop.ini",
    "~$book.xlsx",
]
DATA = ["a.csv", "b[1].csv", "b1.csv", "sub/c.csv", "sub/deep/d.txt"]
HIDDEN = [".e.csv", "_f.csv", "sub/_hidden/g.csv", ".git/h.csv"]
SELECTIONS = {
    "data": DATA,
    "data/": DATA,
    "data/**": DATA,
    "data/*": DATA,
    "data/a.csv": ["a.csv"],
    "data/b[1].csv": ["b[1].csv"],
    "data/b[0-9].csv": ["b1.csv"],
    "data/?.csv": ["a.csv"],
    "data/s*": DATA[3:],
    "data/*/*.csv": ["sub/c.csv"],
    "data/**/*.csv": DATA[:4],
    "data/_f.csv": ["_f.csv"],
    "data/c.tmp": ["c.tmp"],
    "data/sub/_hidden": ["sub/_hidden/g.csv"],
    "data/*/_hidden/*.csv": ["sub/_hidden/g.csv"],
}


def write(*paths):
    for path in paths:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text("1\n")


def names(*inputs):
    return [file.name for file in list_inputs(inputs, Storage()).files]


@pytest.fixture(params=["disk", "s3"])
def root(request):
    paths = [f"data/{name}" for name in DATA + HIDDEN + LITTER]
    if request.param == "disk":
        write(*paths)
        return ""
    store = request.getfixturevalue("bucket")
    store.put(dict.fromkeys(paths, "1\n") | {"data/": "", "data/sub/": ""})  # as consoles mark folders
    return f"{store.url}/"


@pytest.mark.parametrize("given", SELECTIONS)
def test_which_files_an_input_means(root, given):
    expected = sorted(f"{root}data/{name}" for name in SELECTIONS[given])
    assert names(root + given) == expected
    everything = sorted(f"{root}data/{name}" for name in DATA + HIDDEN + LITTER)
    assert [file for file in everything if would_read(root + given, file, Storage())] == expected


def test_litter_is_named_once_in_a_note(root):
    (note,) = list_inputs([f"{root}data", f"{root}data/**"], Storage()).notes
    assert note.partition(": ")[2].split(", ") == [f"{root}data/{name}" for name in LITTER]


def test_a_file_named_twice_is_read_once(root):
    assert len(names(f"{root}data/a.csv", f"{root}data/*.csv", f"{root}data")) == len(DATA)


@pytest.mark.parametrize(
    ("given", "cause"), [("data/nope", "no such file"), ("data/*.xls", "no such file"), ("data/*.tmp", "c.tmp")]
)
def test_nothing_to_read_is_an_error(root, given, cause):
    with pytest.raises(InputError, match=cause):
        names(root + given)


def test_an_empty_input_is_not_the_current_directory():
    write("a.csv")
    with pytest.raises(UsageError, match="empty"):
        names("")


def test_links_and_other_spellings_count_once():
    write("data/a.csv")
    Path("data/loop").symlink_to(".")
    Path("data/b.csv").symlink_to("a.csv")
    assert names("data", "data/*.csv", "./data/../data/a.csv", f"file://{Path.cwd()}/data") == ["data/a.csv"]


def test_dots_after_a_link_mean_what_they_do_to_the_system():
    write("far/away/a.csv", "far/b.csv", "b.csv")
    Path("link").symlink_to("far/away")
    assert list_inputs(["link/../b.csv"], Storage()).files[0].path == os.path.realpath("far/b.csv")


def test_a_glob_starts_from_a_folder_with_brackets_or_from_home(monkeypatch, tmp_path):
    write("q[1]/a.csv", "q1/b.csv")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert names("q[1]/*.csv") == ["q[1]/a.csv"]
    assert names("~/q1/*.csv") == [f"{tmp_path}/q1/b.csv"]


@pytest.mark.parametrize(("make", "cause"), [(os.mkfifo, "a pipe"), (lambda p: os.symlink("gone", p), "to nothing")])
def test_what_is_not_a_file_is_named(make, cause):
    write("data/a.csv")
    make("data/odd")
    with pytest.raises(InputError, match=f"data/odd: .*{cause}"):
        names("data")


def test_a_name_that_is_not_unicode_survives_saving():
    write(os.fsdecode(b"data/caf\xe9.CSV.Gz"))
    list_inputs(["data"], Storage()).save(Path("manifest.json"))
    (file,) = Manifest.load(Path("manifest.json")).files
    assert (file.stem, file.extension, file.compression) == ("caf\\xe9", ".csv", ".gz")
    assert os.path.exists(file.path)


@pytest.mark.parametrize(
    ("given", "below"),
    [("data", "sub/c.csv"), ("data/sub/", "c.csv"), ("data/*/c.csv", "sub/c.csv"), ("data/sub/c.csv", "c.csv")],
)
def test_a_file_knows_its_path_below_the_input(root, given, below):
    assert [file.below for file in list_inputs([root + given], Storage()).files if file.stem == "c"] == [below]


@pytest.mark.parametrize("given", ["t", "t/year=2026", "t/year=2026/*/*/*.csv"])
def test_folders_give_columns(given):
    write("t/year=2026/shop%3Aname=A%2FB+C/till=__HIVE_DEFAULT_PARTITION__/x=1.csv")
    (file,) = list_inputs([given], Storage()).files
    assert file.folder_columns == {"year": "2026", "shop:name": "A/B+C", "till": None}
