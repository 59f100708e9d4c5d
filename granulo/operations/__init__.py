"""The work of the commands that act on a deployment."""
