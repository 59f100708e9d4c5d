"""The learners: arrays in, arrays out."""
