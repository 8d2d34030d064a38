"""A decision, as it is answered and as it is logged."""

from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from app.policy.arms import Arm
from app.policy.case import Case, Visit
from model_store.arrays import Floats
from model_store.decisions import LoggedDecision
from model_store.model.steering import penalty_of


class Decided(BaseModel):
    """The answer's fields, for the reference."""

    shares: dict[str, float] = Field(description="Each category's part of the user's exposure.")
    model_version: str | None = Field(description="Null if the shares were the caller's.")
    arm: Arm = Field(description="A `holdout` user's feed should keep the plain fused order.")
    boosts: dict[str, float] = Field(
        {}, description="From a steering model: added to the worth of each category's candidates."
    )
    repeat_penalty: float = Field(
        0, description="From a steering model: taken off for each recent video of the category."
    )


class Steer(NamedTuple):
    """What a steering model decided. A setting is the boosts, then the penalty's stretch."""

    base: Floats  # (n_categories,)
    setting: Floats  # (n_categories + 1,) with the change in it
    change: Floats | None  # None unless the user explores

    @property
    def boosts(self) -> Floats:
        return self.setting[:-1]

    @property
    def penalty(self) -> float:
        return penalty_of(self.setting[-1])


@dataclass(slots=True)
class Decision:
    visit: Visit
    categories: tuple[str, ...]
    shares: Floats  # (n_categories,) with the change in them
    change: Floats | None = None  # of the shares, if those were what the user explored
    case: Case | None = None  # None for a caller's own shares
    steer: Steer | None = None

    def named(self, amounts: Floats) -> dict[str, float]:
        return dict(zip(self.categories, amounts.tolist(), strict=True))

    def nonzero(self, amounts: Floats) -> dict[str, float]:
        values = amounts.tolist()
        return dict(compress(zip(self.categories, values, strict=True), values))

    def answer(self) -> dict[str, Any]:
        """The fields that /policy and /rank share."""
        fields: dict[str, Any] = {
            "shares": self.named(self.shares),
            "model_version": self.case and self.case.model.version,
            "arm": self.visit.arm,
        }
        if self.steer:
            fields["boosts"] = self.named(self.steer.boosts)
            fields["repeat_penalty"] = self.steer.penalty
        return fields

    def entry(
        self,
        answer: dict[str, Any],
        window: tuple[int, int],
        chance: float,
        top_score: float | None,
    ) -> LoggedDecision:
        """Its line in the log. `chance` is that of exploring, for a user such as this one."""
        visit, change, steer = self.visit, self.change, self.steer
        entry: LoggedDecision = {
            "time": visit.time,
            "window": window[0],
            "window_end": window[1],
            "user_id": visit.user,
            "arm": visit.arm,
            **visit.runs,  # type: ignore[typeddict-item]
            "model_version": answer["model_version"],
            "shares": answer["shares"],
            "change": None if change is None else self.named(change),
            "explore": chance,
            "top_score": top_score,
        }
        if steer and self.case and (reach := self.case.model.steering):
            entry["base"] = self.named(steer.base)
            entry["boosts"], entry["repeat_penalty"] = answer["boosts"], answer["repeat_penalty"]
            entry["boost_reach"], entry["penalty_reach"] = reach.boost, reach.penalty
            if steer.change is not None:
                entry["boost_change"] = self.named(steer.change[:-1])
                own = penalty_of(steer.setting[-1] - steer.change[-1])
                entry["penalty_change"] = answer["repeat_penalty"] - own
        return entry
