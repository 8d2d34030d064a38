"""Fit the encoder: where each feature's bins lie, and which derived features are worth having."""

from itertools import pairwise

import numpy as np

from model_store.arrays import Flags, Floats
from model_store.encoder import CLIP, N_BINS, Encoder
from model_store.features import Feature

N_COMPONENTS = 4
N_CLUSTERS = 24


def fit_encoder(
    features: tuple[Feature, ...], numbers: Floats, seed: int, derive: bool
) -> tuple[Encoder, Flags]:
    """The encoder, and which of its columns hold levels and so have no order."""
    mean, scale, standard = _standardised(numbers, [f.levels is None for f in features])
    components = _components(standard) if derive else np.zeros((len(features), 0))
    centroids = _centroids(standard, seed) if components.size else components
    sources = [*numbers.T, *(standard @ components).T]
    n_levels = [len(f.levels or ()) for f in features] + [0] * components.shape[1]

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


def _components(standard: Floats) -> Floats:
    """The leading principal components, of those stronger than independent features would give."""
    n_rows, n_features = standard.shape
    variances, vectors = np.linalg.eigh(standard.T @ standard / n_rows)
    chance = (1 + np.sqrt(n_features / n_rows)) ** 2  # the Marchenko-Pastur edge
    return vectors[:, variances > 1.2 * chance][:, ::-1][:, :N_COMPONENTS]


def _centroids(standard: Floats, seed: int) -> Floats:
    """(n_features, n_clusters), by k-means."""
    from scipy.cluster.vq import kmeans  # slow to import, and many tables never get here

    rng = np.random.default_rng(seed)
    points = rng.permutation(standard)[:10_000]
    start = [
        points[0]
    ]  # k-means++, which `kmeans` lacks; `kmeans2` has it, but keeps empty clusters
    distance = np.full(len(points), np.inf)
    for _ in range(min(N_CLUSTERS, len(points) // 100)):
        distance = np.minimum(distance, ((points - start[-1]) ** 2).sum(1))
        if distance.any():
            start.append(rng.choice(points, p=distance**2 / (distance**2).sum()))
    return np.asarray(kmeans(points, np.array(start), thresh=1e-3)[0].T, np.float64)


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
