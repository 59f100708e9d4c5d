"""The demo: the whole job in one process, with a live view."""
