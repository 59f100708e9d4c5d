"""The Faust worker, which drives the processor from Kafka. See docs/architecture.md."""
