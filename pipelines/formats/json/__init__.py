"""JSON Lines and arrays -> batches. msgspec decodes them, and keeps each number as it was written."""
