"""The cluster, its topics, and security."""
