"""`tallyflow group`: flags -> SQL trees (`parsing`) -> Polars expressions (`translation`) -> a job (`builder`)."""
