"""Many predicted scores into one order."""
