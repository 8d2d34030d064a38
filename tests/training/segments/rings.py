"""Logs in which a user's segment says which share raises their outcome."""

import numpy as np

from tests.training.worlds import rows_of


def ring_of(x):
    """Inside a circle or not, by the side of a threshold."""
    return 2 * (np.hypot(x[:, 0], x[:, 1]) > 1.2) + (x[:, 2] > 0)


def ring_rows(n=12_000, seed=0):
    rng = np.random.default_rng(seed)
    x, shares = rng.normal(size=(n, 6)), rng.dirichlet([3] * 4, n)
    return rows_of(x, shares, 2 + shares[np.arange(n), ring_of(x)] + 0.2 * rng.normal(size=n))
