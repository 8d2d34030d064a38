"""Notices rows that a model trained on, which would flatter any estimate of its lift.

A model keeps fingerprints of a few thousand of its rows: one hash of a row's values, and one of
its user. Values are rounded first, so a table still matches after a trip through CSV.
"""

import numpy as np

from model_store.arrays import Bits, Floats
from training.rows import Rows

SIZE = 4096


def sketch(rows: Rows) -> Bits:
    """(SIZE or fewer, 2): the smallest hashes of values, each beside its user's hash."""
    telling = rows[rows.outcome != 0]  # an idle user's rows repeat from one window to the next
    values, first = np.unique(_hashes(telling), return_index=True)
    return np.column_stack([values, telling.users[first]])[:SIZE]


def count_trained(rows: Rows, trained: Bits) -> tuple[int, int]:
    """How many sketched rows are here under the same user, and how many under another or no id.

    Coarse values also match by chance, about as often as different users' rows match each other.
    The second count is 0 unless it is well beyond that.
    """
    hashes = _hashes(rows)
    values, users = trained.T
    same = int(np.isin(values ^ users, hashes ^ rows.users).sum())
    renamed = int(np.isin(values, hashes).sum()) - same
    _, distinct = np.unique(hashes ^ rows.users, return_index=True)
    _, repeats = np.unique(hashes[distinct], return_counts=True)
    by_chance = len(trained) * (repeats[repeats > 1].sum() + 2) / max(len(distinct), len(trained))
    return same, renamed if renamed > 3 * by_chance else 0


def _hashes(rows: Rows) -> Bits:
    hashes = np.zeros(len(rows), np.uint64)
    for column in (*rows.numbers.T, *rows.shares.T, rows.outcome):
        hashes = (hashes + _rounded(column)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    return hashes


def _rounded(column: Floats) -> Bits:
    """The sign, the exponent and 8 bits of mantissa; every NaN is alike, and so are 0 and -0."""
    bits = (np.where(np.isnan(column), np.inf, column) + 0.0).view(np.uint64)
    return (bits + np.uint64(1 << 43)) >> np.uint64(44)
