"""A workspace's passwords and keys. Each is made once, and only its owner can read it."""

from __future__ import annotations

import base64
import json
import os
import secrets
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

USER = "admin"


class Credentials:
    def __init__(self, state_folder: Path) -> None:
        self._folder = private_folder(state_folder / "secrets")
        self.logins = self._file("logins.json", lambda: json.dumps({USER: secrets.token_urlsafe(16)}))
        self.dask_certificate = self._file("dask.pem", _certificate)

    @property
    def password(self) -> str:
        return json.loads(self.logins.read_text())[USER]

    def key(self, name: str, size: int = 64) -> str:
        return self._file(name, lambda: base64.urlsafe_b64encode(secrets.token_bytes(size)).decode()).read_text()

    def _file(self, name: str, content: Callable[[], str]) -> Path:
        path = self._folder / name
        if not path.exists():
            draft = path.with_suffix(".draft")
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
                file.write(content())
            draft.rename(path)
        return path


def private_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.chmod(0o700)
    return path


def _certificate() -> str:
    """A key with its self-signed certificate. Dask's own temporary ones expire within a year."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=tallyflow")
    validity = now - timedelta(days=1), now + timedelta(days=36500)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *validity)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return (builder.sign(key, hashes.SHA256()).public_bytes(pem) + private).decode()
