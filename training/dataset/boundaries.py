"""Boundaries between kinds of user that a greedy tree cannot find: oblique cuts, which it can only
approach by a staircase, and exclusive-ors, whose first split gains nothing.

The search crosses one two-way factor after another, keeping at each step that which best separates
the mean scores of `responses.py`. It then refits each factor with the others held fixed, as in tree
alternating optimisation (Carreira-Perpiñán and Tavallali, 2018).
"""

import functools
import operator
from typing import NamedTuple

import numpy as np

from model_store.arrays import Array, Flags, Floats, Singles
from training.dataset.responses import Responses, evidence, sums_by

MAX_FACTORS = 5
MAX_TERMS = 10  # features in one oblique cut
MIN_EVIDENCE = 10.0  # nats that a factor must add to the others
MIN_Z = 3.3  # for a feature to stay in an oblique cut
MIN_JUMP = 0.8  # of a factor's effect, which must show among the rows nearest to its boundary
PAIR_FLOPS = 1e9  # with many features, pairs are screened on fewer rows


class Cut(NamedTuple):
    direction: Singles  # (n_features,)
    threshold: float


class ExclusiveOr(NamedTuple):
    features: tuple[int, int]
    thresholds: tuple[float, float]


class Levels(NamedTuple):
    text: int
    chosen: Flags  # (n_levels,)


Factor = Cut | ExclusiveOr | Levels


class Boundaries(NamedTuple):
    directions: Floats  # (n_features, n) of the oblique cuts
    pairs: list[ExclusiveOr]  # no two share a feature
    conditions: list[list[Flags]]  # for each factor, the rows that meet its one or two conditions


def find_boundaries(standard: Floats, texts: list[Array], responses: Responses) -> Boundaries:
    """`standard` and `texts` are as for `responses_of`."""
    standard, texts = standard[responses.rows], [levels[responses.rows] for levels in texts]
    varying = np.flatnonzero(np.ptp(standard, axis=0))
    if len(varying) < 2 or not responses.shares.size:
        return Boundaries(np.zeros((standard.shape[1], 0)), [], [])
    search = _Search(standard[:, varying].astype(np.float32, order="C"), texts, responses.scores)
    found = search.run()
    factors = [simplest for _, simplest in found]
    oblique = [f.direction for f in factors if isinstance(f, Cut) and (f.direction != 0).sum() > 1]
    directions = np.zeros((standard.shape[1], len(oblique)))
    directions[varying] = np.reshape(oblique, (len(oblique), len(varying))).T
    pairs: list[ExclusiveOr] = []
    for factor in factors:
        if isinstance(factor, ExclusiveOr):
            i, j = varying[list(factor.features)].tolist()
            if i != j and not any({i, j} & set(pair.features) for pair in pairs):
                pairs.append(factor._replace(features=(i, j)))
    return Boundaries(directions, pairs, [search.conditions(exact) for exact, _ in found])


class _Search:
    def __init__(self, z: Singles, texts: list[Array], scores: Singles) -> None:
        self.z, self.texts, self.scores = z, texts, scores
        self.soft_signs = np.tanh(2 * z)
        self.soft_signs -= self.soft_signs.mean(0)

    def run(self) -> list[tuple[Factor, Factor]]:
        """Each factor that is sharp and certain: as fitted, and in its simplest form."""
        factors: list[Factor] = []
        for _ in range(MAX_FACTORS):
            cells = self.cells(factors)
            found = [self.refit(factor, cells) for factor in self.candidates(cells)]
            gains = [self.gain(factor, cells) for factor in found]
            if max(gains) < 0:  # a weak factor is followed, since it may reveal the next
                break
            factors.append(found[int(np.argmax(gains))])
        kept = []
        for i, factor in enumerate(factors):
            others = self.cells(factors[:i] + factors[i + 1 :])
            factors[i] = self.refit(factor, others)
            gain = self.gain(factors[i], others)
            if gain >= MIN_EVIDENCE and self.jump(factors[i], others) > MIN_JUMP:
                kept.append((factors[i], self.simplest(factors[i], others, gain)))
        return kept

    def conditions(self, factor: Factor) -> list[Flags]:
        if isinstance(factor, Cut):
            return [self.z @ factor.direction > factor.threshold]
        if isinstance(factor, Levels):
            return [factor.chosen[self.texts[factor.text]]]
        return [self.z[:, f] > threshold for f, threshold in zip(*factor, strict=True)]

    def side(self, factor: Factor) -> Flags:
        return functools.reduce(operator.xor, self.conditions(factor))

    def cells(self, factors: list[Factor]) -> Array:
        cells = np.zeros(len(self.z), np.intp)
        for factor in factors:
            cells = 2 * cells + self.side(factor)
        return cells

    def halves(self, factor: Factor, cells: Array) -> tuple[Floats, Array]:
        """The mean scores, (n_scores, n_cells, 2), and the counts on each side in each cell."""
        halves, n = 2 * cells + self.side(factor), 2 * cells.max() + 2
        counts = np.bincount(halves, minlength=n).reshape(-1, 2)
        sums = sums_by(self.scores, halves, n).reshape(-1, *counts.shape)
        return sums / np.maximum(counts, 1), counts

    def gain(self, factor: Factor, cells: Array) -> float:
        """The evidence that the factor separates the scores, less about what its search gains."""
        means, counts = self.halves(factor, cells)
        sizes = counts.prod(1) / np.maximum(counts.sum(1), 1)
        chi_squared = (np.diff(means)[..., 0] ** 2 @ sizes).sum()
        if isinstance(factor, Cut):
            cost = 5.0 * int(np.count_nonzero(factor.direction))
        else:
            cost = 0.7 * len(factor.chosen) if isinstance(factor, Levels) else 10.0
        return float(evidence(chi_squared, len(means) * int(np.count_nonzero(sizes))) - cost)

    def candidates(self, cells: Array) -> list[Factor]:
        """Rough forms of the best cut, the best exclusive-or and each text's best grouping."""
        means = sums_by(self.scores, cells) / np.maximum(np.bincount(cells), 1)
        left = self.scores - means.astype(np.float32)[:, cells]
        n_rows, n_features = self.z.shape
        step = int(n_rows * n_features**2 * len(left) / PAIR_FLOPS) + 1
        singles, pairs = np.zeros(n_features), np.zeros((n_features, n_features))
        for cell in np.unique(cells):
            rows = np.flatnonzero(cells == cell)
            signs, own = self.soft_signs[rows], left[:, rows]
            signs -= signs.mean(0)
            singles += ((own @ signs) ** 2).sum(0) / (np.einsum("if,if->f", signs, signs) + 1)
            signs, own = signs[::step], own[:, ::step]
            squares = sum(((signs.T * score) @ signs) ** 2 for score in own)
            pairs += squares / ((signs**2).T @ signs**2 + 1)
        i, j = divmod(int(np.triu(pairs, 1).argmax()), n_features)
        axis = np.eye(n_features, dtype=np.float32)[singles.argmax()]
        groupings = [self.grouping(text, left, cells) for text in range(len(self.texts))]
        return [Cut(axis, 0.0), ExclusiveOr((i, j), (0.0, 0.0)), *groupings]

    def grouping(self, text: int, left: Singles, cells: Array) -> Levels:
        """Divide the levels by the sign of the leading component of their mean scores."""
        levels = self.texts[text]
        n, place = levels.max() + 1, cells * (levels.max() + 1) + levels
        size = n * (cells.max() + 1)
        means = sums_by(left, place, size) / np.sqrt(np.bincount(place, minlength=size) + 1)
        means = means.reshape(-1, n)
        return Levels(text, np.linalg.eigh(means.T @ means)[1][:, -1] > 0)

    def projected(self, factor: Factor, cells: Array) -> tuple[Singles, Singles]:
        """Each row's scores along the line between its cell's two means, and that line's squared
        length. Their ratio has a mean of 0 on the low side and 1 on the high side."""
        means, _ = self.halves(factor, cells)
        low, apart = means[..., 0], np.diff(means)[..., 0]
        along = np.einsum("si,si->i", self.scores, apart.astype(np.float32)[:, cells])
        along -= (low * apart).sum(0)[cells]
        return along, (apart**2).sum(0)[cells].astype(np.float32)

    def jump(self, factor: Factor, cells: Array) -> float:
        """The fraction of a factor's effect that shows next to its boundary. A gradual change needs
        no new column, and may be only the confounding that the scores' linear regression left."""
        if isinstance(factor, Levels):
            return 1.0
        if isinstance(factor, Cut):
            distance = np.abs(self.z @ factor.direction - factor.threshold)
        else:
            distance = np.abs(self.z[:, factor.features] - factor.thresholds).min(1)
        (along, weight), side = self.projected(factor, cells), self.side(factor)
        means = []
        for rows in (~side, side):
            near = rows & (distance <= np.quantile(distance[rows], 0.3))
            means.append(along[near].sum() / (weight[near].sum() + 1e-20))
        return float(means[1] - means[0])

    def simplest(self, factor: Factor, cells: Array, gain: float) -> Factor:
        """Thresholds stay at the features' means unless moving them gains much. Moving one distorts
        every product of that feature, which the nuisance model may need as it is."""
        if isinstance(factor, ExclusiveOr):
            centred = factor._replace(thresholds=(0.0, 0.0))
            if gain - self.gain(centred, cells) < max(MIN_EVIDENCE, 0.15 * gain):
                return centred
        return factor

    def refit(self, factor: Factor, cells: Array) -> Factor:
        """Move the boundary so that rows fall on the side whose mean scores are nearer theirs."""
        for _ in range(2):
            along, weight = self.projected(factor, cells)
            prefers = along - weight / 2  # the log likelihood ratio of the high side to the low
            if isinstance(factor, Levels):
                factor = factor._replace(chosen=np.bincount(self.texts[factor.text], prefers) > 0)
            elif isinstance(factor, Cut):
                direction = _tilted(self.z, factor, along, weight)
                factor = Cut(direction, _threshold(self.z @ direction, prefers))
            else:
                x, y = self.z[:, factor.features].T
                a = _threshold(x, np.where(y > factor.thresholds[1], -prefers, prefers))
                b = _threshold(y, np.where(x > a, -prefers, prefers))
                factor = factor._replace(thresholds=(a, b))
        return factor


def _threshold(values: Singles, prefers: Array) -> float:
    """The multiple of 1/64 above which the rows' preferences have the greatest sum."""
    place = (np.ceil(values.clip(-4, 4) * 64) + 256).astype(np.intp)
    below = np.bincount(place, prefers).cumsum()
    best = np.flatnonzero(below == below.min())  # a run, where the values have a gap
    return float((best[len(best) // 2] - 256) / 64)


def _tilted(z: Singles, cut: Cut, along: Singles, weight: Singles) -> Singles:
    """Gauss-Newton on `along ≈ weight · sigmoid(sharpness · distance past the cut)`, as the sigmoid
    sharpens to a step. The largest coefficient is held, and others stay if they are significant."""
    direction, threshold = cut.direction.copy(), cut.threshold
    anchor = np.abs(direction).argmax()
    for sharpness in (3.0, 4.0, 8.0, 16.0):
        distance = (z @ direction - np.float32(threshold)) * sharpness
        near = np.flatnonzero(np.abs(distance) < 5)
        high = 1 / (1 + np.exp(-distance[near]))
        slope, rows = sharpness * high * (1 - high), z[near]
        error = (along[near] - weight[near] * high) * slope
        design = np.c_[rows, -np.ones(len(near), np.float32)]
        information = np.einsum("i,if,if->f", weight[near] * slope**2, design, design) + 1
        promise = np.abs(error @ design) / np.sqrt(information) + 1e3 * np.append(direction != 0, 2)
        promise[anchor] = -1
        free = np.sort(
            np.argsort(-promise)[: min(MAX_TERMS, z.shape[1])]
        )  # the last is the threshold
        design = design[:, free]
        gram = (design.T * (weight[near] * slope**2)) @ design + np.eye(len(free))
        goal = error @ design + gram @ np.append(direction, threshold)[free]
        covariance = np.linalg.inv(gram)
        kept = np.abs(covariance @ goal) > MIN_Z * np.sqrt(covariance.diagonal())
        kept[-1] = True
        solution = np.zeros(z.shape[1] + 1, np.float32)
        solution[anchor] = direction[anchor]
        solution[free[kept]] = np.linalg.solve(gram[kept][:, kept], goal[kept])
        solution /= np.linalg.norm(solution[:-1])
        direction, threshold = solution[:-1], float(solution[-1])
    return direction
