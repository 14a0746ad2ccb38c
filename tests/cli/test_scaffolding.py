import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
AVERAGES = "Lisi\t89\nWanghua\t84\nZhangsan\t85\n"


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_new_job_is_listed_and_runs(command):
    assert command("new", "shop-sales")[0] == 0
    assert "shop-sales" in command("jobs")[1]
    assert command("run", "shop-sales", "--output", "out")[0] == 0
    assert Path("out/part-r-00000").read_text().splitlines()[0] == "Harbour\t2025-01\t2\t7.9\t1.25"


@pytest.mark.parametrize("name", ["../up", "two words", "_hidden", "", "average", "group", "mine"])
def test_new_refuses_a_bad_or_taken_name(command, name):
    Path("jobs").mkdir()
    Path("jobs/mine.py").write_text("# my work")
    before = contents(".")
    assert command("new", name)[0] == 2
    assert contents(".") == before


def test_no_sample_is_put_among_real_files(command):
    for job in ("sales", "average"):
        Path("include/data", job).mkdir(parents=True)
        Path("include/data", job, "real.csv").write_text("real")
    assert command("new", "sales")[0] == command("init")[0] == 0
    assert os.listdir("include/data/sales") == os.listdir("include/data/average") == ["real.csv"]


def test_init_again_keeps_every_edit(command):
    assert command("init", "new/space")[0] == 0
    for path in contents("new"):
        path.write_text("# edited")
    before = contents("new")
    status, printed, _ = command("init", "new/space")
    assert (status, "Wrote" in printed, contents("new")) == (0, False, before)


def test_init_where_it_cannot_write(command):
    Path("taken").write_text("a file")
    status, _, said = command("init", "taken")
    assert (status, said.startswith("error: cannot write")) == (1, True)


def test_an_image_is_built_from_the_package_alone():
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    taken = {rule[1:] for rule in rules if rule.startswith("!")}
    assert (rules[0], taken) == ("*", {"pipelines", "pyproject.toml", "requirements.txt", "README.md"})


def test_a_built_wheel_works_outside_the_checkout_and_holds_none_of_its_users_files(tmp_path):
    for name in ("pipelines", "dags", "include/data"):
        shutil.copytree(ROOT / name, Path("source", name), symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "tallyflow.toml"):
        shutil.copy(ROOT / name, "source")
    Path("source/include/data/payroll").mkdir()
    for name in ("include/data/payroll/a.csv", "include/data/average/Math.txt", "dags/mine.py", "tallyflow.toml"):
        Path("source", name).write_text("# confidential")
    build = [sys.executable, "-m", "build", "--sdist", "--wheel", "--no-isolation", "--outdir", "dist", "source"]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        wheel.extractall("site")
    with tarfile.open(next(Path("dist").glob("*.tar.gz"))) as sdist:
        packed = {member.name: sdist.extractfile(member).read() for member in sdist if member.isfile()}
    assert any(name.endswith("starter/data/average/Math.txt") for name in packed)
    assert not [name for name, content in (packed | contents("site")).items() if b"# confidential" in content]
    sources = {path.relative_to("source") for path in contents("source/pipelines")}
    assert sources <= {path.relative_to("site") for path in contents("site")}
    shutil.rmtree("source")

    script = """if True:
        import os, pipelines
        from pipelines.cli.main import execute
        assert pipelines.__file__.startswith(os.environ["PYTHONPATH"])
        assert execute(["init", "space"]) == 0
        os.chdir("space")
        assert execute(["new", "sales"]) == execute(["run", "sales"]) == 0
        assert execute(["run", "average", "--output", "out"]) == 0
    """
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}, check=True)
    assert Path("space/out/part-r-00000").read_text() == AVERAGES
    assert "Zhangsan" in Path("space/out/_report/report.html").read_text()
    assert [path.read_bytes() for path in Path("space/dags").iterdir()] == [
        path.read_bytes() for path in ROOT.glob("dags/*.py")
    ]
