"""Predicting an event without taking it in, for `serve` and the Python API."""
