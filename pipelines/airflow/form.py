"""The trigger form: its fields, made from the options of a run, and the check of what was sent."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from airflow.sdk import Param

from pipelines.airflow import confinement
from pipelines.errors import UsageError, excerpt
from pipelines.model.options import Options, suggestion
from pipelines.sources.storage import redacted
from pipelines.workspace.settings import SETTINGS_FILE, JobSettings, Workspace

# A scheduler is sent the job's code and the store's credentials, so the form may not name one.
_OPTIONS = [option for option in dataclasses.fields(Options) if option.name != "scheduler"]
_FIELDS = ["input", "output", *(option.name for option in _OPTIONS)]


class Form(NamedTuple):
    """None stands for the stored setting."""

    inputs: list[str] | None
    output: str | None
    options: dict[str, object]


def form_fields(workspace: Workspace, settings: JobSettings) -> dict[str, Param]:
    def shown(*locations: str) -> str:
        return ", ".join(redacted(location).removeprefix(f"{workspace.root}/") for location in locations)

    fields = {
        "input": Param(
            None,
            f"Files, folders, globs or URLs under {shown(*workspace.data_roots, *workspace.output_roots)}, "
            f"one on each line. Default: {shown(*settings.inputs)}",
            title="Input",
            type=["array", "string", "null"],
            items={"type": "string"},
        ),
        "output": Param(
            None,
            f"A folder under {shown(*workspace.output_roots)}. Default: a new one in {shown(settings.output_root)}",
            title="Output",
            type=["string", "null"],
        ),
    }
    for option in _OPTIONS:
        value = settings.options_as_written.get(option.name)
        if "choices" in option.metadata:
            schema: dict[str, Any] = {"type": ["string", "null"], "enum": [None, *option.metadata["choices"]]}
        elif isinstance(option.default, bool):
            value, schema = getattr(settings.options, option.name), {"type": "boolean"}
        elif isinstance(option.default, int):
            value, schema = getattr(settings.options, option.name), {"type": ["integer", "null"], "minimum": 0}
        else:
            value = None if value is None else ",".join(value) if isinstance(value, list) else str(value)
            schema = {}  # a plain text box, whose text `Options` checks
        title = option.name.replace("_", " ").capitalize()
        fields[option.name] = Param(value, option.metadata["help"], title=title, **schema)
    return fields


def read_form(conf: Mapping[str, Any], workspace: Workspace, settings: JobSettings) -> Form:
    """Airflow takes any key without a word, so unknown ones fail here."""
    for name in conf:
        if name == "scheduler":
            raise UsageError(f"a run cannot choose its Dask scheduler; set it in {SETTINGS_FILE}")
        if name not in _FIELDS:
            raise UsageError(f"no field {excerpt(name)}{suggestion(name, _FIELDS)}; there are {', '.join(_FIELDS)}")
    given = {name: value for name, value in conf.items() if value not in (None, "", [])}
    listed, output = given.pop("input", []), given.pop("output", None)
    lines = listed.splitlines() if isinstance(listed, str) else listed
    inputs = [confinement.input_location(line.strip(), workspace, settings) for line in lines if line.strip()]
    return Form(inputs or None, output and confinement.output_location(output.strip(), workspace, settings), given)
