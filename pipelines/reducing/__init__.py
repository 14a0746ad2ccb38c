"""batches -> partials -> table, as a Dask bag's `map` and `foldby`."""
