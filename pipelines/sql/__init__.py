"""`tallyflow group`: flags -> SQL expressions (`parsing`) -> typed columns (`inference`) -> a job (`builder`)."""
