"""Segments of users who respond alike, found by a mixture of experts (Jacobs et al., 1991).

Each segment is a linear response to the shares, and a softmax of the features says who belongs to
it. Trees would need many leaves for a curved boundary, or for a segment that lies in several
places, and would then learn each leaf's response anew. Given the segment as a column, they learn it
once.

A first mixture, under a strong penalty, chooses the inputs. If it convinces on other rows, a second
is fitted to those inputs alone, on all rows and under a weaker penalty.
"""

from itertools import compress

import numpy as np
from numpy.random import Generator

from model_store.arrays import Bins, Flags, Singles
from model_store.model.encoder import Encoder
from model_store.model.segmenter import Segmenter
from training.dataset.derived import ranks_of
from training.dataset.inputs import CONSTANT, Input, matrix_of, products, singles
from training.dataset.responses import Responses, responses_of
from training.learners.nuisance import Expected
from training.parallel.shards import Shard, Shards
from training.segments.mixture import Mixture, fit_mixture

LEAST_ROWS = 3000
FIRST_STEPS, LAST_STEPS = 400, 2500
FIRST_PENALTY, LAST_PENALTY = 3.5, 2.2
SEARCHES = 2  # for products that explain what the first mixture leaves
KEPT_WEIGHT = 0.25  # the least norm of an input's weights
MIN_CLARITY = 0.6  # the mean chance of a user's likeliest segment
MIN_Z = 3.0  # by which segments must beat their rivals
SMALLEST_SEGMENT = 0.005  # of the rows


def segmented(
    encoder: Encoder, shards: Shards, sample: Shard, expected: Expected, boundaries: list[Input]
) -> Encoder:
    """The encoder with a column of segments, if any are found. The shards and the sample get it
    too. `expected` is the nuisance model's prediction for the sample."""
    segmenter = _find(sample, encoder.unordered, expected, boundaries)
    if segmenter is None:
        return encoder
    shards.map(_add_column, segmenter)
    _add_column(sample, segmenter)
    return encoder.with_segmenter(segmenter)


def _add_column(shard: Shard, segmenter: Segmenter) -> None:
    shard.bins = np.pad(shard.bins, ((0, 0), (0, 1)))
    segmenter.assign(shard.bins)
    vars(shard).pop("bins_by_column", None)


def _find(
    sample: Shard, unordered: Flags, expected: Expected, boundaries: list[Input]
) -> Segmenter | None:
    if len(sample.bins) < LEAST_ROWS:
        return None
    usual = np.c_[ranks_of(expected.outcome), np.log(expected.unit), np.sqrt(expected.shares)]
    controls = (usual - usual.mean(0)) / (usual.std(0) + 1e-3)
    responses = responses_of(controls, [], np.c_[np.sqrt(sample.shares), sample.outcome])
    if not responses.shares.size:
        return None
    by_column, rng = sample.bins[responses.rows].T.copy(), np.random.default_rng(0)
    trial, rest = np.split(rng.permutation(len(responses.rows)), [len(responses.rows) // 5])
    fitted = responses.only(rest)
    inputs, first = _choose(boundaries, by_column.take(rest, 1), unordered, fitted, rng)
    x = matrix_of(inputs, by_column)
    if not _convinces(first, x[rest], fitted, x[trial], responses.only(trial)):
        return None
    mixture = fit_mixture(x, responses, LAST_STEPS, LAST_PENALTY, rng)
    sizes = np.bincount(mixture.memberships(x).argmax(0), minlength=len(mixture.weights))
    weights = mixture.weights[sizes >= SMALLEST_SEGMENT * len(x)]
    columns, values = zip(*inputs, strict=True)
    return Segmenter(np.array(columns, np.int32), np.array(values), weights.T.copy())


def _choose(
    known: list[Input], by_column: Bins, unordered: Flags, data: Responses, rng: Generator
) -> tuple[list[Input], Mixture]:
    inputs = [CONSTANT, *known, *singles(by_column, unordered, data.scores)]
    for search in range(SEARCHES + 1):
        x = matrix_of(inputs, by_column)
        mixture = fit_mixture(x, data, FIRST_STEPS, FIRST_PENALTY, rng)
        if search == SEARCHES:
            break
        left = data._replace(outcome=data.outcome - mixture.predict(x, data.shares))
        if not (more := products(by_column, unordered, left.scores)):
            break
        inputs += more
    kept = np.r_[True, np.linalg.norm(mixture.weights[:, 1:], axis=0) > KEPT_WEIGHT]
    return [*compress(inputs, kept)], mixture._replace(weights=mixture.weights[:, kept])


def _convinces(
    mixture: Mixture, x: Singles, fitted: Responses, trial_x: Singles, trial: Responses
) -> bool:
    """Whether most users clearly belong to one segment, and the trial's rows are predicted better
    than by no response, and than by one that is linear in the same inputs. A mixture can imitate a
    gradual change, or confounding that the regressions left, but only by blending its segments."""
    if mixture.memberships(trial_x).max(0).mean() < MIN_CLARITY:
        return False
    scores = fitted.shares * fitted.outcome[:, None]
    slopes = np.linalg.solve(x.T @ x + 30 * np.eye(x.shape[1]), x.T @ scores)
    rivals = trial.outcome, trial.outcome - np.vecdot(trial_x @ slopes, trial.shares)
    gains = np.square(rivals) - (trial.outcome - mixture.predict(trial_x, trial.shares)) ** 2
    return bool((gains.mean(1) * np.sqrt(len(trial_x)) > MIN_Z * gains.std(1)).all())
