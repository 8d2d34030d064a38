"""A shard's side of boosting: it sums over its rows, and adds the leaves that the grower fits.

In these functions, entry j of a result is for head `which[j]` under the splits `splits[uses[j]]`.
"""

from typing import Any

import numpy as np

from model_store.arrays import Array, Bins, Floats, Singles
from model_store.intrinsics import add_four, add_multiple
from model_store.jit import kernel, step
from model_store.model.encoder import N_BINS
from training.boosting.heads import Heads
from training.boosting.parts import Splits, route
from training.parallel.shards import Shard

LANES = 4  # a histogram cell: the gradients of three coefficients, and their summed curvature
BLOCK = 2048  # rows whose design stays in cache while every head reads it


def subsample(shard: Shard, seed: list[int], max_rows: int, active: Array) -> None:
    """Draw the rows on which this round seeks splits for the heads flagged `active`."""
    heads, n = shard.state_as(Heads), len(shard.bins)
    draws = np.random.default_rng([*seed, shard.index]).random(n, np.float32)
    rows = np.flatnonzero(draws < min(0.5, max_rows / n))
    heads.search_bins = shard.bins.take(rows, axis=0)
    heads.search_columns = shard.bins_by_column.take(rows, axis=1)
    heads.search_cells = np.zeros((heads.design.shape[1], len(rows), LANES), np.float32)
    _cells(
        rows,
        np.flatnonzero(active),
        heads.design,
        heads.residuals,
        (0,) * heads.design.shape[2],
        heads.search_cells,
    )


def histograms(
    shard: Shard, which: Array, uses: Array, splits: list[Splits], nodes: Array
) -> Singles:
    """(len(which), len(nodes), n_columns, N_BINS, LANES), for the right child of these nodes on the
    last level of `splits`, which are trees of one depth. With no splits, for the root."""
    heads = shard.state_as(Heads)
    places = np.full(N_BINS, -1, np.int8)
    places[2 * nodes + 1] = np.arange(len(nodes))
    if splits:
        leaves = route(heads.search_columns, splits)
    else:
        leaves = np.ones((1, len(heads.search_bins)), np.uint8)
    out = np.zeros((len(which), len(nodes), shard.bins.shape[1], N_BINS, LANES), np.float32)
    if len(leaves) == 1 and len(which) > 2:
        _shared_histograms(heads.search_bins, heads.search_cells, which, leaves[0], places, out)
    else:
        _histograms(heads.search_bins, heads.search_cells, which, uses, leaves, places, out)
    return out


def leaf_sums(shard: Shard, which: Array, uses: Array, splits: list[Splits]) -> Floats:
    """(len(which), N_BINS, rank, rank + 1): Σ design ⊗ [design, residual] in each leaf."""
    heads = shard.state_as(Heads)
    rank = heads.design.shape[2]
    out = np.zeros((len(which), N_BINS, rank, LANES))
    heads.leaf_of = route(shard.bins_by_column, splits)
    _leaf_sums(heads.design, heads.residuals, which, uses, heads.leaf_of, (0,) * rank, out)
    return out[..., [*range(rank), -1]]


def step_sums(shard: Shard, which: Array, uses: Array, leaves: Singles) -> Floats:
    """[Σ change · residual, Σ change²], where `change` is what all these leaves together would add
    to a row's prediction. For heads that share one residual."""
    heads = shard.state_as(Heads)
    change = np.zeros(len(heads.design), np.float32)
    _change(heads.design, which, uses, heads.leaf_of, leaves, (0,) * leaves.shape[2], change)
    return np.array([np.einsum("i,i", change, a) for a in (heads.residuals[:, 0], change)], float)


def add_leaves(shard: Shard, which: Array, uses: Array, leaves: Singles) -> None:
    """Add (len(which), N_BINS, rank) to the outputs, routed as in the last `leaf_sums`."""
    heads = shard.state_as(Heads)
    _add_leaves(which, uses, heads.leaf_of, leaves, (0,) * leaves.shape[2], heads.outputs)
    heads.refresh()


# `ranks` is a tuple as long as the rank: its length is known when compiling, so the loops unroll.
@kernel
def _cells(
    rows: Array,
    which: Array,
    design: Singles,
    residuals: Singles,
    ranks: tuple[int, ...],
    out: Singles,
) -> None:
    for first in range(0, len(rows), 64):
        for signed in which:
            head, own = np.uint64(signed), np.uint64(min(signed, residuals.shape[1] - 1))
            for j in range(first, min(first + 64, len(rows))):
                row, curvature = np.uint64(rows[j]), np.float32(0)
                for r in range(len(ranks)):
                    out[head, np.uint64(j), r] = design[row, head, r] * residuals[row, own]
                    curvature += design[row, head, r] * design[row, head, r]
                out[head, np.uint64(j), LANES - 1] = curvature


@kernel
def _histograms(
    bins: Bins, cells: Singles, which: Array, uses: Array, leaves: Bins, places: Array, out: Singles
) -> None:
    u, n_columns, flat_bins = np.uint64, np.uint64(bins.shape[1]), bins.ravel()
    for h in range(len(which)):
        leaf, own, flat = leaves[uses[h]], cells[which[h]].ravel(), out[h].ravel()
        for i in _rows_in(leaf, places):
            first = u(places[leaf[i]]) * n_columns
            for c in range(n_columns):
                cell = (first + c) * u(N_BINS) + flat_bins[i * n_columns + c]
                add_four(flat, cell * u(LANES), own, i * u(LANES))


@kernel
def _shared_histograms(
    bins: Bins, cells: Singles, which: Array, leaf: Bins, places: Array, out: Singles
) -> None:
    """For heads under one tree. Four heads' cells lie side by side, and are added at once."""
    u, n_columns, flat_bins = np.uint64, np.uint64(bins.shape[1]), bins.ravel()
    rows, room = _rows_in(leaf, places), np.empty(4 * out[0].size + 16, np.float32)
    # Aligned, so that no addition spans two cache lines.
    wide = room[16 - np.int64(room.ctypes.data) // 4 % 16 :]
    for group in range(0, len(which), 4):
        a, b, c, d = [u(which[min(group + j, len(which) - 1)]) for j in range(4)]
        wide[:] = 0
        for i in rows:
            four = _cell(cells, a, i) + _cell(cells, b, i) + _cell(cells, c, i) + _cell(cells, d, i)
            first = u(places[leaf[i]]) * n_columns
            for column in range(n_columns):
                cell = (first + column) * u(N_BINS) + flat_bins[i * n_columns + column]
                add_multiple(wide, cell * u(4 * LANES), 1, four)
        for j in range(min(4, len(which) - group)):
            flat = out[group + j].ravel()
            for cell in range(u(len(flat) // LANES)):
                add_four(flat, cell * u(LANES), wide, cell * u(4 * LANES) + u(j * LANES))


@step
def _cell(cells: Singles, head: Any, i: Any) -> tuple[Any, ...]:
    return cells[head, i, 0], cells[head, i, 1], cells[head, i, 2], cells[head, i, 3]


@kernel
def _rows_in(leaf: Bins, places: Array) -> Array:
    """Those whose leaf has a place. The loop has no branch to mispredict."""
    rows, n = np.empty(len(leaf) + 1, np.uint32), np.uint64(0)
    for i in range(np.uint64(len(leaf))):
        rows[n] = i
        n += np.uint64(places[leaf[i]] >= 0)
    return rows[:n]


@kernel
def _leaf_sums(
    design: Singles,
    residuals: Singles,
    which: Array,
    uses: Array,
    leaf_of: Bins,
    ranks: tuple[int, ...],
    out: Floats,
) -> None:
    u, last, flat = np.uint64, len(ranks) - 1, out.ravel()
    for first in range(0, len(design), BLOCK):
        for h in range(len(which)):
            head, leaves = u(which[h]), leaf_of[uses[h]]
            own = u(min(which[h], residuals.shape[1] - 1))
            for i in range(u(first), u(min(first + BLOCK, len(design)))):
                x = design[i, head, 0], design[i, head, min(1, last)], design[i, head, last]
                row, at = (*x, residuals[i, own]), (u(h * N_BINS) + leaves[i]) * u(len(ranks))
                for r in range(len(ranks)):
                    add_multiple(flat, (at + u(r)) * u(LANES), x[r], row)


@kernel
def _change(
    design: Singles,
    which: Array,
    uses: Array,
    leaf_of: Bins,
    leaves: Singles,
    ranks: tuple[int, ...],
    out: Singles,
) -> None:
    for first in range(0, len(design), BLOCK):
        for h in range(len(which)):
            head, reached, own = np.uint64(which[h]), leaf_of[uses[h]], leaves[h]
            for i in range(np.uint64(first), np.uint64(min(first + BLOCK, len(design)))):
                total = out[i]
                for r in range(len(ranks)):
                    total += design[i, head, r] * own[reached[i], r]
                out[i] = total


@kernel
def _add_leaves(
    which: Array,
    uses: Array,
    leaf_of: Bins,
    leaves: Singles,
    ranks: tuple[int, ...],
    outputs: Singles,
) -> None:
    for first in range(0, len(outputs), BLOCK):
        for h in range(len(which)):
            head, reached, own = np.uint64(which[h]), leaf_of[uses[h]], leaves[h]
            for i in range(np.uint64(first), np.uint64(min(first + BLOCK, len(outputs)))):
                for r in range(len(ranks)):
                    outputs[i, head, r] += own[reached[i], r]
