"""Monitoring: the dashboards, their generator, and the configuration of Prometheus."""
