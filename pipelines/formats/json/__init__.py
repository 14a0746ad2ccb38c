"""JSON Lines and arrays -> batches. A kernel finds the values, so each number is read as it was written."""
