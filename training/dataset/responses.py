"""The logs reduced to what shows how users respond to shares, for finding kinds of user.

A regression on some controls removes what is usual for a user, and the outcome enters as its rank.
"""

from typing import NamedTuple

import numpy as np

from model_store.arrays import Array, Floats, Singles
from training.dataset.derived import ranks_of

MAX_ROWS = 50_000
MAX_DIRECTIONS = 24
FEWEST_ZEROS, MOST_ZEROS = 0.02, 0.8  # of the outcomes, for leaving them out to be tried


class Responses(NamedTuple):
    """Within a kind of user, `outcome` is about linear in `shares`."""

    rows: Array  # (n_rows,) which of the sample's
    shares: Singles  # (n_rows, n_directions) residuals, uncorrelated and of variance 1
    outcome: Singles  # (n_rows,) of variance 1, less the response that all users share
    shared: float  # the χ² of that response

    def only(self, rows: Array) -> "Responses":
        return Responses(self.rows[rows], self.shares[rows], self.outcome[rows], self.shared)

    @property
    def scores(self) -> Singles:
        """(n_directions, n_rows), of variance 1. Their mean over some users is their response."""
        scores = self.shares.T * self.outcome
        return np.ascontiguousarray(scores / (scores.std(1, keepdims=True) + 1e-20))


def responses_of(controls: Floats, texts: list[Array], targets: Floats) -> Responses:
    """`controls` are standardised, `texts` holds each text feature's level numbers, and `targets`
    is the shares with the outcome as its last column.

    Users who never came have an outcome of 0 whatever their shares, and add only noise. Such rows
    are left out if the shares' effect is clearer without them.
    """
    rows = np.linspace(0, len(targets) - 1, min(len(targets), MAX_ROWS)).astype(np.intp)
    active = rows[targets[rows, -1] != 0]
    choices = [rows] + [active] * (FEWEST_ZEROS < 1 - len(active) / len(rows) < MOST_ZEROS)
    return max((_on(own, controls, texts, targets) for own in choices), key=lambda r: r.shared)


def _on(rows: Array, controls: Floats, texts: list[Array], targets: Floats) -> Responses:
    z, ranks = controls[rows].astype(np.float32), ranks_of(targets[rows, -1]) / (len(rows) + 1)
    observed = np.c_[targets[rows, :-1], np.log(ranks / (1 - ranks)).clip(-4, 4)]
    left = residuals(np.c_[z, z**2, np.tanh(2 * z)], observed.astype(np.float32))
    for levels in (text[rows] for text in texts):
        left -= (sums_by(left.T, levels) / (np.bincount(levels) + 5)).T[levels]
    moves, outcome = left[:, :-1], left[:, -1]
    variances, axes = np.linalg.eigh(moves.T @ moves / len(z))
    kept = np.flatnonzero(variances > 0.02 * variances.max(initial=1e-9))[-MAX_DIRECTIONS:]
    shares = (moves @ (axes[:, kept] / np.sqrt(variances[kept]))).clip(-4, 4)
    own = residuals(np.c_[shares, shares**2, moves[:, :MAX_DIRECTIONS] ** 2], outcome)
    shared = len(rows) * (1 - own.var() / (outcome.var() + 1e-20))
    return Responses(rows, shares, own / (own.std() + np.float32(1e-20)), float(shared))


def residuals(design: Array, targets: Array) -> Array:
    """Of a linear regression with an intercept and a slight ridge."""
    design, targets = design - design.mean(0), targets - targets.mean(0)
    gram = (design.T @ design).astype(float)
    gram += np.eye(len(gram)) * (1 + 1e-5 * len(design))
    return np.asarray(
        targets - design @ np.linalg.solve(gram, design.T @ targets).astype(design.dtype)
    )


def sums_by(scores: Singles, cells: Array, n_cells: int = 0) -> Floats:
    """(n_scores, n_cells)"""
    return np.array([np.bincount(cells, own, n_cells) for own in scores])


def evidence(chi_squared: Array, freedom: Array | int) -> Floats:
    """The log Bayes factor of a χ² under the normal prior that makes it likeliest."""
    ratio = np.maximum(chi_squared / np.maximum(freedom, 1), 1)
    return np.asarray(freedom / 2 * (ratio - 1 - np.log(ratio)))
