"""Many files: list them lazily, work on them in parallel, and resume after a kill."""
