"""Gradient-boosted trees that are grown one at a time, so there is no pause to retrain."""
