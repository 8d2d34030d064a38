"""The grower's side of boosting. It sees only sums, so the rows may be anywhere.

In a round, each head proposes one tree and one lookup from a subsample's histograms. The better of
the two on all rows is added if its log Bayes factor exceeds the cost of the search that found it.
Boosting therefore stops by itself, with no validation set.

The first `n_shared` heads also propose one tree and one lookup together. If either has more
evidence than those heads' own proposals have in total, it is added in their place.

    shards.map(start)  # a function that sets `shard.state` to a `Heads`
    booster = Booster(shards, columns, n_heads, seed=[0])
    booster.run(max_rounds=60)
    booster.parts  # trees and lookups, each with its head in `slot`; see `parts.joined`
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from model_store.arrays import Array, Floats, Singles
from model_store.model.forest import Part
from training.boosting import sums
from training.boosting.heads import residual_variance
from training.boosting.leaves import fit_leaves
from training.boosting.parts import Splits, lookup_on, pruned
from training.boosting.pooling import best_shared_splits
from training.boosting.settings import BoostingSettings
from training.boosting.splitting import Columns, Scoring, best_splits, lookup_gains
from training.parallel.shards import Shards, total


class Proposal(NamedTuple):
    heads: Array
    splits: Splits
    cost: float  # of the search, in nats

    @property
    def is_shared(self) -> bool:
        return len(self.heads) > 1


class Fitted(NamedTuple):
    position: int  # among the round's proposals
    proposal: Proposal
    leaves: Floats  # (len(heads), N_BINS, rank)
    net_evidence: float


@dataclass
class Booster:
    shards: Shards
    columns: Columns
    n_heads: int
    seed: list[int]
    settings: BoostingSettings = field(default_factory=BoostingSettings)
    n_shared: int = 0
    parts: list[Part] = field(default_factory=list)  # `slot` holds the head
    history: list[tuple[int, float]] = field(default_factory=list)  # (parts, residual variance)

    def __post_init__(self) -> None:
        # How each head's curvature divides among its coefficients. Set it if the rank is above 1.
        self.curvature_split = np.tile([1.0, 0, 0], (self.n_heads, 1))
        self._used = np.zeros((self.n_heads, len(self.columns.unordered)), bool)
        self._idle_rounds = np.zeros(self.n_heads, int)
        self._shared_losses, self._next_shared_round = 0, 0

    def run(self, max_rounds: int, max_parts: int | None = None) -> None:
        """Boost until every head has stopped. Heads that stopped earlier get one more round."""
        patience, most = self.settings.patience, self.settings.total_search_rows
        search_rows = min(self.settings.search_rows, most // len(self.shards))
        self._idle_rounds = np.minimum(self._idle_rounds, patience - 1)
        for _ in range(max_rounds):
            room = self.n_heads if max_parts is None else max_parts - len(self.parts)
            sharing = 1 < self.n_shared <= room and len(self.history) >= self._next_shared_round
            active = self._idle_rounds < patience
            active[: self.n_shared] |= sharing
            if not active.any() or not room:
                return
            self._idle_rounds += active
            if sharing:  # count a loss, which `_add` undoes if they win
                self._shared_losses += 1
                excess = self._shared_losses - self.settings.shared_patience
                self._next_shared_round = len(self.history) + 4 ** max(excess + 1, 0)
            seed = [*self.seed, len(self.history)]
            self.shards.map(sums.subsample, seed, search_rows, active)
            variance = residual_variance(self.shards)
            self.history.append((len(self.parts), float(variance[0])))
            noise = np.broadcast_to(variance, self.n_heads)
            fits = self._fit(self._propose(np.flatnonzero(active), noise, sharing), noise)
            if chosen := _choose(fits, room):
                self._add(chosen, coupled=len(variance) < self.n_heads)

    def _propose(self, active: Array, noise: Floats, sharing: bool) -> list[Proposal]:
        """Single heads' proposals, and then the shared ones. A column in use costs less."""
        popularity = np.maximum(self._used.mean(0), 1 / self._used.shape[1])
        costs = -np.log(np.maximum(self._used[active], popularity))
        roots = total(self.shards, sums.histograms, active, 0 * active, [], np.zeros(1, np.intp))
        curvature = roots[:, 0, 0, :, -1].sum(1, dtype=float) + 1e-11
        ridge = curvature / self.settings.target_z2
        scoring = Scoring(self.curvature_split[active], ridge, noise[active], costs)
        gains = lookup_gains(roots[:, 0], self.columns, scoring)
        proposals = self._grow(active, roots, scoring, shared=False)
        for h, column in enumerate((gains - costs).argmax(1)):
            proposals.append(Proposal(active[h : h + 1], lookup_on(column), costs[h, column]))
        if sharing:
            n, cost = self.n_shared, costs[: self.n_shared].min(0)
            ridge = curvature / self.settings.shared_target_z2
            pooled = Scoring(*(values[:n] for values in scoring._replace(ridge=ridge)))
            proposals += self._grow(active[:n], roots[:n], pooled, shared=True)
            column = int((gains[:n].sum(0) - cost).argmax())
            proposals.append(Proposal(active[:n], lookup_on(column), cost[column]))
        return proposals

    def _grow(self, heads: Array, nodes: Singles, scoring: Scoring, shared: bool) -> list[Proposal]:
        """A tree for each head, or one for all, level by level. Only right children are summed
        over rows; a left child's sums are its parent's less those."""
        uses = np.zeros_like(heads) if shared else np.arange(len(heads))
        n, search = uses[-1] + 1, best_shared_splits if shared else best_splits
        max_depth = self.settings.shared_depth if shared else self.settings.max_depth
        columns, costs = np.zeros((n, 2**max_depth - 1), np.int32), np.zeros(n)
        masks = np.zeros(columns.shape, np.uint64)
        live, growing = np.zeros(1, np.intp), np.ones((n, 1), bool)  # this level's nodes in `nodes`
        for depth in range(max_depth):
            column, mask, gain, cost = search(nodes, self.columns.unordered, scoring)
            # The root always splits, since a split that gains nothing may reveal an interaction.
            growing &= gain > (0 if depth else -np.inf)
            costs += (cost * growing).sum(1)
            columns[:, 2**depth - 1 + live], masks[:, 2**depth - 1 + live] = column, mask * growing
            split = np.flatnonzero(growing.any(0))
            if depth + 1 == max_depth or not len(split):
                break
            size = 2 ** (depth + 1) - 1
            trees = [Splits(columns[t, :size], masks[t, :size]) for t in range(n)]
            right = total(self.shards, sums.histograms, heads, uses, trees, live[split])
            nodes = _children(nodes, split, right)
            live = np.add.outer(2 * live[split], np.arange(2)).ravel()
            growing = growing[:, split].repeat(2, axis=1)
        return [
            Proposal(heads[uses == t], pruned(columns[t], masks[t]), costs[t]) for t in range(n)
        ]

    def _fit(self, proposals: list[Proposal], noise: Floats) -> list[Fitted]:
        which, uses = _entries(list(enumerate(proposals)))
        leaf_sums = total(self.shards, sums.leaf_sums, which, uses, [p.splits for p in proposals])
        widths = np.bincount(uses)
        fits: list[Fitted] = []
        for width in np.unique(widths):
            indices, own = np.flatnonzero(widths == width), widths[uses] == width
            leaves, evidence = fit_leaves(
                [proposals[i].splits for i in indices],
                leaf_sums[own].reshape(len(indices), width, *leaf_sums.shape[1:]),
                self.columns,
                noise[which[own]].reshape(-1, width),
            )
            evidence -= [self.settings.search_penalty * proposals[i].cost for i in indices]
            fits += map(Fitted, indices.tolist(), (proposals[i] for i in indices), leaves, evidence)
        return fits

    def _add(self, chosen: list[Fitted], coupled: bool) -> None:
        """`coupled` heads share a residual, so their steps may explain the same part of it."""
        which, uses = _entries([(fit.position, fit.proposal) for fit in chosen])
        rates = self.settings.learning_rate, self.settings.shared_learning_rate
        steps = np.concatenate([fit.leaves * rates[fit.proposal.is_shared] for fit in chosen])
        steps = steps.clip(-1, 1).astype(np.float32)  # a Newton step can overshoot under a log link
        if coupled and len(which) > 1:
            slope, curvature = total(self.shards, sums.step_sums, which, uses, steps)
            # Line search: K heads that each found one effect would add it K times, and diverge.
            steps *= np.clip(slope / (curvature + 1e-30), 0, 1)
        self.shards.map(sums.add_leaves, which, uses, steps)
        each = iter(steps)
        for fit in chosen:
            heads, splits, _ = fit.proposal
            self.parts += [splits.part(next(each).astype(float), int(head)) for head in heads]
            self._used[heads[:, None], splits.used_columns] = True
            self._idle_rounds[heads] = 0
            if fit.proposal.is_shared:
                self._shared_losses = self._next_shared_round = 0


def _children(parents: Singles, split: Array, right: Singles) -> Singles:
    """The histograms of the left and the right child of each parent in `split`, in turn."""
    children = np.empty((len(right), 2 * len(split), *right.shape[2:]), np.float32)
    for i, parent in enumerate(split):
        np.subtract(parents[:, parent], right[:, i], out=children[:, 2 * i])
    children[:, 1::2] = right
    return children


def _entries(proposals: list[tuple[int, Proposal]]) -> tuple[Array, Array]:
    """Each pair of a head and the index of a proposal for it."""
    indices, heads = [index for index, _ in proposals], [p.heads for _, p in proposals]
    return np.concatenate(heads), np.repeat(indices, [len(own) for own in heads])


def _choose(fits: list[Fitted], room: int) -> list[Fitted]:
    """At most one proposal for each head, and at most `room` parts."""
    ranked = sorted((f for f in fits if f.net_evidence > 0), key=lambda f: -f.net_evidence)
    best: dict[int, Fitted] = {}
    for fit in ranked:
        if not fit.proposal.is_shared:
            best.setdefault(fit.proposal.heads[0], fit)
    if shared := next((fit for fit in ranked if fit.proposal.is_shared), None):
        n = len(shared.proposal.heads)
        if shared.net_evidence > sum(fit.net_evidence for head, fit in best.items() if head < n):
            return [shared, *[fit for head, fit in best.items() if head >= n][: room - n]]
    return list(best.values())[:room]
