"""The transforms that need only the request. Each gives NaN or infinity outside its domain, and
none depends on the order in which the candidates came."""

import math
from collections.abc import Callable

import numpy as np

from model_store.arrays import Array, Floats
from model_store.jit import kernel
from model_store.recipe.intervals import intervals_of
from model_store.recipe.recipe import Objective, Transform

_quiet = np.errstate(all="ignore")


def rank(scores: Floats) -> Floats:
    """The best is 1 and the worst 0."""
    if len(scores) == 1:
        return np.array([0.5])
    return _places(scores, scores.argsort()) / (len(scores) - 1)


@_quiet
def _log_rank(scores: Floats, objective: Objective) -> Floats:
    ranks = len(scores) - _places(scores, scores.argsort())
    values: Floats = 0.0 - np.log(objective.a * ranks + objective.b)  # a bare minus gives -0.0
    return values


@_quiet
def _sigmoid(scores: Floats, objective: Objective) -> Floats:
    values: Floats = 1 / (1 + np.exp((objective.center - scores) / objective.scale))
    return values


@_quiet
def _power(scores: Floats, objective: Objective) -> Floats:
    """An even power would put -2 above 1, so no power takes a negative score."""
    return np.where(scores < 0, np.nan, scores**objective.exponent)


@kernel
def _isotonic(scores: Floats, x: Floats, y: Floats) -> Floats:
    values = np.full(len(scores), y[-1])
    if len(x) == 1:
        return values
    for i, at in enumerate(intervals_of(x, scores)):
        after = at + np.uint64(1)
        part = max(scores[i] - x[at], 0.0) / (x[after] - x[at])
        # Rounding must not lift a score past the next point's.
        values[i] = min(y[at] + part * (y[after] - y[at]), y[after]) if part < 1 else y[after]
    return values


@kernel
def _places(scores: Floats, order: Array) -> Floats:
    """From 0 for the lowest, with ties averaged."""
    places = np.empty(len(scores))
    first = 0
    for end in range(1, len(order) + 1):
        if end == len(order) or scores[order[end]] != scores[order[first]]:
            for i in range(first, end):
                places[order[i]] = (first + end - 1) / 2
            first = end
    return places


@kernel
def _minmax(scores: Floats) -> Floats:
    low, high = scores.min(), scores.max()
    if low == high:
        return np.full(len(scores), 0.5)
    scale = 1.0 if math.isfinite(high - low) else 0.5
    spread: Floats = (scale * scores - scale * low) / (scale * high - scale * low)
    return spread


def _zscore(scores: Floats) -> Floats:
    return _standardised(_minmax(scores), scores.argsort())  # in [0, 1], no square can overflow


@kernel
def _standardised(values: Floats, order: Array) -> Floats:
    rising = values[order]  # a sum's rounding depends on its order
    standard: Floats = (values - rising.mean()) / (rising.std() or 1.0)
    return standard


TRANSFORMS: dict[Transform, Callable[[Floats, Objective], Floats]] = {
    "raw": lambda scores, _: scores,
    "rank": lambda scores, _: rank(scores),
    "log_rank": _log_rank,
    "minmax": lambda scores, _: _minmax(scores),
    "zscore": lambda scores, _: _zscore(scores),
    "isotonic": lambda scores, objective: _isotonic(scores, *objective.knots),
    "log1p": _quiet(lambda scores, _: np.log1p(scores)),
    "power": _power,
    "sigmoid": _sigmoid,
    "clip": lambda scores, objective: np.clip(scores, objective.min, objective.max),
}
# These compare a candidate with the others in its request. The rest look at its score alone.
WITHIN_REQUEST: tuple[Transform, ...] = ("rank", "log_rank", "minmax", "zscore")
