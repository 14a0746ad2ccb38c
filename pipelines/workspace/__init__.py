"""A user's folder of jobs and settings, and the request for a run that they add up to."""
