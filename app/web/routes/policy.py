"""POST /policy and /policy/batch."""

from typing import Any

import orjson
from pydantic import BaseModel, Field, SkipValidation

from app.bodies import Body, Time, loads, validated
from app.costly import give_way
from app.policy.arms import Lineup
from app.policy.case import Case, PolicyRequest, policy_case
from app.policy.decision import Decided
from app.policy.users import KnownUsers
from app.service import Service
from app.web.route import Route
from model_store.errors import InputError
from model_store.model.model import Model

MAX_USERS = 10_000
_TURN = 32  # users who are read, or answered, between two pauses for smaller requests


class Batch(Body):
    users: list[SkipValidation[PolicyRequest]] = Field(max_length=MAX_USERS)  # each in _case_of
    time: Time = None


class Results(BaseModel):
    results: list[Decided] = Field(description="In the order of `users`.")


def policy(service: Service, body: bytes) -> object:
    """The shares for one user"""
    return service.policy.answer(validated(PolicyRequest, loads(body)))


def batch(service: Service, body: bytes) -> object:
    """The shares for many users

    A fault in one user refuses the whole batch. A promotion never takes effect part-way through.
    """
    request, lineup = validated(Batch, loads(body)), service.policy.lineup
    users, known = request.users, service.policy.users
    # Users are let go one by one, and cases by turns: freeing them all at once would hold the GIL.
    users.reverse()
    cases = [_case_of(n, users.pop(), request.time, lineup, known) for n in range(len(users))]
    parts = []
    while turn := cases[:_TURN]:
        give_way()
        del cases[:_TURN]
        decisions = service.policy.decide_all(turn)
        parts.append(orjson.dumps(list(map(service.policy.record, decisions)))[1:-1])
    return {"results": orjson.Fragment(b"[%b]" % b",".join(parts))}


def _case_of(
    place: int, fields: object, time: float | None, lineup: Lineup, known: KnownUsers | None
) -> Case:
    if place % _TURN == 0:
        give_way()
    try:
        user = validated(PolicyRequest, fields)
        if user.time is None:
            user.time = time
        return policy_case(user, lineup, known)
    except InputError as error:
        field = f"users.{place}.{error.field}".removesuffix(".body")
        raise InputError(f"users.{place}: {error}", field) from None


def example_user(model: Model | None) -> dict[str, Any]:
    """Mean numbers and the commonest levels. It has no id, so it joins no experiment."""
    if model is None:
        return {"features": None}
    typical = {
        feature.name: feature.typical(mean)
        for feature, mean in zip(model.features, model.encoder.mean, strict=True)
    }
    return {"features": typical}


def _example(model: Model | None) -> dict[str, Any]:
    return example_user(model) | {"base": None}


POLICY = Route("/policy", policy, PolicyRequest, Decided, _example)
BATCH = Route(
    "/policy/batch",
    batch,
    Batch,
    Results,
    lambda model: {"users": [_example(model), _example(None)]},
    small=2**11,  # a user may take as few as 14 bytes
)
