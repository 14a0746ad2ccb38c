"""Jobs as Airflow DAGs, their pages in its UI, and the processes that run them. Only this imports Airflow."""
