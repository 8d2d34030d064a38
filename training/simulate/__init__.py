"""Logs whose best policy is known."""
