"""Fit the encoder: where the bins of each feature, given or derived, lie."""

from itertools import pairwise

import numpy as np

from model_store.arrays import Flags, Floats
from model_store.encoder import CLIP, N_BINS, Encoder
from model_store.features import Feature
from training import derived


def fit_encoder(
    features: tuple[Feature, ...], numbers: Floats, targets: Floats | None = None
) -> tuple[Encoder, Flags]:
    """The encoder, and which of its columns hold levels and so have no order. It derives features
    only if it is given `targets`, (n_rows, n_targets), for them to explain."""
    mean, scale, standard = _standardised(numbers, [f.levels is None for f in features])
    components = centroids = np.zeros((len(features), 0))
    pairs = np.zeros((0, 2), np.int32)
    if targets is not None:
        components, pairs = derived.components(standard), derived.pairs(standard, targets)
    if components.size:
        centroids = derived.centroids(standard)
    sources = [*numbers.T, *(standard @ components).T, *standard[:, pairs].prod(2).T]
    n_levels = [len(f.levels or ()) for f in features] + [0] * (len(sources) - len(features))

    columns = [(s, _cuts(sources[s]), False) for s, count in enumerate(n_levels) if not count]
    for source, count in enumerate([*n_levels, centroids.shape[1]]):
        firsts = range(0, count, N_BINS - 1)
        columns += [(source, first + np.arange(N_BINS, dtype=float), True) for first in firsts]
    columns = columns or [(0, _cuts(np.zeros(0)), False)]  # trees need a column, even a blank one
    encoder = Encoder(
        mean,
        scale,
        np.ascontiguousarray(np.hstack([components, centroids]), np.float32),
        (-0.5 * (centroids**2).sum(0)).astype(np.float32),
        pairs,
        np.array([source for source, _, _ in columns], np.int32),
        np.array([edges for _, edges, _ in columns]),
    )
    return encoder, np.array([unordered for _, _, unordered in columns])


def _standardised(numbers: Floats, numeric: list[bool]) -> tuple[Floats, Floats, Floats]:
    """Mean and scale, without the wildest values, and the numbers as the encoder sees them."""
    mean, scale = np.zeros((2, len(numeric)))
    standard = np.zeros(numbers.shape)
    for f in np.flatnonzero(numeric):
        known = np.abs(numbers[:, f]) < 1e100
        if known.any():
            values = numbers[known, f]
            tame = np.clip(values, *np.quantile(values, [0.005, 0.995]))
            mean[f], scale[f] = tame.mean(), 1 / tame.std() if np.ptp(tame) > 1e-100 else 0
            standard[known, f] = np.clip((values - mean[f]) * scale[f], -CLIP, CLIP)
    return mean, scale, standard


def _cuts(values: Floats) -> Floats:
    """Edges at quantiles, where a value that fills a bin by itself counts as only one bin."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    cuts = distinct[:-1] / 2 + distinct[1:] / 2
    if len(distinct) >= N_BINS:
        mass = np.minimum(counts, counts.sum() / N_BINS).cumsum()
        places = np.searchsorted(mass[:-2], np.linspace(0, mass[-1], N_BINS)[1:-1])
        cuts = _rounded(cuts[np.unique(places)])
    edges = np.full(N_BINS, np.inf)
    edges[: len(cuts) + 1] = np.finfo(float).min, *cuts
    return edges


def _rounded(cuts: Floats) -> Floats:
    """Move each inner cut to the roundest number nearby, so that a segment reads `age < 45`."""
    between = cuts[:-1] / 2 + cuts[1:] / 2
    rounded = cuts.copy()
    for i, (low, high) in enumerate(pairwise(between), 1):
        spellings = (float(f"{cuts[i]:.{digits}g}") for digits in range(1, 18))
        rounded[i] = (
            0 if low < 0 < high else next((x for x in spellings if low < x < high), cuts[i])
        )
    return rounded
