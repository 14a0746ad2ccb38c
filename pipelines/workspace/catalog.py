"""Finds jobs: the built-in ones, and those in a workspace's `jobs/`. A job file assigns `job = Job(...)`."""

from __future__ import annotations

import hashlib
import importlib
import sys
import traceback
import types
from pathlib import Path
from typing import NamedTuple

from pipelines.errors import TallyflowError, UsageError
from pipelines.installation import PACKAGE
from pipelines.model.job import Job
from pipelines.model.options import suggestion
from pipelines.workspace.settings import OVERVIEW, SETTINGS_FILE, Workspace


class LoadedJob(NamedTuple):
    """`digest` is of the code that made the job, whatever its files hold by now."""

    job: Job
    digest: str


def job_files(workspace: Workspace) -> dict[str, Path]:
    """Each job's file by its name. A workspace's job takes the place of a built-in one."""
    folders = (PACKAGE / "jobs", workspace.jobs_folder)
    return {path.stem: path for folder in folders for path in sorted(folder.glob("[!_.]*.py"))}


def find_job(name_or_file: str, workspace: Workspace) -> Job:
    if name_or_file.endswith(".py"):
        return load_job(Path(name_or_file))
    return load_named(name_or_file, workspace).job


def load_named(name: str, workspace: Workspace) -> LoadedJob:
    files = job_files(workspace)
    if name not in files:
        raise UsageError(f"no job '{name}'{suggestion(name, list(files))}; there are {', '.join(files)}")
    loaded = _load(files[name])
    if loaded.job.name != name:
        raise UsageError(f"{files[name]}: the job is named '{loaded.job.name}'; name it as its file is named")
    return loaded


def stray_settings(workspace: Workspace) -> list[str]:
    """A message for each table of settings that no job would ever use."""
    names = list(job_files(workspace))
    return [
        f"{SETTINGS_FILE}: [jobs.{name}] names no job{suggestion(name, names)}"
        for name in workspace.stored.get("jobs", {})
        if name not in (*names, OVERVIEW, "group")
    ]


def all_jobs(workspace: Workspace) -> dict[str, Job | TallyflowError]:
    """Every job, or why its file does not load."""
    found: dict[str, Job | TallyflowError] = {}
    for name in job_files(workspace):
        try:
            found[name] = find_job(name, workspace)
        except TallyflowError as mistake:
            found[name] = mistake
    return found


def load_job(path: Path) -> Job:
    return _load(path).job


def _load(path: Path) -> LoadedJob:
    path = path.absolute()
    if not path.is_file():
        raise UsageError(f"no job file {path}")
    try:
        module, code = _execute(path)
    except (Exception, SystemExit) as problem:
        lines = [f.lineno for f in traceback.extract_tb(problem.__traceback__) if f.filename == str(path)]
        line = lines[-1] if lines else getattr(problem, "lineno", 1)
        kind = "" if isinstance(problem, TallyflowError) else f"{type(problem).__name__}: "
        raise UsageError(f"{path}:{line}: {kind}{problem}") from None
    if not isinstance(job := getattr(module, "job", None), Job):
        raise UsageError(f"{path}: a job file must assign `job = Job(...)`. If it is no job, start its name with _")
    return LoadedJob(job, hashlib.sha256(repr(code).encode()).hexdigest())


def _execute(path: Path) -> tuple[types.ModuleType, list[bytes]]:
    """Run a job file, and forget it and what it imported from its folder. Gives the code of all those too.

    Code that cannot be imported is pickled by value, so it reaches workers that lack the files.
    """
    module = types.ModuleType(f"tallyflow_job_{path.stem}")
    module.__file__ = str(path)
    known, code = set(sys.modules), [path.read_bytes()]
    sys.modules[module.__name__] = module
    # Last, so that a job called `calendar` or `json` hides no library.
    sys.path.append(str(path.parent))
    importlib.invalidate_caches()
    try:
        exec(compile(code[0], path, "exec", dont_inherit=True), module.__dict__)
    finally:
        sys.path.remove(str(path.parent))
        new = {name: sys.modules[name] for name in set(sys.modules) - known}
        own = sorted(name for name, found in new.items() if found is module or _is_beside(path, name, found))
        for name in own:
            del sys.modules[name]
    helpers = (getattr(new[name], "__file__", None) for name in own if new[name] is not module)
    return module, code + [Path(file).read_bytes() for file in helpers if file]


def _is_beside(job_file: Path, name: str, module: types.ModuleType) -> bool:
    places = [getattr(module, "__file__", None) or "", *vars(module).get("__path__", ())]
    own = str(job_file.parent / name.partition(".")[0])
    return own != str(PACKAGE) and any(place.startswith(own) for place in places)
