"""Airflow connections as credentials for S3 and PostgreSQL. They stay in memory, and Airflow masks them in its logs."""

from __future__ import annotations

from urllib.parse import quote, unquote, urlencode, urlsplit

from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowNotFoundException
from airflow.sdk.log import mask_secret

from pipelines.errors import UsageError, excerpt
from pipelines.sources.storage import Storage
from pipelines.workspace.settings import names_connection

_S3_FIELDS = (
    *("aws_access_key_id", "aws_secret_access_key", "aws_session_token"),
    *("endpoint_url", "region_name", "profile_name", "verify", "config_kwargs"),
)


def find_connection(name: str) -> Connection:
    try:
        return Connection.get(name)
    except AirflowNotFoundException:
        raise UsageError(f"Airflow has no connection {excerpt(name)}; add it under Admin > Connections") from None


def connection_storage(name: str | None) -> Storage:
    """The fields are those of the Amazon provider's connections. Without a name, S3's usual sources apply."""
    if name is None:
        return Storage()
    connection = find_connection(name)
    extra = {field: value for field, value in connection.extra_dejson.items() if value not in (None, "", {})}
    # To pass over a field would be to work as someone else, or in another place, than the connection says.
    if unknown := [field for field in extra if field not in _S3_FIELDS]:
        role = ". For a role, name an AWS profile that assumes it as profile_name" * ("role_arn" in unknown)
        raise UsageError(f"the connection {name} has {excerpt(unknown[0])}; S3 takes {', '.join(_S3_FIELDS)}{role}")
    if connection.host and "endpoint_url" not in extra:
        raise UsageError(f"the connection {name} has a host; give a store's address as endpoint_url in its extra")
    credentials = {
        "key": connection.login or extra.get("aws_access_key_id"),
        "secret": connection.password or extra.get("aws_secret_access_key"),
        "token": extra.get("aws_session_token"),
    }
    for secret in filter(None, credentials.values()):
        mask_secret(secret)
    options = credentials | {
        "endpoint_url": extra.get("endpoint_url"),
        "profile": extra.get("profile_name"),
        "config_kwargs": extra.get("config_kwargs"),
        "client_kwargs": {field: extra[field] for field in ("region_name", "verify") if field in extra},
    }
    return Storage({option: value for option, value in options.items() if value})


def database_url(load: str) -> str:
    """The URL of a `load` option. A connection's schema is its database, and its extra holds libpq's parameters."""
    if names_connection(load):
        found = find_connection(load)
        if found.conn_type not in ("postgres", "postgresql", "generic") or not found.host:
            raise UsageError(f"the connection {load} must have the type Postgres or Generic, and a host")
        login, password, host, database = (
            quote(part or "", safe="") for part in (found.login, found.password, found.host, found.schema)
        )
        address = f"{host}:{found.port or 5432}/{database}?{urlencode(found.extra_dejson, quote_via=quote)}"
        load = f"postgresql://{login}:{password}@{address.rstrip('?')}"
    url = urlsplit(load)
    in_query = [
        value for name, _, value in (pair.partition("=") for pair in url.query.split("&")) if "password" in name
    ]
    for secret in filter(None, [url.password, *in_query]):
        mask_secret(secret)
        mask_secret(unquote(secret))
    return load
