"""Brings a workspace and its Airflow database up to this release. It changes nothing the second time."""

from __future__ import annotations

import json
import re
import subprocess
import sys
from pathlib import Path

from pipelines.stack.environment import find_workspace

# What release 0.1.0 wrote into the DAG file and into Airflow's database, and what stands for it now.
_DAG_FILE = {
    r"from pipelines\.orchestration\.dags import": "from pipelines.airflow import",
    r"build_dags\(Workspace\.find\((.*)\)\)\)": r"build_dags(\1))",
    r"from pipelines\.workspace import Workspace\r?\n(?![\s\S]*\bWorkspace\b[.(])": "",
    r"from pipelines\.workspace import Workspace": "from pipelines.workspace.settings import Workspace",
}
_OLD_PACKAGE, _PACKAGE = "pipelines.orchestration.", "pipelines.airflow."


def upgrade_dag_files(folder: Path) -> None:
    """Whatever else the user has written in them stays."""
    for path in folder.glob("*.py"):
        if _OLD_PACKAGE in (code := path.read_bytes().decode("latin-1")):
            for old, new in _DAG_FILE.items():
                code = re.sub(old, new, code)
            path.write_bytes(code.encode("latin-1"))


def upgrade_database() -> None:
    """Old watchers and due times go, since each DAG gets new ones when it is parsed. Old tasks keep their links."""
    from airflow.models.dag import DagModel
    from airflow.models.serialized_dag import SerializedDagModel
    from airflow.models.trigger import Trigger
    from airflow.utils.session import create_session
    from sqlalchemy import String, cast, delete, select, update

    with create_session() as session:
        session.execute(delete(Trigger).where(Trigger.classpath.startswith(_OLD_PACKAGE)))
        dags = SerializedDagModel.__table__
        old = select(dags.c.id, dags.c.dag_id, dags.c.data).where(cast(dags.c.data, String).contains(_OLD_PACKAGE))
        for key, name, data in session.execute(old).all():
            renamed = json.loads(json.dumps(data).replace(_OLD_PACKAGE, _PACKAGE))
            session.execute(dags.update().where(dags.c.id == key).values(data=renamed))
            session.execute(update(DagModel).where(DagModel.dag_id == name).values(next_dagrun_create_after=None))


def main() -> None:
    upgrade_dag_files(find_workspace().dags_folder)
    if status := subprocess.run([sys.executable, "-P", "-m", "airflow", "db", "migrate"]).returncode:
        sys.exit(status)
    upgrade_database()


if __name__ == "__main__":
    main()
