"""Copying the user's own topics into the events topic, which stays the one log of results."""
