"""Why each item has its place, found by going through the finished page once more."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from app.numbering import NONE
from app.pages.builder import Page
from app.pages.choice import Turn, choose, penalty_of, scan_of, update
from app.pages.compiling import inline_part, part
from app.pages.layout import Layout, supply_of
from app.pages.marks import COUNT, KIND, NOT_BEFORE
from app.pages.membership import Membership
from app.pages.progress import Task, begin, take
from app.pages.quotas import Quota, needs_of
from app.pages.search import Plan, plan_of, put
from app.pages.windows import add, windows_of
from app.pages.worth import Steering, averaged, worth_of
from model_store.arrays import Array, Floats
from model_store.jit import kernel
from model_store.recipe.rules import Rule

_CAUSES = ("score", "quota", "limit", "rule", "pin")
_SCORE, _QUOTA, _LIMIT, _RULE, _PIN = range(5)


def reasons_for(
    page: Page, order: Array, scores: Floats, categories: Sequence[str], rules: Sequence[Rule]
) -> list[dict[str, Any]]:
    """`order` and `scores` are the fused ones, of all the candidates."""
    worth = worth_of(order, len(page.inputs[1]))
    causes, terms = _replay(order, worth, page.picks, *page.inputs)
    reasons = []
    for pick, (cause, which), (boost, penalty) in zip(
        page.picks.tolist(), causes.tolist(), terms.tolist(), strict=True
    ):
        reason: dict[str, Any] = {"chosen_by": _CAUSES[cause]}
        if cause == _QUOTA:
            reason["category"] = None if which == NONE else categories[which]
        if cause == _RULE:
            reason["rule"] = None if which == NONE else rules[which].as_written
        own = (float(scores[pick]), float(worth[pick])) if pick < len(order) else (None, None)
        reasons.append(
            reason | {"score": own[0], "worth": own[1], "boost": boost, "penalty": penalty}
        )
    return reasons


@kernel
def _replay(
    fused_order: Array,
    own_worth: Floats,
    picks: Array,
    order: Array,
    worth: Floats,
    membership: Membership,
    quota: Quota,
    steering: Steering,
    layout: Layout,
    size: int,
) -> tuple[Array, Floats]:
    """For each position: the cause and its category or rule; and the boost and the penalty.

    An item is there by its score if it is the best of all, by a quota or a limit if it is the best
    that those allow, and otherwise by the rule that kept that one out.
    """
    supply = supply_of(order, membership, quota.banned, layout, size)
    task = Task(worth, membership, supply, quota, steering, layout)
    everyone = supply_of(fused_order, membership, quota.banned, layout, size)
    unlimited = Task(own_worth, membership, everyone, quota, steering, layout)
    progress, plan, n = begin(task), _plan_of_page(task, picks), len(quota.shares)
    scan = scan_of(membership, supply, layout.marks)
    unlimited_scan = scan_of(membership, everyone, layout.marks)
    no_prices = np.zeros(len(layout.marks.table))
    turn = Turn(needs_of(n, quota.tolerance), np.empty(n + 1), no_prices)
    free_turn = Turn(needs_of(n, math.inf), turn.pull, no_prices)
    for item in supply.pool:
        progress.opens[item] = 0
    causes, terms = np.full((len(picks), 2), NONE), np.zeros((len(picks), 2))
    for position, pick in enumerate(picks):
        update(turn, task, progress)
        rival, _ = choose(task, progress, turn, scan, position)
        if supply.pins[position] != NONE:
            causes[position, 0] = _PIN
        elif pick == choose(unlimited, progress, free_turn, unlimited_scan, position)[0]:
            causes[position, 0] = _SCORE
        elif pick != rival:
            causes[position, 0], causes[position, 1] = _RULE, _blocker(task, plan, rival, position)
        elif math.isfinite(quota.tolerance):
            causes[position, 0], causes[position, 1] = _QUOTA, _most_owed(membership, turn, pick)
        else:
            causes[position, 0] = _LIMIT
        if pick < layout.n_candidates:
            starts, codes, parts = membership
            boost = averaged(steering.boosts, pick, starts, codes, parts)
            recency = averaged(progress.recency, pick, starts, codes, parts)
            terms[position, 0] = boost + (layout.marks.boosts[pick] if len(no_prices) else 0.0)
            terms[position, 1] = steering.penalty * recency + penalty_of(task, progress, pick)
        take(task, progress, pick, position)
    return causes, terms


@part
def _plan_of_page(task: Task, picks: Array) -> Plan:
    supply = task.supply
    windows = windows_of(task.layout.marks, supply.pins, task.layout.n_recent)
    for position, pick in enumerate(picks):
        if supply.pins[position] == NONE:
            add(windows, pick, position, 1)
    return plan_of(windows, picks.copy(), supply.pins, supply.pool, supply.earliest)


@part
def _blocker(task: Task, plan: Plan, rival: int, position: int) -> int:
    """The first rule that the page would break further with the rival at this position, or NONE."""
    table, earliest = task.layout.marks.table, task.supply.earliest[rival]
    before, own, blocker = plan.windows.excess.copy(), plan.picks[position], NONE
    put(plan, rival, position)
    for r in range(len(table) - 1, -1, -1):
        is_early = table[r, KIND] == NOT_BEFORE and position < earliest == table[r, COUNT] - 1
        if is_early or plan.windows.excess[r] > before[r]:
            blocker = r
    put(plan, own, position)
    return blocker


@inline_part
def _most_owed(membership: Membership, turn: Turn, item: int) -> int:
    deficits, most = turn.needs.deficits, NONE
    for i in range(membership.starts[item], membership.starts[item + 1]):
        if most == NONE or deficits[membership.codes[i]] > deficits[most]:
            most = membership.codes[i]
    return int(most)
