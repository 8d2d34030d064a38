"""The nuisance model: what is usual for a user, given their features alone.

It predicts the outcome, its variance and the shares. Learners regress the outcome's residual on the
shares' residual (Robinson's decomposition), which removes confounding that the features explain.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from model_store.arrays import Array, Bins, Floats, Singles
from model_store.jit import kernel
from model_store.model.forest import Forest, Part, forest_of
from model_store.model.response import CENTRES, LEVEL
from training.boosting.booster import Booster
from training.boosting.heads import Heads, residual_variance
from training.boosting.outliers import winsorise
from training.boosting.splitting import Columns
from training.dataset.outliers import cap_of
from training.parallel.shards import Shard, Shards

MAX_ROUNDS = 60
UNIT_FLOOR = 0.02  # of the mean outcome: keeps the unit above 0 for users who never watch


class Scale(NamedTuple):
    mean: float
    deviation: float
    multiplies: bool  # an outcome that cannot be negative varies in proportion to its usual value
    sum_to_one: bool
    cap: float  # the size of the largest outcome that is no outlier

    def capped(self, outcome: Floats) -> Floats:
        return outcome.clip(-self.cap, self.cap)


class Expected(NamedTuple):
    outcome: Singles  # (n_rows,)
    unit: Singles  # (n_rows,) what a curve's height is a fraction of
    weight: Singles  # (n_rows,) 1 / the deviation of (outcome - expected) / unit; about 1
    shares: Singles  # (n_rows, n_categories)


class Nuisance(NamedTuple):
    """Outputs: the slots LEVEL and CENTRES of a model, and last the logarithm of the variance."""

    scale: Scale
    start: Forest
    parts: list[Part]

    def forest(self) -> Forest:
        """All of it in one forest, if `start` has no trees."""
        return forest_of(self.start.base[: self.start.n_outputs], self.parts)

    def outputs(self, bins: Bins) -> Singles:
        n_outputs = self.start.n_outputs
        added = forest_of(np.zeros(n_outputs), self.parts).outputs(bins)
        return (self.start.outputs(bins) + added)[:, :n_outputs]

    def predict(self, bins: Bins) -> Expected:
        return self._expected(self.outputs(bins))

    def predict_shard(self, shard: Shard) -> Expected:
        """As `predict`. A shard that this was just fitted to still holds the outputs."""
        if not isinstance(state := shard.state, _Variance):
            return self.predict(shard.bins)
        return self._expected(np.hstack([state.means, state.outputs[:, 0]]))

    def _expected(self, outputs: Singles) -> Expected:
        weight = np.exp(-outputs[:, -1].clip(-3, 3) / 2)
        shares = _shares(outputs[:, CENTRES:-1], self.scale)
        return Expected(*_outcome(outputs[:, LEVEL], self.scale), weight, shares)


def scale_of(outcome: Floats, sum_to_one: bool) -> Scale:
    """Outliers are capped first, so that a few bots cannot set the unit. A few corrupt values
    below 0 are also set aside, or they would change the link."""
    cap = cap_of(outcome)
    low = np.quantile(outcome[outcome != 0], 0.002)
    clipped = outcome.clip(max(min(low, 0), -cap), cap)
    multiplies = bool(clipped.min() >= 0)
    return Scale(float(clipped.mean()), float(clipped.std()), multiplies, sum_to_one, cap)


def constant_nuisance(shares: Floats, outcome: Floats, sum_to_one: bool) -> Nuisance:
    """The means, for every user alike."""
    start = forest_of(np.r_[0, np.log(shares.mean(0) + 1e-6), 0], [])
    return Nuisance(scale_of(outcome, sum_to_one), start, [])


def fit_nuisance(shards: Shards, columns: Columns, nuisance: Nuisance, seed: int) -> Nuisance:
    """Continue boosting from `nuisance`, until these rows give no evidence for another tree."""
    last = nuisance.start.n_outputs - 1

    def boost(n_heads: int, slot: int) -> list[Part]:
        booster = Booster(shards, columns, n_heads, [seed, slot])
        booster.run(MAX_ROUNDS)
        return [part._replace(slot=slot + part.slot) for part in booster.parts]

    shards.map(_start_means, nuisance)
    means = boost(last, LEVEL)
    shards.map(_start_variance, residual_variance(shards)[LEVEL])
    return nuisance._replace(parts=[*nuisance.parts, *means, *boost(1, last)])


def _outcome(level: Singles, scale: Scale) -> tuple[Singles, Singles]:
    if scale.multiplies:
        outcome = scale.mean * np.exp(level.clip(-10, 10))
        return outcome, outcome + UNIT_FLOOR * scale.mean
    return scale.mean + scale.deviation * level, np.full_like(level, scale.deviation)


def _shares(logarithms: Singles, scale: Scale) -> Singles:
    shares = np.exp(logarithms)
    return shares / np.einsum("ik->i", shares)[:, None] if scale.sum_to_one else shares


@dataclass
class _Means(Heads):
    """One head for the outcome, and one for each share."""

    outcome: Array
    shares: Array
    scale: Scale
    log_variance: Singles  # (n_rows, 1, 1) where the next stage starts

    def refresh(self) -> None:
        outcome, unit = _outcome(self.outputs[:, LEVEL, 0], self.scale)
        self.residuals[:, LEVEL] = winsorise((self.outcome - outcome) / unit)
        raised, design = np.exp(self.outputs[..., 0]), self.design[..., 0]
        _compare_shares(self.shares, raised, self.scale.sum_to_one, design, self.residuals)


@kernel
def _compare_shares(
    shares: Singles, raised: Singles, sum_to_one: bool, design: Singles, residuals: Singles
) -> None:
    """Fill in the shares' heads, given exp(outputs). A share's variance grows with its mean."""
    for i in range(len(shares)):
        total = np.float32(not sum_to_one)
        for k in range(shares.shape[1] * sum_to_one):
            total += raised[i, CENTRES + k]
        for k in range(shares.shape[1]):
            usual = raised[i, CENTRES + k] / total
            deviation = np.sqrt(usual + np.float32(1e-3))
            design[i, CENTRES + k] = deviation
            residuals[i, CENTRES + k] = (shares[i, k] - usual) / deviation


@dataclass
class _Variance(Heads):
    squares: Array
    means: Singles  # (n_rows, n_outputs - 1) the outputs of the stage before

    def refresh(self) -> None:
        self.residuals[:, 0] = self.squares * np.exp(-self.outputs[:, 0, 0].clip(-3, 3)) - 1
        self.residuals[np.abs(self.outputs[:, 0, 0]) > 3] = 0


def _start_means(shard: Shard, nuisance: Nuisance) -> None:
    outputs = nuisance.outputs(shard.bins)
    means = outputs[:, :-1, None].copy()
    observed = nuisance.scale.capped(shard.outcome), shard.shares.astype(np.float32)
    heads = _Means(
        np.ones_like(means),
        means[..., 0].copy(),
        means,
        *observed,
        nuisance.scale,
        outputs[:, -1:, None].copy(),
    )
    heads.refresh()
    shard.state = heads


def _start_variance(shard: Shard, mean_square: float) -> None:
    means = shard.state_as(_Means)
    outputs, squares = means.log_variance, means.residuals[:, LEVEL] ** 2 / mean_square
    design, residuals = np.ones_like(outputs), outputs[..., 0].copy()
    heads = _Variance(design, residuals, outputs, squares, means.outputs[..., 0])
    heads.refresh()
    shard.state = heads
