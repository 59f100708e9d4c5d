"""An `Event` becomes a row of numbers, once."""
