"""What goes out: predictions, alerts, dead letters and metrics."""
