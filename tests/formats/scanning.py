"""Reads one file's records without a cluster, in the oracle's terms."""

import contextlib
import functools
from fractions import Fraction
from typing import NamedTuple

import pytest

from pipelines.errors import InputError, TallyflowError
from pipelines.formats.account import Account
from pipelines.formats.agreement import Evidence
from pipelines.formats.binding import Binder
from pipelines.formats.context import BlockContext
from pipelines.formats.delimited.first_lines import Head
from pipelines.formats.delimited.layout import settle
from pipelines.formats.plan import Plan
from pipelines.formats.registry import read_block
from pipelines.formats.scanning import scanner
from pipelines.model.options import Options
from pipelines.sources.block import Block
from pipelines.sources.listing import list_inputs
from pipelines.sources.storage import Storage
from pipelines.values import dictionary
from pipelines.values.batch import ScientificColumn, as_series
from pipelines.values.decimal_marks import EITHER_MARK, MARK_OR_SEPARATOR
from pipelines.workspace.catalog import find_job
from pipelines.workspace.settings import Workspace
from tests.formats.oracle import Form, Reading

LENIENT = Options(max_rejects="100%")


class Found(NamedTuple):
    outcome: Reading | TallyflowError
    form: Form | None  # None where no layout could be settled


@contextlib.contextmanager
def small_buffers(random):
    """A small file then meets the ends of steps, batches and dictionaries as a large one does."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scanner, "STEP_BYTES", random.choice([1, 3, 64, 65, 2**18]))
        patch.setattr(scanner, "BATCH_BYTES", random.choice([150, 300, 2**22]))
        patch.setattr(dictionary, "DICTIONARY_ENTRIES", random.choice([1, 2**21]))
        yield


def form_of(dialect, body):
    separator, blanks, _, many, *_ = dialect.splitting
    fields = {name: at for name, (at,) in dialect.fields}
    marks = {None: ".?", EITHER_MARK: "", MARK_OR_SEPARATOR: ""}.get(dialect.decimal, dialect.decimal)
    return Form(
        separator, blanks, many, fields, dialect.narrowest, dialect.widest, dialect.header, dialect.labels, body, marks
    )


@functools.cache
def plan_for(job):
    return Plan(find_job(job, Workspace.find()), LENIENT, Storage({}))


def read_file(path, job, block_size=None):
    plan, form = plan_for(job), None
    (file,) = list_inputs([str(path)], plan.storage).files
    data = path.read_bytes()
    with contextlib.suppress(InputError):
        layout = b"\0" not in data[:1024] and settle(Head("", data, True, LENIENT), Binder(plan), Evidence(), "")
        form = form_of(layout.dialect, layout.body) if layout else None
    starts = range(0, max(1, file.size), block_size or max(1, file.size))
    blocks = [Block((file,), start, min(start + starts.step, file.size)) for start in starts]
    return Found(_read_blocks(plan, blocks if block_size else [Block((file,))]), form)


def _read_blocks(plan, blocks):
    records, account, lines, stop = [], Account(), 0, 0
    for block in blocks:
        context, own = _read_block(plan, block)
        if block.start and context.span.start not in (None, stop):
            context, own = _read_block(plan, Block(block.files, stop, block.stop, aligned=True))
        if isinstance(own, TallyflowError):
            has_line = isinstance(own, InputError) and own.line
            return InputError(own.reason, own.file, own.line + lines) if has_line else own
        records += own
        account.add(context.account, LENIENT, lines)
        lines, stop = lines + context.span.lines, context.span.stop
    (entry,) = account.files.values()
    assert entry.records == len(records) + entry.rejected
    return Reading(records, account.reject_table()["line"].to_list(), entry.totals_rows, entry.repeated_headers)


def _read_block(plan, block):
    context, records = BlockContext(plan, block), []
    try:
        for batch in read_block(context):
            for row in zip(*map(_exact, batch.columns.values()), strict=True):
                records.append(dict(zip(batch.columns, row, strict=True)))
    except TallyflowError as problem:
        return context, problem
    return context, records


def _exact(values):
    if isinstance(values, ScientificColumn):
        return [d and d * Fraction(10) ** e for d, e in zip(values.digits, values.exponents.tolist(), strict=True)]
    return [cell if cell is None or isinstance(cell, str) else Fraction(cell) for cell in as_series(values)]
