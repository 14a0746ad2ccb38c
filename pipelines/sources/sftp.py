"""Connects to an SFTP server. Left alone, fsspec trusts any host and keeps a connection that has died."""

from __future__ import annotations

import errno
import os
from typing import Any
from urllib.parse import unquote, urlsplit

import paramiko
from fsspec.implementations.sftp import SFTPFileSystem

_KNOWN_HOSTS = ("~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts")
_TIMEOUT_SECONDS = 60


class _KnownHosts(paramiko.MissingHostKeyPolicy):
    def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
        files = filter(os.path.exists, map(os.path.expanduser, _KNOWN_HOSTS))
        if not any(paramiko.HostKeys(file).check(hostname, key) for file in files):
            client.close()
            reason = f"its {key.get_name()} key {key.fingerprint} is not in {_KNOWN_HOSTS[0]}"
            raise PermissionError(errno.EACCES, f"{reason}. If that is the server's key, add it with ssh-keyscan")


def connect(location: str, options: dict[str, Any]) -> tuple[SFTPFileSystem, str]:
    """The file system, which each thread keeps for its next file, and the path in it."""
    url = urlsplit(location, allow_fragments=False)
    login = {"username": unquote(url.username or ""), "password": unquote(url.password or ""), "port": url.port}
    options = {"host_key_policy": _KnownHosts, **options, **{name: value for name, value in login.items() if value}}
    system = SFTPFileSystem(url.hostname, timeout=_TIMEOUT_SECONDS, **options)
    try:
        _ping(system)
    except (OSError, EOFError, paramiko.SSHException):
        SFTPFileSystem.clear_instance_cache()
        _ping(system := SFTPFileSystem(url.hostname, timeout=_TIMEOUT_SECONDS, **options))
    return system, location.partition(url.netloc)[2] or "/"


def _ping(system: SFTPFileSystem) -> None:
    system.ftp.get_channel().settimeout(_TIMEOUT_SECONDS)
    system.ftp.normalize(".")
