"""Starts Airflow and a Dask cluster: on this machine for `tallyflow up`, or in the containers of Compose."""
