"""A block -> batches, with one module or folder for each format."""
