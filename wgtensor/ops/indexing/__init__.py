"""Reading, writing and reducing by an index or a mask. All of it runs on `Gather` and `Scatter`."""
