"""A table divided for training: held-out users, a sample, and shards on this machine's threads."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace

import numba
import numpy as np

from model_store.arrays import Array, Bits, Flags
from model_store.model.encoder import Encoder
from model_store.model.features import Feature
from training.dataset.fingerprints import sketch
from training.dataset.rows import Rows
from training.dataset.table import Schema, join_rows, recode
from training.dataset.thinning import thinned
from training.parallel.shards import LocalShards, Shard, Shards

SAMPLE_ROWS = 100_000  # also the most that a single shard takes
HELD_OUT_ROWS = 100_000
SHARD_ROWS = 250_000


@dataclass(frozen=True)
class Data:
    schema: Schema
    n_rows: int  # training rows, over all shards
    sample: Rows  # at most SAMPLE_ROWS training rows
    held_out: Rows  # at most HELD_OUT_ROWS
    trained: Bits  # a sketch of the training rows
    shards: Callable[[Encoder], AbstractContextManager[Shards]]  # may be called once

    @property
    def known_rows(self) -> Rows:
        """All that this process holds: the sample, and the held-out users."""
        both = self.sample, self.held_out
        return join_rows(both, sum(map(len, both)), self.schema)

    def rows_for(self, features: tuple[Feature, ...]) -> Rows:
        """Rows to describe a model by, encoded for its features."""
        rows = self.held_out or self.sample
        return replace(rows, numbers=recode(rows.numbers, self.schema.features, features))


def is_held_out(users: Bits) -> Flags:
    """One user in ten, the same every night, so that any two models can be compared on them."""
    return np.asarray(users % 10 == 0)


def shard_of(index: int, rows: Rows, encoder: Encoder) -> Shard:
    return Shard(
        index, encoder.bins(rows.numbers), rows.shares, rows.outcome, rows.users, rows.draws
    )


def local_data(schema: Schema, rows: Rows) -> Data:
    rows = thinned(rows, len(rows))
    held = is_held_out(rows.users)
    sample = rows[some_users(rows.users, ~held, SAMPLE_ROWS)]
    held_out = rows[some_users(rows.users, held, HELD_OUT_ROWS)]
    training = np.flatnonzero(~held)
    return Data(
        schema, len(training), sample, held_out, sketch(sample), _Table(rows, training).shards
    )


class _Table:
    """The training rows, for one training. Once they are binned they are let go, since the raw
    features would be a third of its peak memory."""

    def __init__(self, rows: Rows, training: Array) -> None:
        # The count follows the rows alone, so a seed gives one model on any number of threads.
        count = 1 if len(training) <= SAMPLE_ROWS else 2 * math.ceil(len(training) / SHARD_ROWS / 2)
        self._rows, self._indices = rows, [training[index::count] for index in range(count)]

    @contextmanager
    def shards(self, encoder: Encoder) -> Iterator[Shards]:
        def load(index: int) -> Shard:
            return shard_of(index, self._rows[self._indices[index]], encoder)

        with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:
            shards = list(pool.map(load, range(len(self._indices))))
            del self._rows, self._indices
            yield LocalShards(shards, pool)


def some_users(users: Bits, among: Flags, most: int) -> Flags:
    """The rows of the users with the smallest hashes, about `most` of them."""
    if among.sum() <= most:
        return among
    return np.asarray(among & (users <= np.partition(users[among], most - 1)[most - 1]))
