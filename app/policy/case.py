"""A request's policy fields, and the case that they put to a model."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from pydantic import Field

from app.bodies import Body, Id, Time
from app.costly import leave_the_loop
from app.policy.arms import Arm, Lineup
from app.policy.users import KnownUsers
from model_store.arrays import Floats
from model_store.decisions import Runs
from model_store.errors import InputError
from model_store.model.allocator import Limits
from model_store.model.categories import UNKNOWN, categories_of
from model_store.model.constraints import Range, Share
from model_store.model.features import encode_user, level_of
from model_store.model.model import Model

MAX_BOUNDS = 1000
_MANY_NAMES = 1000  # in a ledger; an unknown one takes some microseconds to place


class User(Body):
    features: dict[str, Any] | None = Field(
        None,
        description="Each of the model's features, as a number, a string or null for missing;"
        " other names are ignored. Null for a user of whom nothing is known. They override"
        " those of the users' snapshot, and may be left out if it has them all.",
    )
    user_id: Id | None = Field(
        None, description="Decides the arm and who explores, and finds the user in the snapshot."
    )
    bounds: dict[str, Range] | None = Field(
        None,
        max_length=MAX_BOUNDS,
        fail_fast=True,
        description="The least and the most of a category, within the model's own constraints.",
    )
    time: Time = None


class PolicyRequest(User):
    base: dict[str, Share] | None = Field(
        None,
        max_length=MAX_BOUNDS,
        fail_fast=True,
        description="The mix of your own ranking for this request, or null if you have none."
        " A steering model needs the field, and others ignore it.",
    )


class Visitor(Protocol):
    user_id: Id | None
    time: Time


class Visit(NamedTuple):
    """Who is asking and when, and where that puts them."""

    user: str | None
    arm: Arm
    runs: Runs
    time: float  # epoch seconds


@dataclass(slots=True)
class Case:
    """All that a model's answer depends on. It holds its model, whatever is promoted meanwhile."""

    visit: Visit
    model: Model
    limits: Limits
    numbers: Floats  # (n_features,)
    features: dict[str, Any] | None
    base: Floats | None = None  # (n_categories,) the mix of the caller's own ranking


def user_of(user_id: int | str | None) -> str | None:
    return None if user_id is None else level_of(user_id) or None


def visit_of(request: Visitor, lineup: Lineup) -> Visit:
    user = user_of(request.user_id)
    now = time.time() if request.time is None else request.time / 1000
    return Visit(user, lineup.arm_of(user), lineup.runs, now)


def recipes_for(request: Visitor, lineup: Lineup) -> dict[str, str] | None:
    """The recipe that the user's arm puts in place of another, if it does."""
    return lineup.recipes.get(lineup.arm_of(user_of(request.user_id))) if lineup.recipes else None


def case_of(request: User, lineup: Lineup, users: KnownUsers | None = None) -> Case:
    visit, features = visit_of(request, lineup), request.features
    model = lineup.model_for(visit.arm)
    is_unsaid = features is None and "features" not in request.model_fields_set
    # Callers who began under `models start` may send no features yet, and a nightly promotion must
    # not fail their requests. Without them a user gets the setting of the average user.
    strict = not model.steering and (is_unsaid or features is not None)
    if strict and is_unsaid and not (users and visit.user):
        wanted = "a user_id" if users else "a user_id after `feedmix users load`"
        raise InputError(f"features: required; send null for a stranger, or {wanted}", "features")
    if users:
        numbers = users.encode(model, visit.user, features or {}, strict)
    else:
        numbers = encode_user(model.features, features, strict)
    return Case(visit, model, model.narrowed(request.bounds), numbers, features)


def policy_case(request: PolicyRequest, lineup: Lineup, users: KnownUsers | None = None) -> Case:
    case = case_of(request, lineup, users)
    if not case.model.steering:
        return case
    if "base" not in request.model_fields_set:
        raise InputError(
            "base: this model steers your ranker, so send the mix of your own ranking for this"
            " request, or null if you have none",
            "base",
        )
    if request.base is not None:
        base = ledger_of(request.base, case.model.categories)
        if not (total := base.sum()):
            known = ", ".join(case.model.categories)
            raise InputError(f"base: it gives no share to any of {known}", "base")
        case.base = base / total
    return case


def ledger_of(amounts: dict[str, float], categories: tuple[str, ...]) -> Floats:
    """Unknown names are no fault: the amounts may come from a model with other categories."""
    if len(amounts) > _MANY_NAMES:
        leave_the_loop()
    counts = dict.fromkeys(categories, 0.0)
    for name, amount in amounts.items():
        if name in counts:
            counts[name] += amount
            continue
        known = categories_of(categories)
        if (place := known.place_of(name)) != UNKNOWN or (place := known.other) != UNKNOWN:
            counts[categories[place]] += amount
    return np.array([*counts.values()])
