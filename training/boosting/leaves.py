"""From the sums in each leaf to its values, and the evidence that they are not all zero."""

import numpy as np

from model_store.arrays import Floats
from model_store.model.encoder import N_BINS
from training.boosting.parts import Splits
from training.boosting.ridge import bayesian_ridges
from training.boosting.splitting import SMOOTH_TERMS, Columns


def fit_leaves(
    splits: list[Splits], sums: Floats, columns: Columns, noise: Floats
) -> tuple[Floats, Floats]:
    """Leaves, (len(splits), n_heads, N_BINS, rank), and the log Bayes factor of each of `splits`.

    `sums` is (len(splits), n_heads, N_BINS, rank, rank + 1), and `noise` is (len(splits), n_heads).
    The heads that share some splits also share the prior on their leaves.
    """
    sums = sums / noise[:, :, None, None, None]
    leaves, evidence = np.zeros(sums.shape[:-1]), np.zeros(len(splits))
    first = np.array([own.columns[0] for own in splits])
    lookup = np.array([own.is_lookup for own in splits])
    smooth, sizes = lookup & ~columns.unordered[first], np.array([s.n_leaves for s in splits])
    if smooth.any():
        terms = columns.terms[first[smooth], :, : SMOOTH_TERMS + 1].astype(float)
        leaves[smooth], evidence[smooth] = _smooth(sums[smooth], terms)
    for kind in (~lookup, lookup & ~smooth):
        if kind.any():
            n = sizes[kind].max()
            leaves[kind, :, :n], evidence[kind] = _free(sums[kind, :, :n])
    return leaves, evidence


def _free(sums: Floats) -> tuple[Floats, Floats]:
    """Each leaf has its own coefficients."""
    blocks = sums.reshape(len(sums), -1, *sums.shape[-2:])
    leaves, evidence = bayesian_ridges(blocks[..., :-1], blocks[..., -1], np.ones(len(sums)))
    return leaves.reshape(sums.shape[:-1]), evidence


def _smooth(sums: Floats, terms: Floats) -> tuple[Floats, Floats]:
    """The leaves are a weighted sum of (len(sums), N_BINS, n_terms) functions of the bin."""
    (n, n_heads, _, rank), n_terms = sums.shape[:-1], terms.shape[2]
    gram = sums[..., :-1]
    pairs = (terms[..., None] * terms[:, :, None]).reshape(n, 1, N_BINS, -1)
    joint = pairs.mT @ gram.reshape(n, n_heads, N_BINS, -1)
    joint = joint.reshape(n, n_heads, n_terms, n_terms, rank, rank).swapaxes(3, 4)
    gradient = (terms[:, None].mT @ sums[..., -1]).reshape(n, n_heads, -1)
    joint = joint.reshape(*gradient.shape, -1)
    weights, evidence = bayesian_ridges(joint, gradient, np.ones(n))
    return terms[:, None] @ weights.reshape(n, n_heads, n_terms, rank), evidence
