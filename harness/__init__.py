"""Real brokers and workers on loopback, and the experiments that tests and benchmarks share."""
