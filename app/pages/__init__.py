"""Fused order and shares into the next page."""
