"""Runs a job on Dask: the bag graph, the cluster and the cache. Only this imports Dask's bag."""
