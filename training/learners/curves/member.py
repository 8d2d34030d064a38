"""One member of the ensemble. It alternates between boosting each user's coefficients with the
shapes fixed, and refitting the shapes with the coefficients fixed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from model_store.arrays import Floats
from model_store.model.forest import Forest, Part, forest_of
from training.boosting.booster import Booster
from training.boosting.heads import residual_variance
from training.boosting.parts import joined
from training.boosting.splitting import Columns
from training.learners.curves import heads
from training.learners.curves.grid import Grid, fit_grid
from training.learners.curves.heads import BY_USUAL, COMMON, OWN, RANK, Link
from training.learners.curves.settings import CurvesSettings
from training.learners.curves.shaping import (
    N_MODES,
    Prior,
    likely_shapes,
    posterior_shapes,
    prior_on,
)
from training.learners.nuisance import Expected, Nuisance
from training.parallel.shards import Shard, Shards, total


class Problem(NamedTuple):
    """What all members share. The shards' rows have been placed on the grid."""

    shards: Shards
    n_rows: int
    columns: Columns
    grid: Grid
    prior: Prior
    settings: CurvesSettings

    def heights(self, shapes: Floats) -> Floats:
        """(n_categories, N_MODES, n) weights of the modes, as heights at the knots."""
        return self.prior.drawn_modes @ shapes


class MemberSpec(NamedTuple):
    link: Link
    follows_usual: bool  # whether the curve has the term BY_USUAL
    seed: list[int]
    max_cycles: int
    max_parts: int | None = None


@dataclass
class Member:
    shapes: Floats  # (n_categories, N_MODES, OWN + RANK)
    base: Floats  # (n_categories + 1, RANK) the coefficients before any part
    variances: Floats  # (n_categories, OWN + RANK) the mean square of each shape's factor
    parts: list[Part]  # `slot` holds the head
    history: list[tuple[int, float]]  # parts so far, and the variance left unexplained

    def forest(self) -> Forest:
        """Its outputs are every head's coefficients."""
        return forest_of(
            self.base.ravel(), joined([p._replace(slot=p.slot * RANK) for p in self.parts])
        )

    def covariance(self, which: slice) -> Floats:
        """(N_MODES, N_MODES): what these shapes add to the curves, summed over categories."""
        scaled = (self.shapes * np.sqrt(np.abs(self.variances))[:, None])[..., which]
        return np.tensordot(scaled, scaled, ([0, 2], [0, 2]))


def set_up(
    shards: Shards,
    n_rows: int,
    columns: Columns,
    nuisance: Nuisance,
    sample: Shard,
    expected: Expected,
    settings: CurvesSettings,
) -> Problem:
    """`expected` is the nuisance model's prediction for `sample`."""
    grid = fit_grid(sample.shares, expected.shares)
    shards.map(heads.place_on_grid, nuisance, grid)
    return Problem(shards, n_rows, columns, grid, prior_on(grid, settings), settings)


def fit_member(problem: Problem, spec: MemberSpec) -> Member:
    shards, _, columns, grid, _, settings = problem
    n = len(grid.bands)
    booster = Booster(shards, columns, n + 1, spec.seed, settings.boosting, n_shared=n)
    variances = np.c_[np.ones(n), grid.root_variance, np.zeros((n, RANK))]
    shapes, base = np.zeros((n, N_MODES, OWN + RANK)), np.zeros((n + 1, RANK))
    member = Member(shapes, base, variances, booster.parts, booster.history)
    shared = [BY_USUAL, COMMON] if spec.follows_usual else [COMMON]

    shards.map(heads.start, spec.link)
    _refit_shapes(problem, member, 2 * shared)
    for _ in range(spec.max_cycles):
        before = len(member.parts)
        booster.curvature_split[:n] = _rotate(problem, member)
        booster.run(settings.rounds_per_cycle, spec.max_parts)
        _rotate(problem, member)
        _refit_shapes(problem, member, [*shared, *range(OWN, OWN + RANK)])
        if len(member.parts) - before <= n // 4:
            break
    send_shapes(problem, member)
    return member


def send_shapes(problem: Problem, member: Member, mixing: Floats | None = None) -> None:
    tables = heads.shape_tables(problem.grid, problem.heights(member.shapes))
    problem.shards.map(heads.set_shapes, *tables, mixing)


def _refit_shapes(problem: Problem, member: Member, which: list[int]) -> None:
    """Holding each user's factors fixed, refit one shape after another, for all categories."""
    shards, n_rows, _, grid, prior, settings = problem
    common, personal = member.covariance(slice(BY_USUAL)), member.covariance(slice(BY_USUAL, None))
    for s in which:
        old, noise = member.shapes[..., s], float(residual_variance(shards)[0])
        size = np.vecdot(old, np.matvec(prior.metric, old))
        free = member.variances[:, s] > 1e-8
        if s >= OWN:
            free = member.variances[:, s] * size * n_rows / noise > settings.min_shape_z2
        if not free.any():
            continue
        weights, residuals = total(shards, heads.shape_sums, s, grid.counts.shape[1])
        gram = grid.gram(weights, prior.modes)
        gradient = grid.gradient(residuals) @ prior.modes + np.matvec(gram, old)
        pooled = common + 0.1 * personal if s == COMMON else personal + 0.1 * common
        step = np.zeros_like(old)
        step[free] = (
            posterior_shapes(prior, gram, gradient, pooled, noise, np.flatnonzero(free)) - old[free]
        )
        tables = heads.shape_tables(grid, problem.heights(step[..., None]))
        # Each category stepped as if alone. Where their shares move together, the joint step has
        # more curvature than those steps assumed, and would overshoot by the same factor.
        assumed = np.vecdot(step, np.matvec(gram, step)).sum()
        length = float(min(1, assumed / (total(shards, heads.step_curvature, s, *tables) + 1e-30)))
        old += length * step
        shards.map(heads.take_step, length)


def _rotate(problem: Problem, member: Member) -> Floats:
    """Restate the same curves, as nearly as can be, in the shapes that now look most likely, with
    coefficients of mean 0. Return how the design's variance divides among those shapes."""
    prior = problem.prior
    moments = total(problem.shards, heads.moments)
    moments /= moments[:, :1, :1]
    mean = moments[:, 0, 1:]
    covariance = moments[:, 1:, 1:] - mean[:, :, None] * mean[:, None]
    old = member.shapes[..., OWN:].copy()
    member.shapes[..., COMMON] += np.matvec(old, mean)

    own = old @ covariance @ old.mT
    pooled = own.sum(0) + member.covariance(slice(OWN))
    new, importance = likely_shapes(prior, own, pooled, RANK)
    rotation = old.mT @ prior.metric @ new / importance[:, None]
    member.shapes[..., OWN:] = new * importance[:, None]
    member.variances[:, OWN:] = np.diagonal(rotation.mT @ covariance @ rotation, axis1=1, axis2=2)
    member.base[:-1] = np.vecmat(member.base[:-1] - mean, rotation)
    member.parts[:] = [
        part._replace(leaves=part.leaves @ rotation[part.slot])
        if part.slot < len(rotation)
        else part
        for part in member.parts
    ]
    send_shapes(problem, member, np.concatenate([-mean[:, None] @ rotation, rotation], 1))
    return np.asarray(importance**2 / (importance**2).sum(1, keepdims=True))
