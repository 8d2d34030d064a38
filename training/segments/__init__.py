"""Segments of users who respond alike, as one more column for the learner."""
