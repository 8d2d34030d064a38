"""A shard's rows as the curves see them.

A user's curve for a category is a sum of shapes, each times a factor:

    shape     COMMON     BY_USUAL            OWN, OWN + 1, ...
    factor    1          √usual - its mean   the coefficients that trees give the user

There is a head for each category's coefficients, and a last one that corrects the nuisance
model's usual outcome.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from model_store.arrays import Bins, Floats, Singles
from model_store.intrinsics import add_multiple
from model_store.jit import kernel, step
from model_store.model.forest import Forest
from training.boosting.heads import Heads
from training.boosting.outliers import MAX_MEDIANS, winsorise
from training.boosting.sums import BLOCK
from training.learners.curves.grid import N_KNOTS, Grid
from training.learners.nuisance import Nuisance
from training.parallel.shards import Shard

COMMON, BY_USUAL, OWN = 0, 1, 2
RANK = 3  # the kernels that unpack a row's coefficients assume it


class Link(NamedTuple):
    log: bool  # whether the curves multiply the outcome, or add to it
    max_medians: float = MAX_MEDIANS  # residuals are clipped at this many times their median size


class GridRows(NamedTuple):
    knot: Bins  # (n_rows, n_categories)
    band: Bins  # (n_rows, n_categories)
    root: Singles  # (n_rows, n_categories) the factor of BY_USUAL
    weight: Singles  # (n_rows,)
    target: Singles  # (n_rows,) how far the outcome is above usual, in the user's unit


@dataclass
class CurveHeads(Heads):
    """Designs and residuals are multiplied by each row's weight."""

    rows: GridRows
    shared: Singles  # (n_rows,) what COMMON and BY_USUAL add to the linear predictor
    link: Link
    predictor: Singles = field(init=False)  # (n_rows,) the linear predictor behind the residuals
    change: Singles = field(init=False)  # (n_rows,) in it, from the last `step_curvature`

    def linear_predictor(self) -> Singles:
        design, outputs = (a.reshape(len(a), -1) for a in (self.design, self.outputs))
        return np.asarray(self.shared + np.einsum("ij,ij->i", design, outputs) / self.rows.weight)

    def redesign(self, heights: Singles, means: Singles) -> None:
        """Recompute each row's design and `shared` from the output of `shape_tables`."""
        _redesign(*self.rows[:4], heights, means, self.shared, self.design)

    def refresh(self) -> None:
        self.move_to(self.linear_predictor())

    def move_to(self, predictor: Singles) -> None:
        self.predictor, target = predictor, self.rows.target
        if self.link.log:
            residual = (1 + target) * np.exp(-predictor.clip(-8, 8)) - 1
        else:
            residual = target - predictor
        self.residuals[:, 0] = winsorise(residual * self.rows.weight, self.link.max_medians)

    def predicted(self) -> Singles:
        """The target that each row is expected to have."""
        return (
            np.expm1(self.linear_predictor().clip(-8, 8))
            if self.link.log
            else self.linear_predictor()
        )


def place_on_grid(shard: Shard, nuisance: Nuisance, grid: Grid) -> None:
    outcome, unit, weight, shares = nuisance.predict_shard(shard)
    shard.state = None  # frees the last stage's arrays first
    root = np.sqrt(shares) - grid.mean_root.astype(np.float32)
    target = ((nuisance.scale.capped(shard.outcome) - outcome) / unit).astype(np.float32)
    knot, band = grid.knot_of(shard.shares), grid.band_of(shares)
    rows = GridRows(knot, band, root, weight, target)
    n, n_categories = knot.shape
    design, outputs = (np.zeros((n, n_categories + 1, RANK), np.float32) for _ in range(2))
    # Shares show what the old recommender reacts to more clearly than the outcome does, so the
    # last head also regresses on their principal components.
    design[:, -1] = np.c_[np.ones(n), root @ grid.components] * weight[:, None]
    residuals, shared = np.zeros((n, 1), np.float32), np.zeros(n, np.float32)
    shard.state = CurveHeads(design, residuals, outputs, rows, shared, Link(log=False))


def start(shard: Shard, link: Link, forest: Forest | None = None) -> None:
    """Begin with flat curves, and with the coefficients that `forest` gives."""
    heads = shard.state_as(CurveHeads)
    heads.link = link
    heads.design[:, :-1] = heads.outputs[:] = heads.shared[:] = 0
    if forest:
        outputs = forest.outputs(shard.bins)[:, : forest.n_outputs]
        heads.outputs[:] = outputs.reshape(heads.outputs.shape)
    heads.refresh()


def shape_tables(grid: Grid, heights: Floats) -> tuple[Singles, Singles]:
    """(n_categories, N_KNOTS, n_shapes) heights, and their means in each band."""
    means = grid.propensities @ heights
    return np.ascontiguousarray(heights, np.float32), np.ascontiguousarray(means, np.float32)


def set_shapes(shard: Shard, heights: Singles, means: Singles, mixing: Floats | None) -> None:
    """`mixing`, (n_categories, 1 + RANK, RANK), maps [1, old coefficients] to the new ones."""
    heads = shard.state_as(CurveHeads)
    heads.redesign(heights, means)
    if mixing is not None:
        _mix(np.ascontiguousarray(mixing, np.float32), heads.outputs)
    heads.refresh()


def shape_sums(shard: Shard, shape: int, n_bands: int) -> Floats:
    """(2, n_categories, n_bands, N_KNOTS): Σ factor² and Σ factor · residual, for one shape."""
    heads = shard.state_as(CurveHeads)
    out = np.zeros((heads.rows.knot.shape[1], n_bands, N_KNOTS, 2))
    _shape_sums(*heads.rows[:4], heads.outputs, heads.residuals, shape, out)
    return np.moveaxis(out, 3, 0).copy()


def step_curvature(shard: Shard, shape: int, heights: Singles, means: Singles) -> Floats:
    """Σ change², where `change` is what adding `heights` to one shape would add to a prediction."""
    heads = shard.state_as(CurveHeads)
    heads.change = np.empty(len(heads.shared), np.float32)
    _shape_change(*heads.rows[:3], heads.outputs, shape, heights, means, heads.change)
    weighted = heads.change * heads.rows.weight
    return np.asarray(np.einsum("i,i", weighted, weighted), float)


def take_step(shard: Shard, length: float) -> None:
    """Move the residuals by this part of the last `step_curvature`'s change. The design is stale
    until `set_shapes`."""
    heads = shard.state_as(CurveHeads)
    heads.move_to(heads.predictor + length * heads.change)


def moments(shard: Shard) -> Floats:
    """(n_categories, 1 + RANK, 1 + RANK): Σ [1, coefficients] ⊗ [1, coefficients], on some rows."""
    outputs = shard.state_as(CurveHeads).outputs
    out = np.zeros((outputs.shape[1] - 1, 1 + RANK, 1 + RANK))
    _moments(outputs, len(outputs) // 10_000 + 1, out)
    return out


@kernel
def _moments(outputs: Singles, stride: int, out: Floats) -> None:
    for i in range(0, len(outputs), stride):
        for k in range(len(out)):
            row = 1.0, 1.0 * outputs[i, k, 0], 1.0 * outputs[i, k, 1], 1.0 * outputs[i, k, 2]
            for r in range(1 + RANK):
                for s in range(1 + RANK):
                    out[k, r, s] += row[r] * row[s]


@kernel
def _redesign(
    knot: Bins,
    band: Bins,
    root: Singles,
    weight: Singles,
    shapes: Singles,
    means: Singles,
    shared: Singles,
    design: Singles,
) -> None:
    for i in range(len(knot)):
        total = np.float32(0)
        for k in range(knot.shape[1]):
            j, b = knot[i, k], band[i, k]
            total += shapes[k, j, COMMON] - means[k, b, COMMON]
            total += root[i, k] * (shapes[k, j, BY_USUAL] - means[k, b, BY_USUAL])
            for r in range(RANK):
                design[i, k, r] = weight[i] * (shapes[k, j, OWN + r] - means[k, b, OWN + r])
        shared[i] = total


@kernel
def _mix(mixing: Singles, outputs: Singles) -> None:
    for i in range(len(outputs)):
        for k in range(len(mixing)):
            a, b, c = outputs[i, k, 0], outputs[i, k, 1], outputs[i, k, 2]
            for r in range(RANK):
                new = mixing[k, 0, r] + a * mixing[k, 1, r] + b * mixing[k, 2, r]
                outputs[i, k, r] = new + c * mixing[k, 3, r]


@kernel
def _shape_sums(
    knot: Bins,
    band: Bins,
    root: Singles,
    weight: Singles,
    outputs: Singles,
    residuals: Singles,
    shape: int,
    out: Floats,
) -> None:
    u, flat, n_bands = np.uint64, out.ravel(), out.shape[1]
    for first in range(0, len(knot), BLOCK):  # one category's sums at a time stay in cache
        for k in range(u(knot.shape[1])):
            for i in range(u(first), u(min(first + BLOCK, len(knot)))):
                factor = weight[i] * _factor(root, outputs, shape, i, k)
                cell = (k * u(n_bands) + band[i, k]) * u(N_KNOTS) + knot[i, k]
                add_multiple(flat, u(2) * cell, factor, (factor, residuals[i, 0]))


@kernel
def _shape_change(
    knot: Bins,
    band: Bins,
    root: Singles,
    outputs: Singles,
    shape: int,
    heights: Singles,
    means: Singles,
    out: Singles,
) -> None:
    for i in range(len(knot)):
        total = np.float32(0)
        for k in range(knot.shape[1]):
            height = heights[k, knot[i, k], 0] - means[k, band[i, k], 0]
            total += height * _factor(root, outputs, shape, i, k)
        out[i] = total


@step
def _factor(root: Singles, outputs: Singles, shape: int, i: int, k: int) -> Any:
    if shape == COMMON:
        return np.float32(1)
    return root[i, k] if shape == BY_USUAL else outputs[i, k, np.uint64(shape - OWN)]
