"""Logged rows as arrays, and the shards that hold them while a learner runs."""

import functools
import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, fields
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypeVar

from model_store.allocate import Limits
from model_store.arrays import Array, Bins, Bits, Floats
from model_store.forest import Forest
from model_store.response import Shapes

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Rows:
    """One row for each user and window."""

    numbers: Floats  # (n_rows, n_features) encoded features
    shares: Floats  # (n_rows, n_categories)
    outcome: Floats  # (n_rows,)
    guardrails: Floats  # (n_rows, n_guardrails) NaN where missing
    users: Bits  # (n_rows,) a stable hash of `user_id`, or of the whole row if there is none

    def __len__(self) -> int:
        return len(self.outcome)

    def __getitem__(self, which: Array | slice) -> Self:
        return type(self)(*(getattr(self, column.name)[which] for column in fields(self)))


@dataclass
class Shard:
    """Some users' training rows, wherever they live."""

    index: int
    bins: Bins  # (n_rows, n_columns)
    shares: Floats
    outcome: Floats
    users: Bits
    state: dict[str, Any] = field(default_factory=dict)  # what a learner keeps between calls

    def only(self, rows: Array) -> "Shard":
        shares, outcome = self.shares[rows], self.outcome[rows]
        return Shard(self.index, self.bins[rows], shares, outcome, self.users[rows])


class Shards(Protocol):
    def __len__(self) -> int: ...

    def map(
        self, function: Callable[Concatenate[Shard, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> list[T]:
        """Call a module-level, deterministic function on every shard, in parallel."""


@dataclass(frozen=True)
class LocalShards:
    shards: list[Shard]
    pool: ThreadPoolExecutor | None = None

    def __len__(self) -> int:
        return len(self.shards)

    def map(
        self, function: Callable[Concatenate[Shard, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> list[T]:
        each = self.pool.map if self.pool and len(self) > 1 else map
        return list(each(lambda shard: function(shard, *args, **kwargs), self.shards))


@dataclass(frozen=True)
class Job:
    """All that a learner is given."""

    shards: Shards
    sample: Shard  # training rows in this process, to fix quantiles and knots once for all shards
    held_out: Bins  # users that no shard holds; their outcomes are kept for the evaluation
    unordered: Array  # for each column that may be split, whether its bins are levels
    limits: Limits
    seed: int
    trees: int | None  # None: the learner decides when to stop
    progress: Callable[[str, float], None]  # a stage, and the fraction of it that is done


@dataclass(frozen=True)
class Fit:
    """All that a learner returns."""

    forest: Forest
    shapes: Shapes
    settings: dict[str, Any]  # JSON; "convergence" holds [trees, measure] pairs for the report


def total(
    shards: Shards, function: Callable[Concatenate[Shard, P], Array], *args: P.args, **kw: P.kwargs
) -> Array:
    """The sum over shards, always in the same order."""
    return functools.reduce(operator.add, shards.map(function, *args, **kw))
