"""Quotas: which candidates keep every category near its share.

A category's deficit is share·Σseen - seen. It is a scheduling problem. A category's next item is
*early* if showing it would leave a surplus of `tolerance`, and *falls due* at the position where
the deficit would reach `tolerance`. If the items due within h positions fill all h, the next pick
must be one of them. With one category a video such a pick always exists (Tijdeman's chairman
assignment problem), and any other would break the bound later.
"""

import math
from typing import NamedTuple

import numpy as np

from app.pages.compiling import inline_part, part
from app.pages.membership import Membership
from model_store.arrays import Array, Flags, Floats

FITS = 3  # the best of the tiers that `suits` gives
ROUNDING = 1e-9
_HORIZON = 512  # positions to look ahead


class Quota(NamedTuple):
    shares: Floats  # (n_categories,) sum to one
    banned: Flags  # (n_categories,)
    seen: Floats  # (n_categories,)
    tolerance: float  # items; infinity leaves the fused order as it is


class Needs(NamedTuple):
    """What the quotas ask of the next position. Each array is (n_categories,)."""

    rates: Floats  # the shares of the categories that still count
    deficits: Floats  # if the next position goes to another category
    pressing: Floats  # how far past the bound each deficit would be at the first full horizon
    bound: float  # infinity if there are no quotas
    due: Array  # (_HORIZON + 2,) room to count the items that fall due at each later position


@part
def needs_of(n_categories: int, tolerance: float) -> Needs:
    """For `assess` to fill in at each position."""
    n, due = n_categories, np.empty(_HORIZON + 2, np.int64)
    return Needs(np.empty(n), np.empty(n), np.empty(n), tolerance - ROUNDING, due)


@inline_part
def assess(needs: Needs, shares: Floats, seen: Floats, supply: Array) -> None:
    if math.isfinite(needs.bound):
        _set_deficits(needs, shares, seen, supply)
        horizon = _first_full_horizon(needs)
        for k, rate in enumerate(needs.rates):
            needs.pressing[k] = needs.deficits[k] + horizon * rate - needs.bound


@inline_part
def suits(needs: Needs, membership: Membership, item: int) -> tuple[int, float]:
    """A candidate fits if it is not early and settles an item due within the full horizon.

    Next come those in a category with a share, by how much they lower the squared deficits; then
    those in a category that has no share; then those in no category.
    """
    if not math.isfinite(needs.bound):
        return FITS, 0.0
    first, end = membership.starts[item], membership.starts[item + 1]
    early, settles, wanted, gain = False, False, False, 0.0
    for i in range(first, end):
        k, fraction = membership.codes[i], membership.parts[i]
        early |= needs.deficits[k] - fraction <= -needs.bound
        if needs.rates[k] > 0:
            wanted = True
            past = needs.pressing[k]
            settles |= math.isnan(past) or (past >= 0 and past - fraction < np.floor(past))
        gain += fraction * (needs.deficits[k] - fraction / 2)
    if settles and not early:
        return FITS, 0.0
    return (2, gain) if wanted else (int(end > first), 0.0)


@part
def capped(seen: Floats, shares: Floats, most: float) -> Floats:
    """Forgive debts past `most`, and scale the surpluses to match, which keeps the total."""
    total, deepest, debts, surpluses = seen.sum(), 0.0, 0.0, 0.0
    for k in range(len(seen)):
        debt = shares[k] * total - seen[k]
        deepest = max(deepest, debt)
        debts += min(max(debt, 0.0), most)
        surpluses += max(-debt, 0.0)
    ledger = seen.copy()
    if deepest > most and surpluses > 0:
        for k in range(len(seen)):
            debt = shares[k] * total - seen[k]
            ledger[k] = shares[k] * total - (
                min(debt, most) if debt > 0 else debt * (debts / surpluses)
            )
    return ledger


@inline_part
def _set_deficits(needs: Needs, shares: Floats, seen: Floats, supply: Array) -> None:
    """A category that is due but has no supply drops out, and the rest divide its share in
    proportion to their own."""
    rates, total, counted, scale = needs.rates, 0.0, 1.0, 0.0
    for amount in seen:
        total += amount
    for k, share in enumerate(shares):
        rates[k] = 0 if supply[k] == 0 and share * (total + 1) - seen[k] >= needs.bound else share
        scale += rates[k]
        if rates[k] > 0:
            counted += seen[k]
    for k in range(len(rates)):
        rates[k] /= scale or 1.0
        needs.deficits[k] = rates[k] * counted - seen[k]


@inline_part
def _first_full_horizon(needs: Needs) -> float:
    """The least h at which the items due by h positions after the next leave no room, else NaN."""
    rates, deficits, _, bound, due = needs
    reach = 0.0  # past every category's next due date, any pick helps
    for k in range(len(rates)):
        if rates[k] > 0:
            reach = max(reach, (bound - deficits[k]) / rates[k])
    last = int(min(reach, _HORIZON)) + 1
    for horizon in range(last + 1):
        due[horizon] = 0
    for k in range(len(rates)):
        wait, period = (bound - deficits[k]) / rates[k], 1 / rates[k]
        while math.isfinite(period) and wait <= last:
            due[math.ceil(max(wait, 0))] += 1
            wait += period
    items = 0
    for horizon in range(last + 1):
        items += due[horizon]
        if items > horizon:
            return float(horizon)
    return math.nan
