"""Noticing drift, in a model's errors or in the inputs alone, and saying what moved."""
