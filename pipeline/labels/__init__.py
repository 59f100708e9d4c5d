"""Rows wait, exactly as they were predicted, and meet their labels."""
