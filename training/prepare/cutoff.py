"""Which impressions give a row its shares, and which rows stay, so that counting finds no lift.

Shares over all of a row's impressions are lumpy when the total is small, so every row's come from
its first N. Rows that never reach N must go, and that selects: if users watch for a set time, a row
that opens with long videos reaches N only when that time is long, and long videos seem to cause
it. So a row stays only if its total would have covered the slowest opening too, at the user's own
pace. Whether it stays then no longer depends on its shares.
"""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from model_store.arrays import Flags, Floats
from training.prepare.impressions import Impressions

_SHORT = 0.1  # of rows may fall short of N, or up to half if N would be under _FEWEST
_FEWEST = 5
_SLOWEST = 0.995  # the quantile of openings that every row must be able to afford
_ROUNDS = 30


@dataclass(frozen=True)
class Pace:
    lengths: Floats  # (n_categories,) the outcome of an impression, relative, for one user
    slowest: float  # the mean of those lengths over a slow opening


def first_impressions(sizes: Counter[int], at_least: int | None) -> int:
    """N, from how many rows have each number of impressions."""
    if at_least is not None:
        return min((size for size in sizes if size >= at_least), default=at_least)
    counts = sorted(sizes)
    rows = np.cumsum([sizes[count] for count in counts])
    low, median = (counts[rows.searchsorted(q * rows[-1])] for q in (_SHORT, 0.5))
    wanted = max(low, min(_FEWEST, median))
    # Keeping every row is worth half of the impressions: nothing is then selected at all.
    return counts[0] if 2 * counts[0] >= wanted else wanted


def selects(sizes: Counter[int], first: int) -> bool:
    """Whether enough rows fall short to move a mean by a fair part of its standard error."""
    return sum(n for size, n in sizes.items() if size < first) > math.sqrt(sizes.total()) / 4


def pace_of(shown: Impressions, first: int) -> Pace | None:
    """None unless the outcome is something that impressions use up, as they do time."""
    outcome = shown.outcome
    reached = shown.sizes >= first
    if (
        not reached.any()
        or outcome.min() < 0
        or np.median(outcome) == 0
        or np.isin(outcome, (0, 1)).all()
    ):
        return None
    lengths = _lengths(shown)
    openings = shown.shares(shown.place < first - 1)[reached] @ lengths
    return Pace(lengths, float(np.quantile(openings, _SLOWEST)))


def _lengths(shown: Impressions) -> Floats:
    """Fit outcome = row's pace × category's length. Plain means by category would take the pace of
    those who see a category for its length. A row's last impression may have been cut short."""
    whole = shown.place < shown.sizes[shown.row] - 1
    outcome = shown.outcome * whole

    def by_category(values: Floats) -> Floats:
        return np.bincount(shown.kind, values, len(shown.weights)) @ shown.weights

    watched, lengths = shown.total(outcome), np.ones(shown.weights.shape[1])
    prior = 20 * outcome.mean() + 1e-12  # holds a category that is seldom seen near the rest
    for _ in range(_ROUNDS):
        length = (shown.weights @ lengths)[shown.kind] * whole
        expected = (watched / np.maximum(shown.total(length), 1e-12))[shown.row] * length
        lengths *= (by_category(outcome) + prior) / (by_category(expected) + prior)
    return lengths


def affords_any_opening(shown: Impressions, first: int, pace: Pace) -> Flags:
    length = (shown.weights @ pace.lengths)[shown.kind]
    opening = shown.total(shown.outcome / length * (shown.place < first - 1))
    return shown.total(shown.outcome) >= pace.slowest * opening
