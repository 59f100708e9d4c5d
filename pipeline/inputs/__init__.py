"""What comes in: records, the events and labels in them, and what their text means."""
