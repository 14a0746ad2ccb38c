import os
import tempfile

# Importing Airflow reads its home, and writes there. That must not be the user's.
_home = tempfile.TemporaryDirectory(prefix="airflow-home-")
os.environ["AIRFLOW_HOME"] = _home.name
