"""Impressions, videos and users to one row for each user and window. `job.py` has the steps."""
