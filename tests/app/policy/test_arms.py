from collections import Counter

import pytest

from app.policy.arms import Lineup

USERS = [str(n) for n in range(20_000)]


def arms(canary, holdout):
    lineup = Lineup(canary_fraction=canary, holdout_fraction=holdout)
    return [lineup.arm_of(user) for user in USERS]


def test_the_canary_is_independent_of_the_holdout():
    counts = Counter(arms(0.3, 0.2))
    assert counts["holdout"] / len(USERS) == pytest.approx(0.2, abs=0.01)
    assert counts["canary"] / (len(USERS) - counts["holdout"]) == pytest.approx(0.3, abs=0.01)


def test_a_growing_canary_keeps_its_users():
    pairs = zip(arms(0.1, 0), arms(0.5, 0), strict=True)
    assert {later for first, later in pairs if first == "canary"} == {"canary"}


def test_a_user_without_an_id_follows_only_a_switch_for_everyone():
    assert Lineup(canary_fraction=0.99, holdout_fraction=0.99).arm_of(None) == "live"
    assert Lineup(holdout_fraction=1.0).arm_of(None) == "holdout"
