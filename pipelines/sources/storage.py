"""Local paths and fsspec URLs: how they are reached, shown without secrets, and how they fail."""

from __future__ import annotations

import contextlib
import errno
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pipelines.errors import InputError, TallyflowError, TransientError, UsageError

# The name of a run's own folder under a job's output root. Names sort by time.
RUN_FOLDER = re.compile(r"\d{4}-\d\d-\d\dT\d{6}\.\d{6}Z")
SUCCESS = "_SUCCESS"
LATEST = "latest"
EXTRAS = "_report"
SUMMARY = f"{EXTRAS}/summary.json"
RESULT = f"{EXTRAS}/result.parquet"
PUBLISHING = "_publishing"

S3, WEB, SSH = ("s3", "s3a"), ("http", "https"), ("sftp", "ssh")
REQUESTS_AT_ONCE = 32
# One run may read from several kinds of store, and each refuses the others' options.
_WEB_OPTIONS = {"headers"}
_SSH_OPTIONS = {
    "username", "password", "port", "key_filename", "passphrase", "allow_agent", "look_for_keys", "host_key_policy"
}  # fmt: skip

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*(::[a-zA-Z0-9+.-]+)*://")
# A password may hold slashes. A colon and digits before a slash are a port.
_LOGIN = re.compile(r"(?<=://)[^/\s:]*:(?!\d+/)[^\s@]*@(?:[^/\s@]*@)*|(?:(?<=http://)|(?<=https://))[^/\s@]*@")
_QUERY = re.compile(r"(https?://[^\s?]*)\?[^\s'\"]*")
_SECRET_NAME = re.compile("key|secret|token|passw|credential|auth|connection_string", re.IGNORECASE)
_SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_LASTING_ERRORS = (PermissionError, FileNotFoundError, NotADirectoryError, IsADirectoryError, NotImplementedError)
_LASTING_CODES = (errno.EROFS, errno.ELOOP, errno.ENAMETOOLONG)
# By name, since importing botocore and paramiko is slow.
_LASTING_NAMES = {
    "NoCredentialsError", "PartialCredentialsError", "ParamValidationError", "ProfileNotFound",
    "AuthenticationException", "BadAuthenticationType",
}  # fmt: skip


def is_url(location: str) -> bool:
    return bool(_URL.match(location)) and not location.startswith(("file://", "local://"))


def scheme_of(location: str) -> str:
    return location.partition("://")[0].lower() if is_url(location) else ""


def local_path(location: str) -> str:
    path = re.sub("^(file|local)://", "", location)
    path = path if os.path.lexists(path) else os.path.expanduser(path)
    above, climb, below = f"{path}/".rpartition("/../")  # `link/..` is the folder above the link's target
    return os.path.abspath(f"{os.path.realpath(above + climb)}/{below}" if climb else path)


def redacted(text: str) -> str:
    """`text` with the passwords and signed queries of its URLs removed."""
    return _QUERY.sub(r"\1", _LOGIN.sub("", text))


@dataclass(frozen=True)
class Storage:
    """fsspec's options for remote stores. They may hold credentials, so they are never shown or saved."""

    options: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def locate(self, location: str) -> tuple[Any, str]:
        """The file system that holds `location`, and the path in it."""
        import fsspec

        if not is_url(location):
            return fsspec.filesystem("file"), local_path(location)
        if scheme_of(location) in S3 and _LOGIN.search(location):
            remedy = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or use a profile or an Airflow connection"
            raise UsageError(f"cannot use {redacted(location)}: keys do not go in the URL. {remedy}")
        try:
            if scheme_of(location) in SSH:
                from pipelines.sources.sftp import connect

                return connect(location, self.options_for(location))
            return fsspec.url_to_fs(location, **{**self.options_for(location), "use_listings_cache": False})
        except (ImportError, ValueError) as problem:
            raise UsageError(f"cannot use {redacted(location)}: {self._scrubbed(problem)}") from None

    def options_for(self, location: str) -> dict[str, Any]:
        scheme, names = scheme_of(location), set(self.options)
        if scheme in (*WEB, *SSH):
            names &= _WEB_OPTIONS if scheme in WEB else _SSH_OPTIONS
        if scheme not in S3:
            return {name: self.options[name] for name in sorted(names)}
        options = {name: self.options[name] for name in sorted(names - _WEB_OPTIONS - _SSH_OPTIONS)}
        config = {"max_pool_connections": REQUESTS_AT_ONCE, **(options.get("config_kwargs") or {})}
        return options | {"config_kwargs": config}

    @contextlib.contextmanager
    def failures(self, action: str, location: str) -> Iterator[None]:
        """Turn whatever a store raises into a message. Each remote store has its own exception types."""
        try:
            yield
        except TallyflowError:
            raise
        except Exception as problem:
            if not isinstance(problem, OSError) and "://" not in location:
                raise
            message = f"cannot {action} {redacted(location)}: {self._scrubbed(problem)}"
            raise (InputError if _is_lasting(problem) else TransientError)(message) from None

    def _scrubbed(self, problem: Exception) -> str:
        text = getattr(problem, "strerror", None) or str(problem) or type(problem).__name__
        secrets = [*_secrets(self.options), *(os.environ.get(name, "") for name in _SECRET_VARIABLES)]
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            text = text.replace(secret, "***")
        return redacted(text)


def _secrets(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, str) and _SECRET_NAME.search(name):
            yield value


def _is_lasting(problem: Exception) -> bool:
    """Whether a retry would fail in the same way."""
    code = getattr(problem, "errno", None)
    return isinstance(problem, _LASTING_ERRORS) or code in _LASTING_CODES or type(problem).__name__ in _LASTING_NAMES
