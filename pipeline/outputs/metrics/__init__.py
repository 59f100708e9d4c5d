"""What Prometheus is told about streams."""
