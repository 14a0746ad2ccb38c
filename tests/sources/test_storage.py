import errno

import pytest

from pipelines.errors import InputError, TransientError
from pipelines.sources.storage import Storage, redacted


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://KEY:se/cr+et@bucket/a.csv", "s3://bucket/a.csv"),
        ("ftp://me:p@ss@host/a.csv", "ftp://host/a.csv"),
        ("https://TOKEN@host/a.csv?signature=abc", "https://host/a.csv"),
        ("http://host:9000/me@work.csv", "http://host:9000/me@work.csv"),
        ("abfs://container@account/a?.csv", "abfs://container@account/a?.csv"),
    ],
)
def test_a_url_is_shown_without_its_secrets(url, shown):
    assert redacted(url) == shown


def test_a_stores_message_loses_every_secret(monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "third")
    storage = Storage({"secret": "first", "client_kwargs": {"aws_access_key_id": "second", "region_name": "north"}})
    with pytest.raises(TransientError) as raised, storage.failures("read", "s3://bucket/a"):
        raise RuntimeError("first second third north")
    assert str(raised.value) == "cannot read s3://bucket/a: *** *** *** north"
    assert "first" not in repr(storage)


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        (errno.EACCES, InputError),
        (errno.ELOOP, InputError),
        (errno.EIO, TransientError),
        (errno.ENOSPC, TransientError),
    ],
)
def test_only_trouble_that_may_pass_is_retried(code, kind):
    with pytest.raises(kind, match="cannot read a: why"), Storage().failures("read", "a"):
        raise OSError(code, "why")
