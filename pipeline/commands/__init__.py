"""Reset, rollback and pause, and the earlier versions that a rollback returns to."""
