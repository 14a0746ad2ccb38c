"""Writes the starter files into a workspace, and never over or among a user's own."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from string import Template

from pipelines.errors import TallyflowError, UsageError, excerpt
from pipelines.installation import PACKAGE
from pipelines.model.job import JOB_NAME
from pipelines.sources.storage import is_url
from pipelines.workspace.catalog import job_files
from pipelines.workspace.settings import SETTINGS_FILE, Workspace

# Copies, never links: a checkout is a workspace too, and what its user puts there must not reach a wheel.
STARTER = PACKAGE / "starter"


def make_workspace(root: Path) -> dict[Path, bool]:
    """Each starter file or sample folder, and whether it was written."""
    written = {}
    with _writing(root):
        (root / "jobs").mkdir(parents=True, exist_ok=True)
        for source in (STARTER / SETTINGS_FILE, *sorted((STARTER / "dags").glob("*.py"))):
            target = root / source.relative_to(STARTER)
            written[target] = _create(target, source.read_bytes())
        for samples in sorted((STARTER / "data").iterdir()):
            target = root / "include/data" / samples.name
            written[target] = _fill(target, sorted(samples.iterdir()))
    return written


def make_job(workspace: Workspace, name: str) -> dict[Path, bool]:
    """The job file and its input folder, and whether each was written."""
    if not JOB_NAME.fullmatch(name):
        raise UsageError(f"a job's name starts with a letter, and holds letters, digits, _ and - only: {excerpt(name)}")
    job_file, (source, *_) = workspace.jobs_folder / f"{name}.py", workspace.settings(name).inputs
    code = Template((STARTER / "job.py.txt").read_text("utf-8")).substitute(name=name)
    with _writing(workspace.root):
        if name in (*job_files(workspace), "group") or not _create(job_file, code.encode()):
            raise UsageError(f"there is already a job '{name}'; choose another name")
        # An input that the settings name is the user's own.
        if is_url(source) or "input" in workspace.stored.get("jobs", {}).get(name, {}):
            return {job_file: True}
        return {job_file: True, Path(source): _fill(Path(source), [STARTER / "sales.csv"])}


def _fill(folder: Path, samples: list[Path]) -> bool:
    """A sample among real files would be added up with them."""
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        return False
    return all(_create(folder / sample.name, sample.read_bytes()) for sample in samples)


def _create(path: Path, content: bytes) -> bool:
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError), path.open("xb") as file:
        file.write(content)
        return True
    return False


@contextlib.contextmanager
def _writing(root: Path) -> Iterator[None]:
    try:
        yield
    except OSError as problem:
        raise TallyflowError(f"cannot write {problem.filename or root}: {problem.strerror}") from None
