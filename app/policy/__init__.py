"""From a user to their shares: which model, which arm, which random change, and its record."""
