"""Tables: the part that each column plays, and its cells as the values of events."""
