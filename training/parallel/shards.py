"""The shards that hold the training rows while a learner runs."""

import functools
import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Concatenate, ParamSpec, Protocol, TypeVar

from model_store.arrays import Array, Bins, Bits, Floats

P = ParamSpec("P")
T = TypeVar("T")


@dataclass
class Shard:
    """Some users' training rows, wherever they live."""

    index: int
    bins: Bins  # (n_rows, n_columns)
    shares: Floats
    outcome: Floats
    users: Bits
    draws: Floats | None = None  # as in `Rows`
    state: object = None  # what the running stage keeps between calls; read it with `state_as`

    @functools.cached_property
    def bins_by_column(self) -> Bins:
        return self.bins.T.copy()

    def state_as(self, kind: type[T]) -> T:
        """The state, which an earlier call must have set to an instance of `kind`."""
        if not isinstance(self.state, kind):
            raise TypeError(f"the shard holds {type(self.state).__name__}, not {kind.__name__}")
        return self.state

    def keep(self, rows: Array) -> None:
        """Drop all other rows, for the rest of the job."""
        self.__dict__ = vars(self.only(rows))  # what was cached goes too

    def forget_logs(self) -> None:
        """Free what was logged, once the state holds all that the job still needs of it."""
        self.shares, self.outcome = self.shares[:0].copy(), self.outcome[:0].copy()

    def only(self, rows: Array) -> "Shard":
        shares, outcome = self.shares[rows], self.outcome[rows]
        draws = None if self.draws is None else self.draws[rows]
        return Shard(self.index, self.bins[rows], shares, outcome, self.users[rows], draws)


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


def total(
    shards: Shards, function: Callable[Concatenate[Shard, P], Array], *args: P.args, **kw: P.kwargs
) -> Array:
    """The sum over shards, always in the same order."""
    return functools.reduce(operator.add, shards.map(function, *args, **kw))
