"""Batches -> partials -> table. It knows nothing of Dask."""
