"""Transformed values, (n_objectives, n_candidates), into one score for each candidate.

There is no matrix product, because BLAS rounds each column according to its position, and would
give candidates with equal inputs different scores.
"""

from typing import NamedTuple

import numpy as np

from model_store.arrays import Flags, Floats
from model_store.jit import kernel

_SMALLEST, _LARGEST = np.finfo(float).smallest_normal, np.finfo(float).max


class Combined(NamedTuple):
    scores: Floats  # (n_candidates,) finite
    keys: Floats  # (n_candidates,) to sort by; they differ even where tiny scores round to zero
    parts: Floats  # (n_objectives, n_candidates) a sum's terms, or a product's factors


class DomainError(Exception):
    """Carries the first objective and candidate that are at fault."""

    def __init__(self, faults: Flags, cause: str) -> None:
        super().__init__(cause)
        self.objective, self.candidate = divmod(int(faults.argmax()), faults.shape[1])


def add(values: Floats, alphas: Floats) -> Combined:
    terms, scores = np.empty(values.shape), np.zeros(values.shape[1])
    if not _sum(values, alphas, terms, scores):
        with np.errstate(all="ignore"):
            _check_finite(values, terms.cumsum(axis=0))
        raise DomainError(np.abs(terms) == np.abs(terms).max(), "makes the sum overflow")
    return Combined(scores, scores, terms)


@np.errstate(all="ignore")  # a fault shows as NaN or infinity, and is then named
def multiply(values: Floats, alphas: Floats, biases: Floats, betas: Floats) -> Combined:
    bases = alphas * values + biases
    factors = bases.copy()
    for row, (beta,) in enumerate(betas.tolist()):
        if beta != 1:
            factors[row] **= beta
    scores, is_ordinary = _products(bases, factors)
    if is_ordinary:
        return Combined(scores, scores, factors)
    _check_bases(values, bases, betas)
    running, zero = factors.cumprod(axis=0), ((bases == 0) & (betas > 0)).any(axis=0)
    if ((np.minimum(factors, running) >= _SMALLEST) | zero).all() and scores.max() <= _LARGEST:
        return Combined(scores + 0.0, scores, factors)
    logs = np.add.reduce(np.where(betas == 0, 0, betas * np.log(bases)))
    scores = np.exp(logs)
    if not (((scores >= _SMALLEST) | zero) & (scores <= _LARGEST)).all():
        scores = np.exp(logs - logs.max())
    return Combined(scores, logs, np.minimum(factors, _LARGEST))


@kernel
def _sum(values: Floats, alphas: Floats, terms: Floats, sums: Floats) -> bool:
    """Fill in the terms and each candidate's sum. Returns whether all the sums are finite."""
    is_finite = True
    for row in range(len(terms)):
        alpha = alphas[row, 0]
        for i in range(len(sums)):
            terms[row, i] = alpha * values[row, i]
            sums[i] += terms[row, i]
    for i in range(len(sums)):
        is_finite &= abs(sums[i]) <= _LARGEST
    return is_finite


@kernel
def _products(bases: Floats, factors: Floats) -> tuple[Floats, bool]:
    """Each candidate's, and whether every base was positive and nothing left a float's range."""
    products, is_ordinary = np.ones(factors.shape[1]), True
    for row in range(len(factors)):
        for i in range(len(products)):
            products[i] *= factors[row, i]
            is_ordinary &= (bases[row, i] > 0) & (bases[row, i] <= _LARGEST)
            is_ordinary &= (factors[row, i] >= _SMALLEST) & (products[i] >= _SMALLEST)
            is_ordinary &= products[i] <= _LARGEST
    return products, is_ordinary


def _check_finite(values: Floats, weighted: Floats) -> None:
    if (faults := ~np.isfinite(values)).any():
        raise DomainError(faults, "has no finite value under its transform")
    if (faults := ~np.isfinite(weighted)).any():
        raise DomainError(faults, "overflows once it is weighted")


def _check_bases(values: Floats, bases: Floats, betas: Floats) -> None:
    _check_finite(values, bases)
    if (faults := bases < 0).any():
        raise DomainError(
            faults,
            "makes alpha·s + bias negative, which would reverse a product's order; raise the bias,"
            " or give an unwanted action a positive alpha and a negative beta",
        )
    if (faults := (bases == 0) & (betas < 0)).any():
        raise DomainError(faults, "puts 0 to a negative power; raise the bias")
