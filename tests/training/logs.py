"""Impression logs whose truth is known."""

import numpy as np
import polars as pl

DURATIONS = np.array([8.0, 15.0, 30.0, 60.0])  # seconds, by category


def log_of(user, category, watch_time):
    names = np.array(list("abcd"))[category]
    return pl.DataFrame({"user_id": user, "category": names, "watch_time": watch_time})


def feeds(rng, users, length):
    """Each user's endless feed of categories, drawn from a mix of their own."""
    mix = rng.dirichlet(np.full(4, 3.0), users).cumsum(1)
    return (rng.random((users, length, 1)) > mix[:, None, :3]).sum(2)


def fixed_time_log(users, seed=0):
    """Each user watches for a time of their own, whatever they are shown: no mix beats another."""
    rng = np.random.default_rng(seed)
    feed = feeds(rng, users, 150)
    seconds = (
        DURATIONS[feed] * rng.lognormal(0, 0.3, feed.shape) * rng.lognormal(0, 0.2, (users, 1))
    )
    budget = np.minimum(rng.lognormal(5.3, 0.8, (users, 1)), 900)
    watched = np.diff(np.minimum(seconds.cumsum(1), budget), prepend=0)
    return log_of(np.nonzero(watched)[0], feed[watched > 0], watched[watched > 0])


def own_pace_log(users, seed=0):
    """Patient users are shown more of `d` and flick through as many videos as anyone else."""
    rng = np.random.default_rng(seed)
    patient = rng.random(users) < 0.5
    feed = np.where(patient[:, None] & (rng.random((users, 60)) < 0.4), 3, feeds(rng, users, 60))
    seen = np.arange(60) < rng.lognormal(2, 0.8, (users, 1))
    seconds = np.where(patient, 40, 10)[:, None] * rng.lognormal(0, 0.5, feed.shape)
    return log_of(np.nonzero(seen)[0], feed[seen], seconds[seen]), patient
