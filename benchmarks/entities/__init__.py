"""What entities' histories gain, and what they cost."""
