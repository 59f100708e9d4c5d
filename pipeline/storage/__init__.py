"""Snapshots, checkpoints, saved files and migrations."""
