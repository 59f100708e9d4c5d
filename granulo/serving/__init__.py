"""Predictions over HTTP, from models that are learned elsewhere."""
