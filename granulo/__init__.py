"""The `granulo` command."""
