"""Readers for files, as people publish and save them."""
