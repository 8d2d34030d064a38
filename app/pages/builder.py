"""The page: at each position, the candidate of most worth among those that rules and quotas allow.

A model of shares sets quotas (`quotas.py`) and no boosts, so worth is the fused order. A steering
model sets boosts and a repeat penalty (`worth.py`) and no quotas, and `limits.py` holds its
constraints.

The page is filled once without looking ahead, which nearly always keeps every rule. If it does not,
`search.py` looks for a plan that does, and the page is filled again with that plan as a guide.
A page with rules and few candidates then goes through `trading.py`.
"""

import math
from typing import NamedTuple

import numpy as np

from app.numbering import NONE
from app.pages.choice import WORST_OVERFLOW, Turn, choose, scan_of, update
from app.pages.compiling import part
from app.pages.layout import PLAIN, Layout, Supply, supply_of
from app.pages.limits import excess_of, exchange, page_budgets
from app.pages.membership import Membership
from app.pages.progress import Progress, Task, begin, length_of, most_debt, take
from app.pages.quotas import ROUNDING, capped, needs_of
from app.pages.quotas import Quota as Quota
from app.pages.search import Plan, admit, keep_rules, limited_to, pass_over, plan_of
from app.pages.trading import trade_up
from app.pages.windows import broken_rules
from app.pages.worth import Steering, averaged, unsteered, worth_of
from model_store.arrays import Array, Flags, Floats, Ints
from model_store.jit import kernel
from model_store.model.allocator import Limits

_LAST_RESORT = 1e9  # taken from the worth of a candidate that the limits keep off the page
_TIGHT = 5  # candidates for each position; with more, a trade seldom gains enough to pay for itself
_TRIES = 12  # candidates for one position, before the plan's own is taken

Inputs = tuple[Array, Floats, Membership, Quota, Steering, Layout, int]  # those of `_build`


class Page(NamedTuple):
    picks: Array  # places among the items, in the order to show them
    shown: Floats  # (n_categories,) exposure on this page
    seen: Floats  # (n_categories,) the ledger for the next page
    shortfall: Floats  # (n_categories,) items of this page's quota that had no supply
    exposure: float  # of the whole page, in items
    uncategorised: int  # picks in no known category
    broken: Flags  # (n_rules,)
    inputs: Inputs  # to explain it by


def build_page(
    order: Array, membership: Membership, quota: Quota, size: int, layout: Layout = PLAIN
) -> Page:
    """The page that follows shares. `order` lists the candidates, best first."""
    worth = worth_of(order, len(membership.starts) - 1)
    return _page(order, worth, membership, quota, unsteered(len(quota.shares)), layout, size)


def steer_page(
    order: Array,
    membership: Membership,
    steering: Steering,
    limits: Limits,
    seen: Floats,
    size: int,
    layout: Layout = PLAIN,
) -> Page:
    """The page that follows boosts and a repeat penalty, within the limits."""
    worth = worth_of(order, len(membership.starts) - 1)
    # With no tolerance there are no quotas, and the lower bounds only say what counts as shortfall.
    quota = Quota(limits.low, limits.high <= 0, seen, math.inf)
    page = _page(order, worth, membership, quota, steering, layout, size)
    weights, budgets = page_budgets(*limits[:4], seen, page.exposure)
    if not len(budgets) or (excess := excess_of(weights, budgets, page.shown)).max() <= 0:
        return page
    on_page = np.zeros(len(worth), np.bool_)
    on_page[page.picks] = True
    adjusted = _adjusted(worth, steering.boosts - steering.penalty * steering.recency, *membership)
    pool, _, supply, _ = supply_of(order, membership, quota.banned, layout, size)
    exchange(
        _first(pool, on_page), *membership, adjusted, steering.penalty, weights, excess, on_page
    )
    # The others stay in the pool, since a rule may need one, and rules come before limits.
    worth -= _LAST_RESORT * ~on_page
    page = _page(_first(pool, on_page), worth, membership, quota, steering, layout, size)
    missed = limits.low * page.exposure - page.shown + np.minimum(limits.low * seen.sum() - seen, 0)
    ran_out = (supply <= np.ceil(page.shown)) & (missed > ROUNDING)
    return page._replace(shortfall=missed * ran_out + 0.0)


def _first(pool: Array, flags: Flags) -> Array:
    return pool[(~flags[pool]).argsort(kind="stable")]


def _page(*inputs: *Inputs) -> Page:
    return Page(*_build(*inputs), inputs)


@kernel
def _adjusted(worth: Floats, pull: Floats, starts: Ints, codes: Ints, parts: Floats) -> Floats:
    adjusted = worth.copy()
    for candidate in range(len(worth)):
        adjusted[candidate] += averaged(pull, candidate, starts, codes, parts)
    return adjusted


@kernel
def _build(
    order: Array,
    worth: Floats,
    membership: Membership,
    quota: Quota,
    steering: Steering,
    layout: Layout,
    size: int,
) -> tuple[Array, Floats, Floats, Floats, float, int, Flags]:
    supply = supply_of(order, membership, quota.banned, layout, size)
    task = Task(worth, membership, supply, quota, steering, layout)
    progress = _arrange(task)
    exposure, uncategorised = 0.0, 0
    for pick in progress.picks:
        exposure += length_of(layout, pick)
        is_bare = membership.starts[pick] == membership.starts[pick + 1]
        uncategorised += is_bare and pick < layout.n_candidates
    return (
        progress.picks,
        progress.shown,
        capped(progress.seen, quota.shares, most_debt(task)),
        _shortfall(quota.shares, progress.seen, progress.shown, progress.supply, exposure),
        exposure,
        uncategorised,
        broken_rules(progress.windows, layout.marks),
    )


@part
def _arrange(task: Task) -> Progress:
    worth, membership, (pool, pins, counts, earliest), quota, steering, layout = task
    progress, nothing = begin(task), pins[:0]
    _fill(task, progress, plan_of(progress.windows, nothing, nothing, nothing, earliest[:0]))
    is_tight = len(progress.windows.loads) > 0 and len(pool) <= _TIGHT * len(pins)
    if not (is_tight or progress.windows.excess.any()):
        return progress
    plan, guided = plan_of(progress.windows, progress.picks, pins, pool, earliest), begin(task)
    if keep_rules(plan, guided.windows, layout.marks):
        progress = guided
        _fill(task, progress, plan)
    if progress.windows.excess.any() or not (is_tight and trade_up(task, plan)):
        return progress
    chosen, n = np.empty_like(pool), 0
    for item in pool:
        chosen[n] = item
        n += plan.places[item] != NONE
    task = Task(
        worth, membership, Supply(chosen[:n], pins, counts, earliest), quota, steering, layout
    )
    progress = begin(task)
    _fill(task, progress, limited_to(plan, chosen[:n]))
    return progress


@part
def _fill(task: Task, progress: Progress, plan: Plan) -> None:
    """With an empty plan, each position simply takes its best candidate."""
    scan, n = scan_of(task.membership, task.supply, task.layout.marks), len(progress.seen)
    turn = Turn(needs_of(n, task.quota.tolerance), np.empty(n + 1), np.empty(len(plan.kept)))
    for r, kept in enumerate(plan.kept):
        turn.prices[r] = (WORST_OVERFLOW + 1.0) ** (1 if kept else -r)
    for position in range(len(progress.picks)):
        pick = progress.picks[position]
        if pick == NONE:
            update(turn, task, progress)
            for _ in range(_TRIES if plan.budget[0] > 0 else 0):
                pick, work = choose(task, progress, turn, scan, position)
                if not len(plan.picks) or admit(plan, pick, position):
                    break
                plan.budget[0] -= 4 * work
                pass_over(plan, pick, position, progress.opens)
            if len(plan.picks):
                pick = plan.picks[position]
        take(task, progress, pick, position)


@part
def _shortfall(
    shares: Floats, seen: Floats, shown: Floats, supply: Array, exposure: float
) -> Floats:
    """A surplus from earlier pages counts toward this page's quota. A debt does not add to it."""
    shortfall, earlier = np.zeros(len(shares)), seen.sum() - shown.sum()
    for k, share in enumerate(shares):
        debt = share * earlier - (seen[k] - shown[k])
        missed = share * exposure - shown[k] + min(debt, 0.0)
        if supply[k] == 0 and missed > ROUNDING:
            shortfall[k] = missed
    return shortfall
