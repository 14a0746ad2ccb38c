import dataclasses
import json

import pytest

from pipelines.airflow.connections import connection_storage, database_url
from pipelines.airflow.form import form_fields, in_form_words, read_form
from pipelines.errors import UsageError
from pipelines.model.options import Options
from pipelines.workspace.settings import Workspace

STORED = r"""
[jobs.j]
input = "in/{{ ds }}"
max_rejects = 5
separator = "\\x01"
quote = "none"
escape = "backslash"
comment = "# "
pattern = '(?P<a>\w+)'
encoding = "gbk"
columns = ["_", "a"]
skip_rows = 1
skip_footer = 2
totals = "keep"
decimal = "comma"
date_order = "dmy"
timezone = "Europe/Oslo"
missing = ["none, sadly", "?"]
symbols = "kg"
optional = ["a", "b"]
lookup = "private/t.csv ON a"
sheet = "all"
block_size = "1MB"
cache = false
sort = ["n DESC", "a"]
top = 3
parts = 2
checks = false
table = "t"
load = "postgresql://me:hidden@127.0.0.1/shop"
memory = "2GB"
"""


@pytest.fixture
def scope(tmp_path):
    workspace = Workspace.parse(tmp_path, STORED)
    return workspace, workspace.settings("j")


def test_the_form_has_every_option_and_left_alone_gives_the_stored_ones(scope):
    fields, stored = form_fields(*scope), scope[1].options
    assert set(fields) ^ {option.name for option in dataclasses.fields(Options)} == {"input", "output", "scheduler"}
    assert "hidden" not in str([field.dump() for field in fields.values()])
    form = read_form({name: field.resolve() for name, field in fields.items()}, *scope)
    assert (form.inputs, form.output) == (None, None)
    assert Options().updated(form.options) == dataclasses.replace(stored, lookup=(), load=None)


@pytest.mark.parametrize(
    "sent", [["include/data/t.csv ON a", "", "private/t.csv on a"], "include/data/t.csv ON a\nprivate/t.csv ON a"]
)
def test_a_list_comes_as_lines_or_as_a_list(scope, sent):
    assert read_form({"lookup": sent}, *scope).options == {"lookup": ["include/data/t.csv ON a", "private/t.csv ON a"]}


@pytest.mark.parametrize(
    ("conf", "message"),
    [
        ({"lookup": "private/other.csv ON a"}, "must lie inside"),
        ({"load": "postgresql://me:pw@127.0.0.1/x"}, "not an address$"),
    ],
)
def test_the_form_names_no_other_file_or_server(scope, conf, message):
    with pytest.raises(UsageError, match=message):
        read_form(conf, *scope)


@pytest.mark.parametrize(
    "url", ["postgresql://me:s%40fe@127.0.0.1/x", "postgresql://127.0.0.1/x?user=me&password=s%40fe"]
)
def test_the_password_of_a_stored_url_is_masked_in_both_spellings(monkeypatch, url):
    masked = []
    monkeypatch.setattr("pipelines.airflow.connections.mask_secret", masked.append)
    assert database_url(url) == url and masked == ["s%40fe", "s@fe"]


def test_flags_become_fields_and_a_users_text_stays():
    assert in_form_words("'--top' is bad: --max-rejects 3, --no-checks, --other") == (
        '\'--top\' is bad: "Max rejects" 3, "Checks" off, --other'
    )


def test_a_connections_fields_work_or_are_refused(monkeypatch):
    def connection(**fields):
        monkeypatch.setenv("AIRFLOW_CONN_C", json.dumps({"conn_type": "generic", **fields}))
        return "c"

    found = connection_storage(connection(extra={"profile_name": "reader", "verify": False, "role_arn": ""}))
    assert found.options == {"profile": "reader", "client_kwargs": {"verify": False}}
    for fields, message in (
        ({"extra": {"role_arn": "arn"}}, "'role_arn'.*profile_name"),
        ({"host": "h"}, "endpoint_url"),
    ):
        with pytest.raises(UsageError, match=message):
            connection_storage(connection(**fields))
    url = database_url(
        connection(host="127.0.0.1", login="me", password="a@b/c", schema="shop", extra={"sslmode": "require"})
    )
    assert url == "postgresql://me:a%40b%2Fc@127.0.0.1:5432/shop?sslmode=require"
