"""The page: at each position, the best candidate that keeps every category near its quota.

A category's deficit is share·Σseen - seen. It is a scheduling problem. A category's next item is
*early* if showing it would leave a surplus of `tolerance`, and *falls due* at the position where
the deficit would reach `tolerance`. If the items due within h positions fill all h, the next pick
must be one of them. With one category a video such a pick always exists (Tijdeman's chairman
assignment problem), and any other would break the bound later.
"""

import math
from typing import NamedTuple

import numpy as np

from app.pages.membership import Membership, membership_of
from model_store.arrays import Array, Flags, Floats, Ints
from model_store.jit import kernel, step

MAX_DEBT = 3.0  # items; any more would flood the page when a category's supply returns
_HORIZON = 512  # positions to look ahead
_ROUNDING = 1e-9


class Page(NamedTuple):
    picks: Array  # places among the candidates, in the order to show them
    shown: Floats  # (n_categories,) exposure on this page
    seen: Floats  # (n_categories,) the ledger for the next page
    shortfall: Floats  # (n_categories,) items of this page's quota that had no supply
    uncategorised: int  # picks in no known category


class Quota(NamedTuple):
    shares: Floats  # (n_categories,) sum to one
    banned: Flags  # (n_categories,)
    seen: Floats  # (n_categories,)
    tolerance: float  # items; infinity leaves the fused order as it is


def build_page(order: Array, membership: Membership, quota: Quota, size: int) -> Page:
    """`order` lists the candidates, best first."""
    starts, codes, parts = membership
    return Page(*_build(order, starts, codes, parts, *quota, size))


def load_kernels() -> None:
    """So that the first request does not wait for them."""
    quota = Quota(np.ones(1), np.zeros(1, np.bool_), np.zeros(1), 1.0)
    build_page(np.arange(1), membership_of(b"[[]]", ("any",), 1), quota, 1)


@kernel
def _build(
    order: Array,
    starts: Ints,
    codes: Ints,
    parts: Floats,
    shares: Floats,
    banned: Flags,
    seen: Floats,
    tolerance: float,
    size: int,
) -> tuple[Array, Floats, Floats, Floats, int]:
    pool, supply = _allowed(order, starts, codes, banned)
    seen = _capped(seen, shares, max(MAX_DEBT, tolerance))
    shown, uncategorised, bound = np.zeros_like(seen), 0, tolerance - _ROUNDING
    size = min(size, len(pool))
    for position in range(size):
        best = position
        if math.isfinite(tolerance):
            rates, deficits = _deficits(seen + shown, shares, supply, bound)
            pressing = deficits + _first_full_horizon(rates, deficits, bound) * rates - bound
            best += _choose(pool[position:], starts, codes, parts, rates, deficits, pressing, bound)
        pick = pool[best]
        for i in range(best, position, -1):  # picks gather at the front; the rest keep their order
            pool[i] = pool[i - 1]
        pool[position] = pick
        uncategorised += starts[pick] == starts[pick + 1]
        for i in range(starts[pick], starts[pick + 1]):
            shown[codes[i]] += parts[i]
            supply[codes[i]] -= 1
    missed = shares * size - shown + np.minimum(shares * seen.sum() - seen, 0)
    shortfall = np.where((supply == 0) & (missed > _ROUNDING), missed, 0)
    ledger = _capped(seen + shown, shares, max(MAX_DEBT, tolerance))
    return pool[:size], shown, ledger, shortfall, uncategorised


@kernel
def _allowed(order: Array, starts: Ints, codes: Ints, banned: Flags) -> tuple[Array, Array]:
    """The candidates in no banned category, and how many of them each category has."""
    pool, supply, size = np.empty_like(order), np.zeros(len(banned), np.int64), 0
    for candidate in order:
        allowed = True
        for i in range(starts[candidate], starts[candidate + 1]):
            allowed &= not banned[codes[i]]
        for i in range(starts[candidate], starts[candidate + 1]):
            supply[codes[i]] += allowed
        pool[size] = candidate
        size += allowed
    return pool[:size], supply


@kernel
def _capped(seen: Floats, shares: Floats, most: float) -> Floats:
    """Forgive debts past `most`, and scale the surpluses to match, which keeps the total."""
    quotas = shares * seen.sum()
    debts, surpluses = np.maximum(quotas - seen, 0), np.maximum(seen - quotas, 0)
    if debts.max() <= most or surpluses.max() == 0:
        return seen
    debts = np.minimum(debts, most)
    capped: Floats = quotas - debts + surpluses * (debts.sum() / surpluses.sum())
    return capped


@kernel
def _deficits(seen: Floats, shares: Floats, supply: Array, bound: float) -> tuple[Floats, Floats]:
    """Each category's share, and its deficit if the next position goes to another. One that is due
    but has no supply drops out, and the rest divide its share in proportion to their own."""
    rates, total = shares.copy(), seen.sum()
    counted = 1.0
    for k in range(len(rates)):
        if supply[k] == 0 and shares[k] * (total + 1) - seen[k] >= bound:
            rates[k] = 0
        if rates[k] > 0:
            counted += seen[k]
    rates /= rates.sum() or 1.0
    return rates, rates * counted - seen


@kernel
def _first_full_horizon(rates: Floats, deficits: Floats, bound: float) -> float:
    """The least h at which the items due by h positions after the next leave no room, else NaN."""
    reach = 0.0  # past every category's next due date, any pick helps
    for k in range(len(rates)):
        if rates[k] > 0:
            reach = max(reach, (bound - deficits[k]) / rates[k])
    due = np.zeros(int(min(reach, _HORIZON)) + 2, np.int64)
    for k in range(len(rates)):
        wait, period = (bound - deficits[k]) / rates[k], 1 / rates[k]
        while math.isfinite(period) and wait <= len(due) - 1:
            due[math.ceil(max(wait, 0))] += 1
            wait += period
    items = 0
    for horizon in range(len(due)):
        items += due[horizon]
        if items > horizon:
            return float(horizon)
    return math.nan


@step
def _choose(
    pool: Array,
    starts: Ints,
    codes: Ints,
    parts: Floats,
    rates: Floats,
    deficits: Floats,
    pressing: Floats,
    bound: float,
) -> int:
    """The first candidate that is not early and that settles an item due within the full horizon.
    `pressing` is how far past the bound each deficit would be by then.

    Failing that, the one that most lowers the squared deficits; then the first in a category that
    has no share; then the first in no category.
    """
    best, best_claim = 0, (0, 0.0)
    for place in range(len(pool)):
        first, end = starts[pool[place]], starts[pool[place] + 1]
        early, settles, wanted, gain = False, False, False, 0.0
        for i in range(first, end):
            k, part = codes[i], parts[i]
            early |= deficits[k] - part <= -bound
            if rates[k] > 0:
                wanted = True
                past = pressing[k]
                settles |= math.isnan(past) or (past >= 0 and past - part < np.floor(past))
            gain += part * (deficits[k] - part / 2)
        if settles and not early:
            return place
        claim = (2, gain) if wanted else (int(end > first), 0.0)
        if claim > best_claim:
            best, best_claim = place, claim
    return best
