"""Folders whose files are not all data: copies, table formats and unfinished outputs."""

import bz2
import gzip
from pathlib import Path

import pytest

from pipelines.errors import InputError
from pipelines.sources.listing import list_inputs
from pipelines.sources.storage import Storage

TEXT = b"1\n" * 40_000  # longer than the start that is compared first


@pytest.fixture(params=["disk", "s3"])
def listing(request):
    """Writes the files, and lists some inputs among them."""
    store = request.getfixturevalue("bucket") if request.param == "s3" else None
    root = f"{store.url}/" if store else ""

    def run(files, *inputs):
        if store:
            store.put(files)
        for name, content in {} if store else files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content)
        manifest = list_inputs([root + given for given in inputs], Storage())
        return [file.name.removeprefix(root) for file in manifest.files], " ".join(manifest.notes).replace(root, "")

    return run


def test_copies_count_once(listing):
    marked = ["a (1).csv", "a(2).csv", "a - Copy.csv", "a - Copy (2).csv", "a copy 2.csv", "Copy of a.csv"]
    files = dict.fromkeys(["a.csv", *marked], TEXT)
    files |= {"a.csv.gz": gzip.compress(TEXT), "a.csv (1).bz2": bz2.compress(TEXT)}
    names, note = listing({f"in/{name}": content for name, content in files.items()}, "in")
    assert names == ["in/a.csv"]
    assert note.count("(the same as in/a.csv)") == len(files) - 1


def test_what_only_looks_like_a_copy_is_read(listing):
    files = {
        "in/a.csv": TEXT + b"1\n",
        "in/a (1).csv": TEXT + b"2\n",
        "in/a.csv.gz": gzip.compress(TEXT),
        "in/a.csv.xz": b"damaged",
        "in/b (2025).csv": TEXT,
        "in/b (2026).csv": TEXT,
        "in/monday.csv": TEXT,
        "in/other/monday.csv": TEXT,
    }
    assert listing(files, "in") == (sorted(files), "")


@pytest.mark.parametrize(
    ("mark", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/00001-8d2f-4c.metadata.json", "Iceberg"),
    ],
)
def test_a_table_format_is_refused_from_above_and_from_inside(listing, mark, kind):
    files = {f"lake/sales/{mark}": b"{}", "lake/sales/data/year=1/a.parquet": b"x", "lake/plain/a.parquet": b"x"}
    inside = "lake/sales/data/year=1"
    for given in ("lake", "lake/sales", "lake/**/*.parquet", inside, f"{inside}/*", f"{inside}/a.parquet"):
        with pytest.raises(InputError, match=f"lake/sales: it is an? {kind} table"):
            listing(files, given)
    assert listing(files, "lake/plain")[0] == ["lake/plain/a.parquet"]


def test_a_folder_named_metadata_is_no_table(listing):
    files = {"in/a.parquet": b"x", "in/metadata/about.json": b"{}"}
    assert listing(files, "in")[0] == sorted(files)


def output(folder, parts=1, whole=True):
    names = ["_report/summary.json", "_report/result.parquet", *(f"part-r-0000{n}" for n in range(parts))]
    return {f"{folder}/{name}": b"x" for name in names + ["_SUCCESS"] * whole}


def test_an_output_stands_for_its_result(listing):
    runs = output("root/2026-01-01T000000.000000Z") | output("root/2026-01-02T000000.000000Z", parts=3)
    files = runs | output("root/2026-01-03T000000.000000Z", whole=False) | output("days/day=1") | output("days/day=2")
    assert listing(files, "root")[0] == ["root/2026-01-02T000000.000000Z/_report/result.parquet"]
    assert listing(files, "days")[0] == [f"days/day={day}/_report/result.parquet" for day in (1, 2)]
    assert listing(files, "days/*2/part-*")[0] == ["days/day=2/part-r-00000"]


@pytest.mark.parametrize("given", ["days", "days/day=2", "days/*/part-*"])
def test_an_unfinished_output_is_refused(listing, given):
    with pytest.raises(InputError, match=r"days/day=2: .*no _SUCCESS"):
        listing(output("days/day=1") | output("days/day=2", whole=False), given)


def test_a_glob_over_several_runs_is_refused(command, folder):
    Path("tallyflow.toml").write_text(f'[jobs.even_odd]\ninput = "{folder({"n.txt": "2"})}"\n')
    assert [command("run", "even_odd")[0] for _ in range(2)] == [0, 0]
    status, _, said = command("group", "include/output/even_odd/*", "--sum", "sum")
    assert (status, "would count twice" in said) == (1, True)
    assert command("group", "include/output/even_odd", "--sum", "sum", "--format", "csv")[1] == "sum_sum\n2\n"


def test_folder_columns_do_not_depend_on_how_the_input_is_typed(command, folder, monkeypatch):
    monkeypatch.chdir(folder({"year=2026/m/a.csv": "n\n1\n"}) / "year=2026")
    assert command("group", "m", "--by", "year", "--sum", "n", "--format", "csv")[1] == "year,n_sum\n2026,1\n"
