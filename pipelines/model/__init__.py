"""What a job is: its columns, measures and options, and the result that it gives."""
