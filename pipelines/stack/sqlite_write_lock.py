"""Makes Airflow's backfills safe on SQLite. Airflow passes `CONNECT_ARGS` to every connection that it opens.

A backfill makes each of its runs within a savepoint. Python's driver begins no transaction for one, so the savepoint
is a transaction itself, which reads first and writes later. If the scheduler writes in between, SQLite refuses at
once, whatever the timeout. Airflow then deletes the backfill's runs: those that are already under way, which crashes
the scheduler, and the earlier ones that it was to do again. So a savepoint must first take the write lock.
"""

from __future__ import annotations

import sqlite3
from typing import Any

from airflow.configuration import conf

_PATIENCE_SECONDS = 120


class _Cursor(sqlite3.Cursor):
    def execute(self, statement: str, parameters: Any = (), /) -> _Cursor:
        if statement.startswith("SAVEPOINT") and not self.connection.in_transaction:
            super().execute("BEGIN IMMEDIATE")
        return super().execute(statement, parameters)


class _Connection(sqlite3.Connection):
    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(factory)


_IS_SQLITE = conf.get("database", "sql_alchemy_conn").startswith("sqlite")
CONNECT_ARGS = {"factory": _Connection, "timeout": _PATIENCE_SECONDS} if _IS_SQLITE else {}
