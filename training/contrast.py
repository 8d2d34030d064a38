"""How much more outcome one policy would bring than another, estimated from logged rows.

Curves are fitted to these rows alone, so they do not share the luck of the policy under test. Their
answer is then corrected by an unpenalised regression of what they leave unexplained, on terms made
for the comparison. That is the doubly robust score of Demirer et al. (NeurIPS 2019), with the
terms as its basis, and it gives the standard error.
"""

from typing import NamedTuple

import numpy as np

from model_store.arrays import Array, Bits, Flags, Floats
from training.curves import heads
from training.curves.fit import set_up
from training.curves.grid import Grid
from training.curves.link import likely_links
from training.curves.member import Member, Recipe, Setting, learn, show
from training.curves.splitting import describe_columns
from training.curves.usual import Expected, Usual, fit_usual
from training.rows import LocalShards, Shard

Z = 1.96
UNTESTED = 0.05  # of the estimate: allowed for what logs cannot show, a mix that nobody was given


class Judge(NamedTuple):
    shard: Shard
    setting: Setting
    member: Member
    expected: Expected

    def target_at(self, shares: Array) -> Floats:
        """What the curves expect of each row under these shares, in units above the usual."""
        own: heads.CurveHeads = self.shard.state["heads"]
        own.placed = own.placed._replace(knot=self.setting.grid.knot_of(shares))
        show(self.setting, self.member)
        target = heads.predicted(own.margin(), own.log_link).astype(float)
        return np.asarray(target.clip(own.placed.target.min(), own.placed.target.max()))


class Contrast(NamedTuple):
    """As fractions of the logs' mean outcome."""

    lift: float
    margin: float  # half of the 95% interval


def fit_judge(shard: Shard, unordered: Flags, usual: Usual) -> Judge:
    shards, columns = LocalShards([shard]), describe_columns(shard.bins, unordered)
    usual = fit_usual(shards, columns, usual, seed=0)
    setting = set_up(shards, shard, len(shard.bins), columns, usual)
    log_link = likely_links(setting, shard, usual, seed=0)[0]
    member = learn(setting, Recipe(log_link, True, [0], most_turns=4))
    return Judge(shard, setting, member, usual.expect(shard.bins))


def contrast(judge: Judge, policy: Floats, baseline: Array) -> Contrast:
    """`baseline` is another policy's shares, or the shard's own for a comparison with the logs."""
    shard, (usual_outcome, unit, weight, usual) = judge.shard, judge.expected
    aims = [policy] if baseline is shard.shares else [policy, baseline]
    log_link = shard.state["heads"].log_link

    def at(shares: Array) -> tuple[Floats, Floats]:
        """The expected target, and how it moves with each term's coefficient."""
        target = judge.target_at(shares)
        terms = _terms(judge.setting.grid, shares, usual, aims, unit / unit.mean())
        return target, terms * (1 + target[:, None] * log_link)

    (logged, terms), (new, new_terms), (old, old_terms) = map(at, (shard.shares, policy, baseline))
    design = terms * weight[:, None]
    residuals = ((shard.outcome - usual_outcome) / unit - logged) * weight
    inverse = _inverse(design.T @ design)
    correction = inverse @ (residuals @ design)
    residuals = (residuals - design @ correction) / np.sqrt(1 - design.shape[1] / len(design))

    size = abs(shard.outcome.mean())
    gains = unit * (new - old + (new_terms - old_terms) @ correction)
    lift = gains.mean() / size
    representer = design @ (inverse @ (unit @ (new_terms - old_terms)))
    influence = (
        gains - gains.mean() * shard.outcome / shard.outcome.mean() + representer * residuals
    )
    error = _spread_by_user(influence, shard.users) / size
    return Contrast(float(lift), float(Z * error + UNTESTED * abs(lift)))


def slope_toward(judge: Judge, policy: Floats) -> float:
    """The z-score of how the outcome changed when the logs strayed toward the policy by chance.
    It rests on no curve, but vouches only for the direction."""
    shard, (usual_outcome, unit, weight, usual) = judge.shard, judge.expected
    scores = (
        _along(shard.shares, usual, policy) * weight**2 * (shard.outcome - usual_outcome) / unit
    )
    return float(scores.mean() / (_spread_by_user(scores - scores.mean(), shard.users) + 1e-30))


def _terms(grid: Grid, shares: Array, usual: Array, aims: list[Floats], heaviness: Array) -> Floats:
    """(n_rows, n_terms): sums over categories, each with a mean of about 0 given the features."""
    categories, band = np.arange(shares.shape[1]), grid.band_of(usual)
    curves = _plain_curves(shares) - (grid.chances @ _plain_curves(grid.knots))[categories, band]
    kinks = grid.chances @ np.abs(grid.knots[:, None] - grid.knots)
    root = np.sqrt(usual)
    factors, terms = [np.ones_like(root), root, 0.1 / (root + 0.1)], []
    for aim in aims:
        move = np.sqrt(aim) - root
        factors += [move, move * root, np.abs(move)]
        peaked = np.abs(shares - aim) - kinks[categories, band, grid.knot_of(aim)]
        # The one interaction between categories that bears on the answer: along the move itself.
        length = _along(aim, usual, aim)
        bent = _along(shares, usual, aim) ** 2 / (length + 0.01)
        terms += [peaked.sum(1), bent - 4 * grid.reach**2 * length / (length + 0.01)]
    products = (np.stack(factors, 1) @ curves).reshape(len(shares), -1)
    both = np.column_stack([products, *terms, np.ones(len(shares))])
    return np.hstack([both, both * np.log(heaviness)[:, None]]) if heaviness.std() > 0.1 else both


def _plain_curves(shares: Array) -> Floats:
    return np.stack([np.sqrt(shares), shares, shares**2], -1, dtype=float)


def _along(shares: Array, usual: Array, aim: Floats) -> Floats:
    """How far the shares have gone from usual toward the aim, in the logs' own metric."""
    return np.asarray(((shares - usual) * (aim - usual) / (usual + 0.01)).sum(1))


def _inverse(gram: Floats) -> Floats:
    size = np.sqrt(np.diag(gram)) + 1e-6 * np.sqrt(gram.max())
    scale = np.outer(size, size)
    return np.asarray(np.linalg.inv(gram / scale + 1e-5 * np.eye(len(gram))) / scale)


def _spread_by_user(influence: Floats, users: Bits) -> float:
    """The standard error of the mean, where one user's rows may err together."""
    totals = np.bincount(np.unique(users, return_inverse=True)[1], influence)
    return float(np.linalg.norm(totals) / len(influence))
