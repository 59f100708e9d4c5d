"""Speed, beside what a user would run instead. `python -m benchmarks.speed` runs it all."""
