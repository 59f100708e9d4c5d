"""Changes made to a source on purpose, to see how the models cope."""
