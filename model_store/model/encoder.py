"""Numbers to the bins that trees split on: the second half of the one encoding.

A user's sources are their features, then linear projections of them, then products of pairs of
them, and last their nearest cluster. Each column bins one source. Bin 0 is missing, and a set of
bins fits one 64-bit word; a feature with more levels than that takes several columns. If there is a
segmenter, it sets the last column from the others.
"""

from typing import NamedTuple

import numpy as np

from model_store.arrays import Bins, Flags, Floats, Ints, Singles
from model_store.jit import kernel, step
from model_store.model.segmenter import Segmenter

N_BINS = 64
CLIP = 4.0  # in standard deviations: one wild value must not decide every projection


class Encoder(NamedTuple):
    mean: Floats  # (n_features,) or a threshold, for a feature whose pair is an exclusive-or
    scale: Floats  # (n_features,) 1 / standard deviation, and 0 for text
    directions: Singles  # (n_features, n_projections + n_clusters), on standardised features
    cluster_offsets: Singles  # (n_clusters,) -|centroid|² / 2, so that the nearest scores highest
    pairs: Ints  # (n_pairs, 2) features
    sources: Ints  # (n_columns,)
    edges: Floats  # (n_columns, N_BINS) rising, padded with inf; bin b is [edge b-1, edge b)
    segmenter: Segmenter | None = None

    @property
    def unordered(self) -> Flags:
        """Which columns hold levels."""
        return self.edges[:, 0] >= 0

    def with_segmenter(self, segmenter: Segmenter) -> "Encoder":
        """With one more column of levels, whose source is only a placeholder."""
        sources = np.append(self.sources, np.int32(len(self.mean)))
        edges = np.vstack([self.edges, np.arange(N_BINS)])
        return self._replace(sources=sources, edges=edges, segmenter=segmenter)

    def bins(self, numbers: Floats) -> Bins:
        """(n_users, n_features) to (n_users, n_columns)."""
        if numbers.shape[1:] != self.mean.shape:
            raise ValueError(f"expected (n_users, {len(self.mean)}) features, not {numbers.shape}")
        out = np.empty((len(numbers), len(self.sources)), np.uint8)
        _bin_users(numbers, *self[:-1], out)
        if self.segmenter:
            self.segmenter.assign(out)
        return out


@kernel
def _bin_users(
    numbers: Floats,
    mean: Floats,
    scale: Floats,
    directions: Singles,
    cluster_offsets: Singles,
    pairs: Ints,
    sources: Ints,
    edges: Floats,
    out: Bins,
) -> None:
    n_features, n_directions = directions.shape
    n_projections = n_directions - len(cluster_offsets)
    values = np.zeros(n_features + n_projections + len(pairs) + 1)
    standard, along = np.empty(n_features, np.float32), np.empty(n_directions, np.float32)
    for i in range(len(numbers)):
        along[:] = 0
        for f in range(n_features):
            values[f], standard[f] = numbers[i, f], 0
            if np.isfinite(values[f]) and scale[f] > 0:
                z = np.float32(min(max((values[f] - mean[f]) * scale[f], -CLIP), CLIP))
                standard[f] = z
                for d in range(n_directions):
                    along[d] += z * directions[f, d]
        for d in range(n_projections):
            values[n_features + d] = along[d]
        for p in range(len(pairs)):
            values[n_features + n_projections + p] = standard[pairs[p, 0]] * standard[pairs[p, 1]]
        nearest = -np.inf
        for c in range(len(cluster_offsets)):
            closeness = along[n_projections + c] + cluster_offsets[c]
            if closeness > nearest:
                nearest, values[-1] = closeness, c
        for column in range(len(sources)):
            out[i, column] = _bin_of(values[sources[column]], edges, column)


@step
def _bin_of(value: float, edges: Floats, column: int) -> int:
    """How many edges are at or below the value. NaN, and all past the last edge, get bin 0."""
    below = 0
    for stride in (32, 16, 8, 4, 2, 1):
        below += stride * (edges[column, below + stride - 1] <= value)
    return int(below * (value < edges[column, below]))
