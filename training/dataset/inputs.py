"""What a segmenter's softmax may read: functions of one column's bin, and products of two."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from model_store.arrays import Array, Bins, Flags, Singles
from model_store.model.encoder import N_BINS
from training.dataset.responses import evidence, sums_by

MAX_SINGLES = 96
MAX_PRODUCTS = 3  # pairs of columns, in one search
SMALLEST_LEVEL = 30  # rows, for a level or for missing values to be an input
BOUNDARY_SCALE = 2.5  # of a known boundary's input, which makes it cheap to use
PRODUCT_LEVELS = 8  # the commonest of a text, which a product can tell apart
PRODUCT_FLOPS = 2e9  # with many columns, products are screened on fewer rows
MIN_PRODUCT_EVIDENCE = 7.0  # nats


class Input(NamedTuple):
    """As in `Segmenter`."""

    columns: tuple[int, int]
    values: Singles  # (2, N_BINS)


CONSTANT = Input((0, 0), np.ones((2, N_BINS), np.float32))


def matrix_of(inputs: Sequence[Input], by_column: Bins) -> Singles:
    """(n_columns, n_rows) bins to (n_rows, len(inputs)) values."""
    each = [f.take(by_column[a]) * g.take(by_column[b]) for (a, b), (f, g) in inputs]
    return np.array(each).T.copy()


def boundary(by_column: Bins, conditions: Sequence[Flags]) -> Input:
    """The exclusive-or of one or two conditions, each restated on the column that tells it best."""
    columns, values = [0, 0], CONSTANT.values.copy()
    for place, met in enumerate(conditions):
        votes = np.array([np.bincount(own, 2.0 * met - 1, N_BINS) for own in by_column])
        columns[place] = int(np.abs(votes).sum(1).argmax())
        values[place] = np.sign(votes[columns[place]])
    values[0] *= BOUNDARY_SCALE
    return Input((columns[0], columns[1]), values)


def singles(by_column: Bins, unordered: Flags, scores: Singles) -> list[Input]:
    """The functions of one column along which the mean scores change most."""
    inputs, strengths = [], []
    for column, own in enumerate(by_column):
        counts = np.bincount(own, minlength=N_BINS)
        functions = _functions(counts, unordered[column])
        sums = functions @ sums_by(scores, own.astype(np.intp), N_BINS).T
        strengths += [*(sums**2).sum(1) / (functions**2 @ counts + 1)]
        inputs += [_product(column, f, column, np.ones(N_BINS)) for f in functions]
    return [inputs[j] for j in np.argsort(-np.array(strengths), kind="stable")[:MAX_SINGLES]]


def products(by_column: Bins, unordered: Flags, scores: Singles) -> list[Input]:
    """For the pairs of columns that most clearly move the scores together, the product that says
    most of it, as it is and sharpened to an exclusive-or."""
    bases = [_basis(own, levels) for own, levels in zip(by_column, unordered, strict=True)]
    sizes = np.array([len(basis) for basis in bases])
    n_rows = int(PRODUCT_FLOPS / (len(scores) * sizes.sum() ** 2 + 1))
    x = np.vstack([b.take(own[:n_rows], 1) for b, own in zip(bases, by_column, strict=True)])
    effects = np.array([(x * score) @ x.T for score in scores[:, :n_rows]])
    effects /= np.sqrt(x**2 @ x.T**2 + 1)
    owner = np.eye(len(bases)).repeat(sizes, 1)
    chi_squared = owner @ (effects**2).sum(0) @ owner.T
    support = np.triu(evidence(chi_squared, len(scores) * np.outer(sizes, sizes)), 1)
    inputs = []
    for best in np.argsort(-support, axis=None, kind="stable")[:MAX_PRODUCTS]:
        a, b = divmod(int(best), len(bases))
        if support[a, b] > MIN_PRODUCT_EVIDENCE:
            block = effects[:, owner[a] > 0][:, :, owner[b] > 0]
            left = np.linalg.svd(np.hstack([*block]))[0][:, 0]
            f, g = left @ bases[a], np.linalg.svd(left @ block)[2][0] @ bases[b]
            inputs += [_product(a, f, b, g), _product(a, 2 * np.tanh(3 * f), b, np.tanh(3 * g))]
    return inputs


def _product(a: int, f: Array, b: int, g: Array) -> Input:
    return Input((a, b), np.array([f, g], np.float32))


def _functions(counts: Array, unordered: bool) -> Array:
    """(n, N_BINS), of mean 0: a flag for each level; or else one for missing values, and a
    number's normal score, its square and three soft steps."""
    is_level = unordered | (np.arange(N_BINS) == 0)
    functions = 2 * np.eye(N_BINS)[is_level & (counts >= SMALLEST_LEVEL)]
    if not unordered and np.count_nonzero(counts[1:]) > 1:
        rank = (counts[1:].cumsum() - counts[1:] / 2 + 1) / (counts[1:].sum() + 2)
        score = np.r_[0, 0.58 * np.log(rank / (1 - rank))]  # close to the normal quantile
        steps = np.tanh(4 * (score - np.array([[0], [-0.5], [0.5]])))
        functions = np.vstack([functions, score, 0.6 * score**2, steps])
    return np.asarray(functions - (functions @ counts / counts.sum())[:, None])


def _basis(bins: Bins, unordered: bool) -> Singles:
    """A column's first few functions, made uncorrelated and of variance 1."""
    counts = np.bincount(bins, minlength=N_BINS)
    functions = _functions(counts, unordered)[: PRODUCT_LEVELS if unordered else -2]
    variances, axes = np.linalg.eigh((functions * counts) @ functions.T / len(bins))
    kept = variances > 0.01
    return np.asarray((axes[:, kept] / np.sqrt(variances[kept])).T @ functions, np.float32)
