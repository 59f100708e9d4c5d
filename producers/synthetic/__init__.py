"""Seeded streams that drift in known ways."""
