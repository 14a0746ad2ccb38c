"""A workspace: the folder with a user's jobs, data, outputs and `tallyflow.toml`."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from pipelines.errors import UsageError
from pipelines.installation import cache_home
from pipelines.model.options import Options, lookup_parts, suggestion
from pipelines.sources.storage import is_url, redacted
from pipelines.workspace.checks import Expectations
from pipelines.workspace.days import is_daily

SETTINGS_FILE = "tallyflow.toml"
HOME_VARIABLE = "TALLYFLOW_HOME"
STATE_VARIABLE = "TALLYFLOW_STATE"
# The overview has settings as a job does. No job's name starts so, and no input takes in a folder named so.
OVERVIEW = "_overview"

_WORKSPACE_KEYS: dict[str, Any] = {"jobs": dict, "cache": str, "data_roots": list, "output_roots": list}
_JOB_KEYS: dict[str, Any] = {
    "input": str | list,
    "output_root": str,
    "schedule": str,
    "watch": bool,
    "settle": int,
    "after": str | list,
    "keep": int,
    "connection": str,
    "look_back": int,
    "expect": dict,
    "notify": str | list,
}
_JOB_SETTINGS = [*_JOB_KEYS, *(option.name for option in fields(Options))]


@dataclass(frozen=True)
class JobSettings:
    """What a workspace stores for one job. `docs/operating.md` describes each setting."""

    inputs: tuple[str, ...]
    input_is_fixed: bool  # so that a run on any other is a trial
    daily: bool
    output_root: str
    schedule: str | None
    watch: bool
    settle: int
    after: tuple[str, ...]
    keep: int | None
    connection: str | None
    look_back: int
    expect: Expectations
    notify: tuple[str, ...]
    options: Options
    options_as_written: Mapping[str, Any]

    @property
    def zone(self) -> str:
        """Of the schedule and the days."""
        return self.options.timezone or "UTC"


@dataclass(frozen=True)
class Workspace:
    root: Path
    stored: Mapping[str, Any] = field(default_factory=dict, repr=False)
    text: str = field(default="", repr=False)

    @classmethod
    def find(cls, start: Path | None = None) -> Workspace:
        return cls.at(cls.find_root(start))

    @staticmethod
    def find_root(start: Path | None = None) -> Path:
        """TALLYFLOW_HOME, or the nearest folder from `start` up with a settings file, or else `start`."""
        if home := os.environ.get(HOME_VARIABLE):
            return Path(home).absolute()
        start = (start or Path.cwd()).absolute()
        return next((f for f in (start, *start.parents) if (f / SETTINGS_FILE).is_file()), start)

    @classmethod
    def at(cls, root: Path) -> Workspace:
        path = root.absolute() / SETTINGS_FILE
        try:
            return cls.parse(root.absolute(), path.read_text("utf-8-sig") if path.exists() else "")
        except (OSError, ValueError) as problem:
            raise UsageError(f"{path}: {problem}") from None

    @classmethod
    def parse(cls, root: Path, text: str) -> Workspace:
        path, stored = root / SETTINGS_FILE, tomllib.loads(text)
        for name, value in stored.items():
            if name not in _WORKSPACE_KEYS:
                raise UsageError(f"{path}: no setting '{name}'{suggestion(name, list(_WORKSPACE_KEYS))}")
            _check_type(str(path), name, value, _WORKSPACE_KEYS[name])
        return cls(root, stored, text)

    @property
    def jobs_folder(self) -> Path:
        return self.root / "jobs"

    @property
    def dags_folder(self) -> Path:
        return self.root / "dags"

    @property
    def state_folder(self) -> Path:
        """Airflow's database and logs, the generated secrets, and what one task hands to the next."""
        return self.root / os.environ.get(STATE_VARIABLE, ".tallyflow")

    @property
    def data_roots(self) -> list[str]:
        return [self.resolve(root) for root in self.stored.get("data_roots", ["include/data"])]

    @property
    def output_roots(self) -> list[str]:
        return [self.resolve(root) for root in self.stored.get("output_roots", ["include/output"])]

    @property
    def cache(self) -> str:
        return self.resolve(self.stored.get("cache", str(cache_home() / "partials")))

    def resolve(self, location: str) -> str:
        return location if is_url(location) else str(self.root / os.path.expanduser(location))

    def short(self, location: str) -> str:
        """The same place, by its path within the workspace if that is the current directory."""
        location = self.resolve(location)
        return location.removeprefix(f"{self.root}/") if self.root.resolve() == Path.cwd() else location

    def shown(self, location: str) -> str:
        """A path as it is within the workspace, or a URL without its secrets."""
        return redacted(location).removeprefix(f"{self.root}/")

    def settings(self, job: str) -> JobSettings:
        place = f"{self.root / SETTINGS_FILE}, [jobs.{job}]"
        stored = self.stored.get("jobs", {}).get(job, {})
        _check_type(place, job, stored, dict)
        for name, value in stored.items():
            if name in _JOB_KEYS:
                _check_type(place, name, value, _JOB_KEYS[name])
            elif name not in _JOB_SETTINGS:
                hint = suggestion(name, _JOB_SETTINGS) or f"; there are {', '.join(_JOB_SETTINGS)}"
                raise UsageError(f"{place}: no setting '{name}'{hint}")
        for name in ("keep", "settle", "look_back"):
            if stored.get(name, 1) < 1:
                raise UsageError(f"{place}: {name} must be 1 or more")
        schedule = stored.get("schedule", "@daily")
        written = {name: value for name, value in stored.items() if name not in _JOB_KEYS}
        inputs = _listed(stored.get("input", f"{self.data_roots[0]}/{job}"))
        try:
            options, expect = Options().updated(written), Expectations.parse(stored.get("expect", {}))
            options = replace(options, lookup=tuple(moved_lookup(text, self.resolve) for text in options.lookup))
            if (daily := is_daily(inputs)) and "keep" in stored:
                raise UsageError("a daily job keeps every day, so it takes no keep")
        except UsageError as mistake:
            raise UsageError(f"{place}: {mistake}") from None
        return JobSettings(
            inputs=tuple(map(self.resolve, inputs)),
            input_is_fixed="input" in stored,
            daily=daily,
            output_root=self.resolve(stored.get("output_root", f"{self.output_roots[0]}/{job}")),
            schedule=None if schedule == "never" else schedule,
            watch=stored.get("watch", True),
            settle=stored.get("settle", 10),
            after=_listed(stored.get("after", [])),
            keep=stored.get("keep"),
            connection=stored.get("connection"),
            look_back=stored.get("look_back", 7),
            expect=expect,
            notify=_listed(stored.get("notify", [])),
            options=options,
            options_as_written=written,
        )


def moved_lookup(text: str, move: Callable[[str], str]) -> str:
    """A `lookup` option with its file's path changed by `move`."""
    path, _ = lookup_parts(text)
    return text.replace(path, move(path), 1)


def names_connection(load: str) -> bool:
    """Whether `load` is the name of an Airflow connection, and so holds no address or password."""
    return bool(re.fullmatch(r"[\w.-]+", load))


def _listed(value: str | list[str]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value)


def _check_type(place: str, name: str, value: object, kind: Any) -> None:
    bad_list = isinstance(value, list) and not (value and all(isinstance(item, str) for item in value))
    if not isinstance(value, kind) or isinstance(value, bool) != (kind is bool) or bad_list:
        wanted = {dict: "a table", int: "a whole number", str: "text", list: "a list of text", bool: "true or false"}
        raise UsageError(f"{place}: {name} must be {wanted.get(kind, 'text or a list of text')}: {value!r}")
