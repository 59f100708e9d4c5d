"""Measurements for docs/reference/results.md. Run one as `python -m benchmarks.NAME`."""
