"""The `tallyflow` command. It only translates arguments into library calls."""
