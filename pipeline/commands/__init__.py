"""Reset, rollback, pause and forget, and the earlier versions that a rollback returns to."""
