"""An Airflow connection as credentials for S3. They stay in memory, and Airflow masks them in its logs."""

from __future__ import annotations

from pipelines.errors import UsageError, excerpt
from pipelines.sources.storage import Storage


def connection_storage(name: str | None) -> Storage:
    """The fields are those of the Amazon provider's connections. Without a name, S3's usual sources apply."""
    if name is None:
        return Storage()
    from airflow.sdk import Connection
    from airflow.sdk.exceptions import AirflowNotFoundException
    from airflow.sdk.log import mask_secret

    try:
        connection = Connection.get(name)
    except AirflowNotFoundException:
        raise UsageError(f"Airflow has no connection {excerpt(name)}; add it under Admin > Connections") from None
    extra = connection.extra_dejson
    credentials = {
        "key": connection.login or extra.get("aws_access_key_id"),
        "secret": connection.password or extra.get("aws_secret_access_key"),
        "token": extra.get("aws_session_token"),
    }
    for secret in filter(None, credentials.values()):
        mask_secret(secret)
    region = extra.get("region_name")
    place = {"endpoint_url": extra.get("endpoint_url"), "client_kwargs": region and {"region_name": region}}
    return Storage({option: value for option, value in (credentials | place).items() if value})
