"""The candidate for one position: first by the rules, then by the quotas, then by worth."""

import math
from typing import NamedTuple

import numpy as np

from app.numbering import NONE
from app.pages.compiling import bare_part, inline_part, part
from app.pages.layout import Supply
from app.pages.marks import KIND, NEVER, PENALTY, Marks
from app.pages.membership import Membership
from app.pages.progress import Progress, Task
from app.pages.quotas import FITS, Needs, assess, suits
from app.pages.windows import overflow
from app.pages.worth import averaged
from model_store.arrays import Array, Floats

WORST_OVERFLOW = 63  # more counts the same, so that a rule's price can outweigh all later ones

# For one page, in tags and keys that are read. Only a page of hundreds from thousands needs more.
_BUDGET = 2_000_000


class Scan(NamedTuple):
    """How far a position looks. On a very long page it looks at the `reach` best candidates that
    are left, and at the best of each category, and further only for one that keeps the rules."""

    cost: int  # of looking at one candidate
    reach: int
    credit: Array  # (1,) the candidates that may still be looked at past the reach
    queues: Array  # the pool by category; empty if `reach` covers the whole pool
    ends: Array  # (n_categories,) of each category's part of `queues`
    fronts: Array  # (n_categories,) where its candidates that are left begin
    most_boost: float  # the most that the rules can add to a candidate's worth


class Turn(NamedTuple):
    """What the next position asks of a candidate. `update` rewrites its arrays in place."""

    needs: Needs
    pull: Floats  # (n_categories + 1,) each category's boost, less its penalty
    prices: Floats  # (n_rules,) of each item by which a window overflows


@part
def scan_of(membership: Membership, supply: Supply, marks: Marks) -> Scan:
    (starts, codes, _), (pool, pins, counts, _) = membership, supply
    cost = 1 + counts.sum() // max(len(pool), 1) + len(marks.rule_of)
    reach = max(_BUDGET // (cost * max(len(pins), 1)), 1)
    ends = np.zeros(len(counts) if reach < len(pool) else 0, np.int64)
    for k in range(len(ends)):
        ends[k] = counts[k] + (ends[k - 1] if k else 0)
    queues, fronts = np.empty(ends[-1] if len(ends) else 0, np.int64), ends.copy()
    for item in pool[::-1][: len(pool) * (len(ends) > 0)]:
        for i in range(starts[item], starts[item + 1]):
            fronts[codes[i]] -= 1
            queues[fronts[codes[i]]] = item
    most_boost = 0.0
    for boost in marks.boosts:
        most_boost = max(most_boost, boost)
    for r, amount in enumerate(marks.amounts):
        most_boost = math.inf if marks.table[r, KIND] == PENALTY and amount < 0 else most_boost
    return Scan(cost, reach, np.full(1, _BUDGET // cost), queues, ends, fronts, most_boost)


@bare_part
def update(turn: Turn, task: Task, progress: Progress) -> None:
    for k, boost in enumerate(task.steering.boosts):
        turn.pull[k] = boost - task.steering.penalty * progress.recency[k]
    assess(turn.needs, task.quota.shares, progress.seen, progress.supply)


@bare_part
def choose(
    task: Task, progress: Progress, turn: Turn, scan: Scan, position: int
) -> tuple[int, int]:
    """The candidate with the best claim, or NONE; and the work that it took to find it."""
    pool, opens, headroom = task.supply.pool, progress.opens, -math.inf
    for amount in turn.pull:
        headroom = max(headroom, amount + scan.most_boost)
    best, best_claim, looked = NONE, (-math.inf, 0, 0.0, 0.0), 0
    for item in pool:
        if opens[item] > position:
            continue
        keeps_rules = best_claim[0] == 0
        if keeps_rules and best_claim[1] == FITS and task.worth[item] + headroom <= best_claim[3]:
            return best, looked * scan.cost  # worth only falls from here
        if looked >= scan.reach:
            if keeps_rules or scan.credit[0] <= 0:
                break
            scan.credit[0] -= 1
        looked += 1
        claim = _claim(task, progress, turn, item, position)
        if claim > best_claim:
            best, best_claim = item, claim
    for k, end in enumerate(scan.ends):
        while scan.fronts[k] < end and opens[scan.queues[scan.fronts[k]]] == NEVER:
            scan.fronts[k] += 1
        if scan.fronts[k] < end and opens[scan.queues[scan.fronts[k]]] <= position:
            item, looked = scan.queues[scan.fronts[k]], looked + 1
            claim = _claim(task, progress, turn, item, position)
            if claim > best_claim:
                best, best_claim = item, claim
    return best, looked * scan.cost


@inline_part
def _claim(
    task: Task, progress: Progress, turn: Turn, item: int, position: int
) -> tuple[float, int, float, float]:
    starts, codes, parts = task.membership
    marks, fault = task.layout.marks, 0.0
    worth = task.worth[item] + averaged(turn.pull, item, starts, codes, parts)
    if len(marks.table):
        worth += marks.boosts[item] - penalty_of(task, progress, item)
        for slot, r in enumerate(marks.rule_of):
            passed = overflow(progress.windows, slot, item, position)
            fault += turn.prices[r] * min(passed, WORST_OVERFLOW)
    tier, gain = suits(turn.needs, task.membership, item)
    return -fault, tier, gain, worth


@inline_part
def penalty_of(task: Task, progress: Progress, item: int) -> float:
    """From the rules."""
    keys, total = task.layout.marks.keys, 0.0
    for slot in range(len(keys)):
        if keys[slot, item] != NONE:
            total += progress.penalties[keys[slot, item]]
    return total
