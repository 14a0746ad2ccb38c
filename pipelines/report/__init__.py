"""A result for people to read: the HTML report, its charts, and values as text."""
