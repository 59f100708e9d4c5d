"""What each card, machine or customer has done so far."""
