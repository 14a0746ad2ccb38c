"""What Tallyflow's own output folders mean as inputs."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pipelines.errors import InputError
from pipelines.sources.manifest import SourceFile
from pipelines.sources.storage import EXTRAS, LATEST, PUBLISHING, RESULT, RUN_FOLDER, SUCCESS, SUMMARY
from pipelines.sources.trees import Entry, Tree

_PART = re.compile(r"part-r-\d+")
_IN_RUN = re.compile(rf"(?P<root>.*)/(?P<run>{RUN_FOLDER.pattern})/({_PART.pattern}|{RESULT})")


def is_part(entry: Entry) -> bool:
    return bool(_PART.fullmatch(entry.label))


def without_older_runs(tree: Tree, children: list[Entry]) -> list[Entry]:
    """An output root means its latest good run."""
    runs = sorted((child for child in children if child.is_folder and RUN_FOLDER.fullmatch(child.label)), reverse=True)
    if not runs:
        return children
    good = (run.label for run in runs if any(child.label == SUCCESS for child in tree.children(run)))
    older = {LATEST, *(run.label for run in runs)} - {next(good, None)}
    return [child for child in children if child.label not in older]


def result_in(tree: Tree, folder: Entry, children: list[Entry]) -> Entry | None:
    """The typed table that stands for the part files, if this is an output folder. An unfinished one is refused."""
    marks = {child.label: child for child in children if child.label in (EXTRAS, PUBLISHING, SUCCESS)}
    has_extras = EXTRAS in marks and marks[EXTRAS].is_folder
    extras = {f"{EXTRAS}/{child.label}": child for child in tree.children(marks[EXTRAS])} if has_extras else {}
    if SUCCESS not in marks and (SUMMARY in extras or PUBLISHING in marks):
        reason = f"Tallyflow began this output, and it has no {SUCCESS}, so it may be incomplete"
        raise InputError(f"{reason}. Wait for the run that writes it, or run that job again", folder.name)
    return extras.get(RESULT) if SUMMARY in extras else None


def refuse_several_runs(files: Iterable[SourceFile]) -> None:
    """A glob such as `root/*` would count the same records once for each run that is kept."""
    runs: dict[str, str] = {}
    for file in files:
        if (match := _IN_RUN.fullmatch(file.path)) and runs.setdefault(match["root"], match["run"]) != match["run"]:
            reason = f"it is another run of the job that wrote {runs[match['root']]}, so records would count twice"
            raise InputError(f"{reason}. Name the output root itself, which means its latest run", file.name)
