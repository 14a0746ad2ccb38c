"""The trigger form: its fields, made from the options of a run, and the check of what was sent."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from airflow.sdk import Param

from pipelines.airflow import confinement
from pipelines.errors import UsageError, excerpt
from pipelines.model.options import Options, suggestion
from pipelines.workspace.settings import SETTINGS_FILE, JobSettings, Workspace, moved_lookup, names_connection

# A scheduler is sent the job's code and the store's credentials, so the form may not name one.
_OPTIONS = {option.name: option for option in dataclasses.fields(Options) if option.name != "scheduler"}
_FIELDS = list(dict.fromkeys(["day", "input", "output", "checks", *_OPTIONS]))
_HELP = {
    "day": "The day to run. Default: the day that has just ended.",
    "load": "The Airflow connection of a PostgreSQL database to load the result into.",
}
# The UI picks a field's widget by its value where no type is set. A type would make the API refuse 5 for "5".
_LINES: dict[str, Any] = {"items": {"type": "string"}}


class Form(NamedTuple):
    """None stands for the stored setting."""

    inputs: list[str] | None
    output: str | None
    options: dict[str, Any]


def in_form_words(message: str) -> str:
    """`message` with each flag that it names as the form's field."""

    def field(flag: re.Match[str]) -> str:
        name = flag[2].replace("-", "_")
        return f'"{_title(name)}"{" off" * bool(flag[1])}' if name in _FIELDS else flag[0]

    return re.sub(r"(?<![\w'-])--(no-)?([a-z]+(?:-[a-z]+)*)\b", field, message)


def form_fields(workspace: Workspace, settings: JobSettings) -> dict[str, Param]:
    def shown(*locations: str) -> str:
        return ", ".join(map(workspace.shown, locations))

    inputs = (
        f"Files, folders, globs or URLs under {shown(*workspace.data_roots, *workspace.output_roots)}, one on each "
        f"line. A run on other input than {shown(*settings.inputs)} is a trial, and does not become the latest."
    )
    default = f"{'one for the day' if settings.daily else 'a new one'} in {shown(settings.output_root)}"
    fields = {name: _option_field(name, settings) for name in _OPTIONS} | {
        "input": Param([], inputs, title="Input", **_LINES),
        "output": Param("", f"A folder under {shown(*workspace.output_roots)}. Default: {default}", title="Output"),
    }
    return {name: fields[name] for name in _FIELDS if name != "day" or settings.daily}


def read_form(conf: Mapping[str, Any], workspace: Workspace, settings: JobSettings) -> Form:
    """Airflow takes any key without a word, so unknown ones fail here."""
    for name in conf:
        if name == "scheduler":
            raise UsageError(f"a run cannot choose its Dask scheduler; set it in {SETTINGS_FILE}")
        if name not in _FIELDS:
            raise UsageError(f"no field {excerpt(name)}{suggestion(name, _FIELDS)}; there are {', '.join(_FIELDS)}")
    given = {name: _lines(value) if _is_list(name) else value for name, value in conf.items()}
    given = {name: value for name, value in given.items() if value not in (None, "", [])}

    def readable(text: str) -> str:
        return workspace.short(confinement.input_location(text.strip(), workspace, settings))

    inputs, output = list(map(readable, given.pop("input", []))), str(given.pop("output", "")).strip()
    if not names_connection(str(given.get("load", "none"))):
        raise UsageError("--load takes the name of an Airflow connection, not an address")
    checked = Options().updated(given)
    if checked.lookup:
        given["lookup"] = [moved_lookup(text, readable) for text in checked.lookup]
    if checked.day:
        given["day"] = checked.day
    return Form(inputs or None, confinement.output_location(output, workspace, settings) if output else None, given)


def _title(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _is_list(name: str) -> bool:
    return name == "input" or (_OPTIONS.get(name) is not None and _OPTIONS[name].default == ())


def _lines(value: object) -> list[str]:
    items = value if isinstance(value, list) else str("" if value is None else value).splitlines()
    return [str(item) for item in items if str(item).strip()]


def _option_field(name: str, settings: JobSettings) -> Param:
    option = _OPTIONS[name]
    # Every viewer of the DAG sees its form, and these may hold URLs with passwords.
    value = None if name in ("load", "lookup") else settings.options_as_written.get(name)
    schema: dict[str, Any] = {}
    if "choices" in option.metadata:
        choices = [None, *option.metadata["choices"]]
        schema = {"type": ["string", "null"], "enum": choices, "values_display": {"null": ""}}
    elif name == "day":
        value, schema = None, {"type": ["string", "null"], "format": "date"}
    elif isinstance(option.default, bool):
        value, schema = getattr(settings.options, name), {"type": "boolean"}
    elif isinstance(option.default, int):
        value, schema = getattr(settings.options, name), {"type": ["integer", "null"], "minimum": 0}
    elif _is_list(name):
        value, schema = _lines(value), _LINES
    else:
        value = ",".join(value) if isinstance(value, list) else str("" if value is None else value)
    description = in_form_words(_HELP.get(name, option.metadata["help"])) + " One on each line." * _is_list(name)
    return Param(value, description, title=_title(name), **schema)
