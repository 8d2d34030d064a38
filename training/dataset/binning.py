"""Fit the encoder: where the bins of each feature, given or derived, lie."""

from itertools import pairwise

import numpy as np

from model_store.arrays import Floats
from model_store.model.encoder import CLIP, N_BINS, Encoder
from model_store.model.features import Feature
from training.dataset import derived
from training.dataset.boundaries import find_boundaries
from training.dataset.inputs import Input, boundary
from training.dataset.responses import responses_of


def fit_encoder(
    features: tuple[Feature, ...], numbers: Floats, targets: Floats
) -> tuple[Encoder, list[Input]]:
    """The encoder, and the sharp boundaries that were found on the way. The features' own columns
    come first. Derived ones follow where they help explain `targets`, which are the shares and
    then the outcome."""
    mean, scale, standard = _standardised(numbers, [f.levels is None for f in features])
    components, pairs = derived.components(standard), derived.pairs(standard, targets)
    centroids = derived.centroids(standard) if components.size else components
    texts = [
        np.nan_to_num(values + 1).astype(np.intp)
        for feature, values in zip(features, numbers.T, strict=True)
        if feature.levels is not None
    ]
    responses = responses_of(standard, texts, targets)
    oblique, exclusive_ors, conditions = find_boundaries(standard, texts, responses)
    directions = np.hstack([components, oblique])
    for pair, thresholds in exclusive_ors:
        # Centred on its thresholds, a pair's product has the sign of the exclusive-or.
        for f, threshold in zip(pair, thresholds, strict=True):
            mean[f] += threshold / scale[f]
            standard[:, f] = _standard(numbers[:, f], mean[f], scale[f])
            centroids[f] -= threshold
        if list(pair) not in pairs.tolist():
            pairs = np.vstack([pairs, np.array(pair, np.int32)])
    edges = [
        [_cuts(values)] if feature.levels is None else _level_edges(len(feature.levels))
        for feature, values in zip(features, numbers.T, strict=True)
    ]
    edges += [[_cuts(v)] for v in (*(standard @ directions).T, *standard[:, pairs].prod(2).T)]
    edges.append(_level_edges(centroids.shape[1]))
    columns = [(source, row) for source, own in enumerate(edges) for row in own]
    sources, rows = zip(*columns or [(0, _cuts(np.zeros(0)))], strict=True)  # trees need a column
    encoder = Encoder(
        mean,
        scale,
        np.ascontiguousarray(np.hstack([directions, centroids]), np.float32),
        (-0.5 * (centroids**2).sum(0)).astype(np.float32),
        pairs,
        np.array(sources, np.int32),
        np.array(rows),
    )
    by_column = encoder.bins(numbers[responses.rows]).T
    return encoder, [boundary(by_column, own) for own in conditions]


def _level_edges(n_levels: int) -> list[Floats]:
    return [first + np.arange(N_BINS, dtype=float) for first in range(0, n_levels, N_BINS - 1)]


def _standardised(numbers: Floats, numeric: list[bool]) -> tuple[Floats, Floats, Floats]:
    """Mean and scale, with extreme values clipped, and the numbers as the encoder sees them."""
    mean, scale = np.zeros((2, len(numeric)))
    standard = np.zeros(numbers.shape)
    for f in np.flatnonzero(numeric):
        known = np.abs(numbers[:, f]) < 1e100
        if known.any():
            values = numbers[known, f]
            clipped = np.clip(values, *np.quantile(values, [0.005, 0.995]))
            mean[f], scale[f] = clipped.mean(), 1 / clipped.std() if np.ptp(clipped) > 1e-100 else 0
            standard[:, f] = _standard(numbers[:, f], mean[f], scale[f])
    return mean, scale, standard


def _standard(values: Floats, centre: float, scale: float) -> Floats:
    known = np.where(np.abs(values) < 1e100, values, centre)
    return np.clip((known - centre) * scale, -CLIP, CLIP)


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
