"""A tally as requests read it: each bucket's count spread evenly over its keys, and added up."""

from typing import NamedTuple

import numpy as np

from model_store.arrays import Bits, Floats
from model_store.jit import kernel
from model_store.recipe.intervals import intervals_of
from model_store.recipe.tally import Tally, count_of, keys_of, scores_of

ENOUGH = 1000  # values, before a histogram's percentiles are used

_LAST_KEY = np.uint64(2**64 - 1)  # a NaN's, so no score has it
_FINITE = np.array([2**52, 2**64 - 2**52 - 1], np.uint64)  # the keys of the extreme floats


class Percentiles(NamedTuple):
    values: int  # how many were logged
    edges: Bits  # (n_edges,) rising, from key 0 to the last key
    below: Floats  # (n_edges,) the fraction of the values whose keys are less

    def of(self, scores: Floats) -> Floats:
        """The fraction below each score, plus half of the fraction equal to it."""
        out = np.empty(len(scores))
        self.write(scores, out)
        return out

    def write(self, scores: Floats, out: Floats) -> float:
        """As `of`, into `out`, which is as long as `scores`. Returns their sum."""
        return _look_up(self.edges, self.below, scores, out)

    def quantiles(self, fractions: Floats) -> Floats:
        """The scores at fractions that lie strictly between 0 and 1."""
        above = np.searchsorted(self.below, fractions)
        low, width = self.edges[above - 1], self.edges[above] - self.edges[above - 1]
        part = (fractions - self.below[above - 1]) / (self.below[above] - self.below[above - 1])
        keys = low + np.minimum((part * width).astype(np.uint64), width - 1)
        return scores_of(keys.clip(*_FINITE))


def percentiles_of(tally: Tally) -> Percentiles:
    starts = tally["start"].copy()
    lasts = starts | ~(_LAST_KEY << tally["bits"])
    ends = np.minimum(lasts, _LAST_KEY - 1) + 1
    edges = np.sort(np.concatenate([np.array([0, _LAST_KEY], np.uint64), starts, ends]))
    edges = edges[np.append(True, edges[1:] != edges[:-1])]
    below = _spread(edges, starts, ends, tally["count"].astype(np.float64)).cumsum()
    return Percentiles(count_of(tally), edges, below / (below[-1] or 1))


@kernel
def _spread(edges: Bits, starts: Bits, ends: Bits, counts: Floats) -> Floats:
    """The count between each edge and the one before. A running density would not do: widths
    differ by up to 2⁶⁴, so its sum would lose the wide buckets."""
    between = np.zeros(len(edges))
    first = 0
    for i in range(len(starts)):
        while edges[first] < starts[i]:
            first += 1
        at = first
        while edges[at] < ends[i]:
            between[at + 1] += counts[i] * ((edges[at + 1] - edges[at]) / (ends[i] - starts[i]))
            at += 1
    return between


@kernel
def _look_up(edges: Bits, below: Floats, scores: Floats, out: Floats) -> float:
    keys, total = keys_of(scores), 0.0
    for i, at in enumerate(intervals_of(edges, keys)):
        after = at + np.uint64(1)
        part = (keys[i] - edges[at] + 0.5) / (edges[after] - edges[at])
        # Rounding must not lift a score past the next edge's.
        out[i] = min(below[at] + part * (below[after] - below[at]), below[after])
        total += out[i]
    return total
