"""The fault harness: workers on real Kafka, struck again and again, against an unbroken run."""
