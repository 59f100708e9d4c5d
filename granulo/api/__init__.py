"""The Python API, whose public names are in `granulo` itself."""
