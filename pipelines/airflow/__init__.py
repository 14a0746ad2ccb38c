"""Jobs as Airflow DAGs, and their pages in its UI."""
