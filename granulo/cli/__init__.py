"""Flags, settings and printing."""
