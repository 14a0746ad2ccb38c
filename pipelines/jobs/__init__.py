"""The built-in jobs, one to a file."""
