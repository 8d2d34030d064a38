"""Trees as flat arrays, and the walk that adds their leaves into a user's outputs.

Every tree is full, so a walk has no branches:

            0            Node n sends a user right, to 2n + 2, if bit `bin` of its mask is set,
        1       2        and otherwise left, to 2n + 1. A node that splits nothing has mask 0.
      0   1   2   3      A leaf adds `width` numbers to the outputs from `slot` on.

A lookup is a tree with one split and a leaf for every bin. It holds a smooth effect of one column,
which would take dozens of two-way splits.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from model_store.arrays import Array, Bins, Bits, Ints, Singles
from model_store.intrinsics import add_four
from model_store.jit import kernel, step
from model_store.model.encoder import N_BINS

LANES = 4  # leaves are padded to a multiple of this


class Tree(NamedTuple):
    columns: Ints  # (2**depth - 1,)
    masks: Bits  # (2**depth - 1,)
    leaves: Array  # (2**depth, width)
    slot: int = 0


class Lookup(NamedTuple):
    column: int
    leaves: Array  # (N_BINS, width)
    slot: int = 0


Part = Tree | Lookup


class Forest(NamedTuple):
    base: Singles  # (n_outputs + LANES,) the outputs before any tree, and room for padding
    layout: Ints  # (n_trees, 3) depth, slot and width; nodes and leaves follow in this order
    columns: Ints  # (n_nodes,)
    masks: Bits  # (n_nodes,)
    leaves: Singles  # flat
    lookups: Ints  # (n_lookups, 3) column, slot and width; their leaves follow in this order
    lookup_leaves: Singles  # flat

    @property
    def n_outputs(self) -> int:
        return len(self.base) - LANES

    def outputs(self, bins: Bins) -> Singles:
        """(n_users, n_columns) to (n_users, n_outputs + LANES)."""
        out = np.empty((len(bins), len(self.base)), np.float32)
        if bins.ndim != 2 or bins.dtype != np.uint8 or not _walk(bins, *self, out):
            needed = max(self.columns.max(initial=0), self.lookups[:, 0].max(initial=0)) + 1
            found = f"{bins.dtype} {bins.shape}"
            raise ValueError(f"expected uint8 bins of {needed} columns or more, not {found}")
        return out


def forest_of(base: Array, parts: Sequence[Part]) -> Forest:
    """The forest that adds these trees and lookups to `base`, (n_outputs,)."""
    trees = [t._replace(leaves=_padded(t.leaves)) for t in parts if isinstance(t, Tree)]
    by_column = defaultdict(list)
    for part in parts:
        if isinstance(part, Lookup):
            by_column[part.column].append(part)
    lookups = [_merged(own) for own in by_column.values()]
    layout = [(len(t.columns).bit_length(), t.slot, t.leaves.shape[1]) for t in trees]
    return Forest(
        np.pad(base, (0, LANES)).astype(np.float32),
        np.array(layout, np.int32).reshape(-1, 3),
        _joined([tree.columns for tree in trees], np.int32),
        _joined([tree.masks for tree in trees], np.uint64),
        _joined([tree.leaves for tree in trees], np.float32),
        np.array([(t.column, t.slot, t.leaves.shape[1]) for t in lookups], np.int32).reshape(-1, 3),
        _joined([lookup.leaves for lookup in lookups], np.float32),
    )


def _merged(lookups: list[Lookup]) -> Lookup:
    """Any number of lookups on one column cost one."""
    first = min(lookup.slot for lookup in lookups)
    leaves = np.zeros((N_BINS, max(t.slot + t.leaves.shape[1] for t in lookups) - first))
    for _, own, slot in lookups:
        leaves[:, slot - first : slot - first + own.shape[1]] += own
    return Lookup(lookups[0].column, _padded(leaves), first)


def _padded(leaves: Array) -> Singles:
    n_leaves, width = leaves.shape
    padded = np.zeros((n_leaves, width + -width % LANES), np.float32)
    padded[:, :width] = leaves
    return padded


def _joined(parts: Sequence[Array], dtype: type) -> Array:
    return np.concatenate([np.empty(0, dtype), *parts], axis=None, dtype=dtype)


@kernel
def _walk(
    bins: Bins,
    base: Singles,
    layout: Ints,
    columns: Ints,
    masks: Bits,
    leaves: Singles,
    lookups: Ints,
    lookup_leaves: Singles,
    out: Singles,
) -> bool:
    """False if a split needs a column that `bins` lacks. A test of every node beforehand would
    cost more than one user's walk."""
    # Unsigned indices spare numba its test for negative ones, which is half of this loop.
    u, one = np.uint64, np.uint64(1)
    n_columns, n_outputs = u(bins.shape[1]), u(len(base))
    flat_bins, flat_out = bins.ravel(), out.ravel()
    for start in range(0, len(bins), 64):  # a block of users shares each tree while it is in cache
        first, last = u(start), u(min(start + 64, len(bins)))
        for i in range(first, last):
            for j in range(n_outputs):
                flat_out[i * n_outputs + j] = base[j]
        root = first_leaf = u(0)
        for t in range(len(layout)):
            depth, slot, width = u(layout[t, 0]), u(layout[t, 1]), u(layout[t, 2])
            n_nodes = (one << depth) - one
            for i in range(first, last):
                node = u(0)
                while node < n_nodes:
                    column = u(columns[root + node])
                    if column >= n_columns:
                        return False
                    bin_ = flat_bins[i * n_columns + column]
                    node += node + one + (masks[root + node] >> bin_ & one)
                leaf = first_leaf + (node - n_nodes) * width
                _add_leaf(flat_out, i * n_outputs + slot, leaves, leaf, width)
            root += n_nodes
            first_leaf += width << depth
        first_leaf = u(0)
        for t in range(len(lookups)):
            column, slot, width = u(lookups[t, 0]), u(lookups[t, 1]), u(lookups[t, 2])
            if column >= n_columns:
                return False
            for i in range(first, last):
                leaf = first_leaf + flat_bins[i * n_columns + column] * width
                _add_leaf(flat_out, i * n_outputs + slot, lookup_leaves, leaf, width)
            first_leaf += width * u(N_BINS)
    return True


@step
def _add_leaf(out: Singles, at: Any, leaves: Singles, leaf: Any, width: Any) -> None:
    j = np.uint64(0)
    while j < width:
        add_four(out, at + j, leaves, leaf + j)
        j += np.uint64(LANES)
