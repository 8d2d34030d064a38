"""A /rank request into its page: fuse the scores, decide the policy, build, and record."""

import functools
import math
from itertools import compress
from typing import Any

import numpy as np
import orjson

from app.costly import leave_the_loop
from app.fusion.fusion import Fused, Fusion
from app.fusion.request import Candidates, parse
from app.pages.builder import Page, build_page, steer_page
from app.pages.counters import count_mix, count_rules
from app.pages.items import Items
from app.pages.marks import NO_RULES, RuleSet
from app.pages.quotas import Quota
from app.pages.reasons import reasons_for
from app.pages.recent import PAGES, ledger_before, recent_after
from app.pages.request import RankRequest
from app.pages.worth import plain_mix, steering_of
from app.policy.case import case_of, recipes_for, visit_of
from app.policy.decide import Policy
from app.policy.decision import Decision
from model_store.arrays import Array, Floats
from model_store.decisions import HOLDOUT
from model_store.errors import InputError
from model_store.model.allocator import Limits, nearest
from model_store.model.categories import UNKNOWN, categories_of
from model_store.model.constraints import Constraints, limits_of

_LONG_WORK = 500  # positions times rules, plus recent items: up to some 30 ms
_TO_EXPLAIN = 4  # times the work of building a page
_NAMED_RULES: dict[str, RuleSet] = {}  # each list of the recipes file, as it last stood


def rank(
    policy: Policy, fusion: Fusion, request: RankRequest, candidates: Candidates
) -> dict[str, Any]:
    rule_set = _rules(fusion, request)
    work = request.size * (1 + len(rule_set.rules)) * (_TO_EXPLAIN if request.explain else 1)
    if work + len(request.recent or ()) > _LONG_WORK:
        leave_the_loop()
    fused = fusion.fuse(request, candidates, recipes_for(request, policy.lineup))
    decision, limits, items = _decide(policy, request, candidates, fused, rule_set)
    before = ledger_before(request, items, decision.categories)
    page = _page(request, decision, limits, fused, items, before)
    ids = items.ids(page.picks)
    broken = [*compress(items.rules.as_written, page.broken.tolist()), *_lost_pins(request, ids)]
    count_mix(decision, page, items.tagged)
    count_rules(items.rules, page, len(broken))
    best = fused.combined.scores[fused.order[: request.size]].tolist()
    served = page.shown / page.exposure if decision.steer and page.exposure else None
    answer = {
        **_fused_answer(fusion, request, fused, items, page.picks),
        **policy.record(
            decision, served, sum(best) / len(best) if best else None, fused.recipe_name
        ),
        "ids": ids,
        "seen": decision.named(page.seen * items.unit),
        "shortfall": decision.nonzero(page.shortfall),
        "broken": broken,
        "recent": recent_after(items, page, ids, decision.nonzero(before), request.size),
    }
    if request.explain:
        scores, rules = fused.combined.scores, items.rules.rules
        answer["reasons"] = reasons_for(page, fused.order, scores, decision.categories, rules)
    return answer


def load_kernels() -> None:
    """So that the first request does not wait for them."""
    body = {
        "ids": [1, 2],
        "scores": {},
        "categories": [["a"], ["b"]],
        "attributes": {"author": [1, 1]},
        "rules": [{"attribute": "author", "most": 1}],
        "exclude": [3],
        "recent": [{"id": 3}],
    }
    request, candidates = parse(RankRequest, orjson.dumps(body))
    names, order = ("a", "b"), np.arange(2)
    items = Items(request, candidates, names, request.rules, None)
    seen, limits = (
        ledger_before(request, items, names),
        limits_of(Constraints(), names, {"a": (0, 0.1)}),
    )
    nearest(limits.low[None], limits)
    steering = steering_of(plain_mix(order, items.membership, 2, 1), 0.0, items.last(1), 1)
    page = steer_page(order, items.membership, steering, limits, seen + 1, 1, items.layout)
    recent_after(items, page, items.ids(page.picks), {}, 1)
    reasons_for(page, order, seen, names, request.rules.rules)


def _rules(fusion: Fusion, request: RankRequest) -> RuleSet:
    if not isinstance(name := request.rules, str):
        return request.rules or NO_RULES
    rules = fusion.recipes.rules(name)
    if (known := _NAMED_RULES.get(name)) is None or known.rules is not rules:
        known = _NAMED_RULES[name] = RuleSet(rules)
    return known


def _decide(
    policy: Policy, request: RankRequest, candidates: Candidates, fused: Fused, rules: RuleSet
) -> tuple[Decision, Limits, Items]:
    if request.shares is not None:
        decision, limits = _callers_shares(policy, request, request.shares)
        items = Items(request, candidates, decision.categories, rules, request.exposure)
        return decision, limits, items
    case = case_of(request, policy.lineup, policy.users)
    if not case.limits.sum_to_one:
        message = "features: the model has sum_to_one = false, so a page cannot follow its shares"
        raise InputError(message, "features")
    categories, exposure = case.model.categories, request.exposure or case.model.about.exposure
    items = Items(request, candidates, categories, rules, exposure)
    if case.model.steering:
        case.base = plain_mix(fused.order, items.membership, len(categories), request.size)
    return policy.decide(case), case.limits, items


def _callers_shares(
    policy: Policy, request: RankRequest, sent: dict[str, float]
) -> tuple[Decision, Limits]:
    """These need no model, but what a loaded one bounds at 0 stays off the page."""
    lineup, names = policy.lineup, tuple(sent)
    visit = visit_of(request, lineup)
    bounds = {_as_in(names, name): pair for name, pair in (request.bounds or {}).items()}
    banned = [name for name, (_, high) in bounds.items() if high == 0]
    if lineup.live:
        model = lineup.model_for(visit.arm)
        banned += (
            _as_in(names, name) for name in compress(model.categories, model.limits.high <= 0)
        )
    categories = tuple(dict.fromkeys([*sent, *banned]))
    shares = np.array([sent.get(name, 0) for name in categories]) / math.fsum(sent.values())
    closed = {name: (0.0, 0.0) for name in banned if name not in sent}
    limits = _unbounded(categories, tuple(closed))
    if bounds:
        limits = limits_of(Constraints(bounds=closed), categories, bounds)
        shares = nearest(shares[None], limits)[0]
    high = np.array([name not in banned for name in categories], float)
    return policy.follow(visit, categories, shares, limits), limits._replace(high=high)


def _as_in(categories: tuple[str, ...], name: str) -> str:
    """The name as these categories spell it, if it is one of them."""
    place = categories_of(categories).named(name)
    return name if place == UNKNOWN else categories[place]


@functools.lru_cache(maxsize=64)
def _unbounded(categories: tuple[str, ...], closed: tuple[str, ...]) -> Limits:
    return limits_of(Constraints(bounds=dict.fromkeys(closed, (0, 0))), categories)


def _page(
    request: RankRequest,
    decision: Decision,
    limits: Limits,
    fused: Fused,
    items: Items,
    seen: Floats,
) -> Page:
    """The holdout keeps the rules, so that an experiment measures the policy alone."""
    order, size, steer, seen = fused.order, request.size, decision.steer, seen / items.unit
    plain = decision.visit.arm == HOLDOUT
    if steer and not plain:
        steering = steering_of(steer.boosts, steer.penalty, items.last(PAGES * size), size)
        return steer_page(order, items.membership, steering, limits, seen, size, items.layout)
    quota = Quota(decision.shares, limits.high <= 0, seen, math.inf if plain else request.tolerance)
    return build_page(order, items.membership, quota, size, items.layout)


def _lost_pins(request: RankRequest, ids: list[str | int]) -> list[dict[str, Any]]:
    return [
        {"pinned": {str(position): id_}}
        for position, id_ in (request.pinned or {}).items()
        if position > len(ids) or str(ids[position - 1]) != str(id_)
    ]


def _fused_answer(
    fusion: Fusion, request: RankRequest, fused: Fused, items: Items, picks: Array
) -> dict[str, Any]:
    """As from /fuse, with null for the scores of a pin that is not among the candidates."""
    scored = picks < items.n_candidates if items.outside else slice(None)
    answer: dict[str, Any] = fusion.answer(request, fused, picks[scored])
    if items.outside:
        columns = [(part, name) for part in answer.get("explain", {}).values() for name in part]
        for holder, name in [(answer, "scores"), *columns]:
            holder[name], known = np.full(len(picks), np.nan), holder[name]
            holder[name][scored] = known
    if items.lacks:
        answer["degraded"][items.lacks] = "attributes lacks it; counted each video as one item"
    return answer
