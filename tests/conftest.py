import itertools
import os
import sys

import pytest
from hypothesis import HealthCheck, settings

import pipelines
from pipelines.cli.main import execute

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs the browser and PostgreSQL, so a skipped test there is a mistake."""
    report = yield
    if report.skipped and os.environ.get("TALLYFLOW_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped under TALLYFLOW_NO_SKIPS: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """No setting of the user's reaches a test, and no partial reaches the user's cache. Kernels are shared."""
    from pipelines.installation import cache_home

    kernels, cache = cache_home() / "kernels", tmp_path_factory.mktemp("cache")
    kernels.mkdir(parents=True, exist_ok=True)
    (cache / "tallyflow").mkdir()
    (cache / "tallyflow/kernels").symlink_to(kernels)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(cache))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("TALLYFLOW_HOME", "DASK_SCHEDULER_ADDRESS"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def cluster(private_environment):
    with pipelines.cluster() as client:
        yield client


@pytest.fixture(autouse=True)
def private_workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def folder(tmp_path):
    """Makes a new folder from {name: text or bytes}."""
    numbers = itertools.count(1)

    def make(files):
        root = tmp_path / f"input{next(numbers)}"
        root.mkdir()
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return root

    return make


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs `tallyflow` in this process as on a terminal, and gives its status, standard output and standard error."""

    def run(*words):
        capsys.readouterr()
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        status = execute([str(word) for word in words])
        return status, *capsys.readouterr()

    return run


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """In parallel, a file's tests stay in one process, and so do all that share the running Airflow."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("live" if item.path.parent.name == "live" else item.path.stem))
