"""A policy's lift, from the changes that were drawn at random in the latest rounds.

Moving users from their logged centre by Δ gains  gradient · Δ - ½ curvature · |Δ|².  The first term
is measured by regressing the outcome on each user's change along their own Δ, and needs no model of
the gradient. The second is measured from how much larger changes lost. Users in the holdout link
the logged policy to the plain order.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from model_store.arrays import Array, Floats
from model_store.errors import InputError
from model_store.model.about import Baseline, Evaluation, Interval, OverRival
from model_store.model.forest import Forest
from model_store.model.model import Model
from model_store.model.steering import moved
from training.boosting.splitting import describe_columns
from training.dataset.draws import Draws, draws_of
from training.dataset.rows import Rows
from training.dataset.split import is_held_out, shard_of
from training.dataset.table import recode
from training.evaluation.contrast import Contrast, Z, is_centred, size_of
from training.evaluation.lift import LEAST_USERS, TooFewRowsError, interval_fields
from training.learners.draws.baseline import capped, fit_baseline
from training.learners.draws.peak import fold_of
from training.learners.draws.rounds import Rounds, rounds_of
from training.learners.draws.surface import Surface, fit_geometry, likely_mix
from training.learners.nuisance import constant_nuisance, fit_nuisance
from training.parallel.shards import LocalShards

LEAST_HOLDOUT = 100  # users
# Of each group's linear term, allowed for a response that is not quite a parabola. That of the
# boosts or the shares, which come first, is least like one: a share stops at 0.
NOT_A_PARABOLA = 0.25, 0.15
# A share grows faster than its boost, so draws of a finite size overstate the slope at the centre.
# This is how much of it held on simulated feeds.
BOOST_SLOPE = 0.92


class Estimate(NamedTuple):
    """In the outcome's units."""

    value: float
    influence: Floats  # each row's part in the error
    allowance: float = 0.0  # for what the standard error does not cover

    def plus(self, other: "Estimate", sign: float = 1.0) -> "Estimate":
        influence = self.influence + sign * other.influence
        return Estimate(
            self.value + sign * other.value, influence, math.hypot(self.allowance, other.allowance)
        )


class Trial(NamedTuple):
    """The recent rows, ready for any policy and any outcome."""

    rows: Rows
    draws: Draws
    rounds: Rounds
    surface: Surface
    mix: Floats  # (n_rows, n_categories) of the ranker's own pages, or the logged shares
    expected: Floats  # the outcome, from what was known before the draw
    owners: Array  # each row's user, numbered

    @property
    def served(self) -> Array:
        """The rows that got the logged policy."""
        return np.asarray(self.draws.holdout == 0)


def estimate_from_draws(
    model: Model,
    rows: Rows,
    rival: Model | None = None,
    folds: Sequence[Forest] = (),
    policy: Model | None = None,
) -> Evaluation:
    """`rows` must be new to the model, unless `folds` holds for each a forest that never saw it.
    `policy` is evaluated in the place of `model`, for whose features the rows were read."""
    trial = _trial(model, rows)
    rows, draws, outcome = trial.rows, trial.draws, trial.rows.outcome
    if (final := _settings(policy or model, model, trial)) is None:
        kind = "boosts" if trial.surface.steers else "shares"
        raise InputError(f"the table's draws are of {kind}, which the model does not give")
    unseen = final.copy()
    for fold, forest in enumerate(folds):
        own = (fold_of(rows.users) == fold) & ~is_held_out(rows.users)
        unseen[own] = _own_settings(replace(model, forest=forest), rows.numbers[own])

    holdout = len(np.unique(rows.users[~trial.served])) >= LEAST_HOLDOUT
    plain = trial.surface.steers and np.abs(draws.centre).max() < 1e-6
    over: Baseline = "the plain order" if plain or holdout else "the live policy"

    def lift_in(values: Floats) -> Interval | None:
        if not np.isfinite(values).all() or not values.mean() or not values.std():
            return None
        gain, level = _gain(trial, values, unseen, final), _unexplored_mean(trial, values)
        if holdout and not plain:
            off = _mean(trial, values, ~trial.served)
            gain, level = gain.plus(level).plus(off, -1), off
        return _relative(trial, values, gain, level)

    if (lift := lift_in(outcome)) is None:
        raise TooFewRowsError("the outcome never varies, or has a mean of 0, so it has no lift")
    level, over_rival = _unexplored_mean(trial, outcome), None
    if rival and (theirs := _settings(rival, model, trial)) is not None:
        gap = _gain(trial, outcome, unseen, final, theirs)
        over_rival = OverRival(
            **dict(_relative(trial, outcome, gap, level)),
            version=rival.version,
            from_usual=_moves(model, trial, theirs),
        )
    guardrails = map(lift_in, np.nan_to_num(rows.guardrails).T)
    return Evaluation(
        **dict(lift),
        over=over,
        better=lift.comparable().lift_low > 0,
        worse=lift.comparable().lift_high < 0,
        from_usual=_moves(model, trial, final),
        rows=len(rows),
        users=int(trial.owners.max()) + 1,
        guardrails=dict(zip(model.about.guardrails, guardrails, strict=True)),
        over_rival=over_rival,
        exploring=_relative(trial, outcome, _exploring(trial, outcome), level),
    )


def _trial(model: Model, rows: Rows) -> Trial:
    all_draws = draws_of(rows.draws)
    if not rows.outcome.any() or not all_draws.explored.any():
        raise TooFewRowsError("nobody in these rows explored and had an outcome")
    rounds = rounds_of(all_draws, rows.outcome)
    rows = rows[rounds.is_recent(all_draws)]
    draws = draws_of(rows.draws)
    if (n_users := len(np.unique(rows.users[draws.explored]))) < LEAST_USERS:
        raise TooFewRowsError(
            f"{n_users} explorers are too few to evaluate on; {LEAST_USERS} would do"
        )
    shard = shard_of(0, rows, model.encoder)
    columns = describe_columns(shard.bins, model.encoder.unordered)
    constant = constant_nuisance(rows.shares, rows.outcome, model.constraints.sum_to_one)
    nuisance = fit_nuisance(LocalShards([shard]), columns, constant, seed=0)
    usual = nuisance.predict(shard.bins)
    expected, _ = fit_baseline(rounds, draws, rows.outcome, usual, nuisance.scale).predict(
        draws, usual
    )
    surface = fit_geometry(draws, len(model.categories)).surface(draws, rows.shares, usual.shares)
    mix = likely_mix(rows.shares, usual.shares) if surface.steers else rows.shares
    owners = np.unique(rows.users, return_inverse=True)[1]
    return Trial(rows, draws, rounds, surface, mix, expected, owners)


def _own_settings(model: Model, numbers: Floats) -> Floats:
    return model.steer(numbers)[1] if model.steering else model.shares(numbers)


def _settings(policy: Model, model: Model, trial: Trial) -> Floats | None:
    """For rows that were read for `model`. None if `policy` is of another kind or schema."""
    if bool(policy.steering) != trial.surface.steers or {*policy.categories} != {*model.categories}:
        return None
    try:
        numbers = recode(trial.rows.numbers, model.features, policy.features)
    except InputError:
        return None
    order = [policy.categories.index(name) for name in model.categories]
    return _own_settings(policy, numbers)[:, order + [-1] * trial.surface.steers]


def _moves(model: Model, trial: Trial, settings: Floats) -> float:
    """The part of the feed that these settings take from the ranker's mix, or the logged one."""
    if trial.surface.steers:
        settings = moved(trial.mix, np.ascontiguousarray(settings), model.limits)
    return float(np.abs(settings - trial.mix).sum(1).mean() / 2)


def _gain(
    trial: Trial, values: Floats, unseen: Floats, final: Floats, rival: Floats | None = None
) -> Estimate:
    """Of the settings `final` over the rival's or, without one, over the logged centres.

    `unseen` are settings that owe nothing to their own rows, and whose mean over folds is `final`.
    The gradient's term is linear, so they measure it for `final` too.
    """
    surface, centre, served = trial.surface, trial.draws.centre, trial.served
    other = centre if rival is None else rival
    move = unseen - other
    if surface.steers:
        move[:, :-1] -= move[:, :-1].mean(1, keepdims=True)
    # Weighting by the draws' precision makes the slope that of the mean user, and not of those
    # whose changes were largest.
    pull = move if surface.steers else move * surface.weights
    along, sizes = surface.by_group(pull * surface.change), surface.by_group(pull * move)
    bent = surface.length(final - centre) - surface.length(other - centre)
    design = np.hstack([along, _squares(trial), surface.leanings])
    n = along.shape[1]
    asked = np.zeros((n + 1, design.shape[1]))
    asked[:n, :n], asked[n, n : 2 * n] = np.diag(sizes[served].mean(0)), bent[served].mean(0)
    if surface.steers:
        asked[0, 0] *= BOOST_SLOPE
    *linear, gain = _regress(trial, values, design, asked)
    # Each fold's noise also shaped the other folds' settings, which can double the variance.
    inflation = 1.0 if np.array_equal(unseen, final) else np.sqrt(2)
    for term, misfit in zip(linear, NOT_A_PARABOLA, strict=False):
        gain = gain.plus(Estimate(term.value, inflation * term.influence, misfit * abs(term.value)))
    return gain


def _squares(trial: Trial) -> Floats:
    """The sizes of the changes, with the mean user's weights. A user's own are measured with noise,
    which would flatten the curvature and so flatter the lift."""
    surface, draws = trial.surface, trial.draws
    if not surface.steers:
        return surface.squares
    size = (draws.change[:, :-1] ** 2).mean(1) - draws.boost_spread**2
    weight = 1 - (surface.weights[trial.served, :-1] ** 2).sum(1).mean()
    return np.column_stack([weight * size, surface.squares[:, 1]])


def _exploring(trial: Trial, values: Floats) -> Estimate:
    """An explorer's outcome, less what it would have been without the change."""
    surprise = trial.draws.explored - trial.draws.chance
    return _regress(trial, values, surprise[:, None], np.ones((1, 1)))[0]


def _unexplored_mean(trial: Trial, values: Floats) -> Estimate:
    """Under the logged policy, had nobody explored."""
    explorers = trial.draws.explored[trial.served].mean()
    return _mean(trial, values, trial.served).plus(_exploring(trial, values), -explorers)


def _mean(trial: Trial, values: Floats, among: Array) -> Estimate:
    """Adjusted only for the round: under a standing holdout, a user's past is an effect of it."""
    values = capped(values)
    levels = trial.rounds.means(trial.draws, values)[trial.rounds.of(trial.draws)]
    values = values - levels + levels.mean()
    mean = values[among].mean()
    return Estimate(float(mean), among * (values - mean) / among.sum())


def _regress(trial: Trial, values: Floats, design: Floats, asked: Floats) -> list[Estimate]:
    """Least squares, and each row of `asked` times the coefficients of `design`."""
    design = np.c_[design, np.ones(len(design)), trial.expected - trial.expected.mean()]
    solver, values = np.linalg.pinv(design, rcond=1e-10), capped(values)
    residuals = values - design @ (solver @ values)
    return [
        Estimate(float(weights @ values), weights * residuals)
        for weights in asked @ solver[: asked.shape[1]]
    ]


def _relative(trial: Trial, values: Floats, gain: Estimate, level: Estimate) -> Interval:
    size, influence = size_of(values), gain.influence
    if not is_centred(values) and level.value:
        size, influence = abs(level.value), influence - gain.value / level.value * level.influence
    error = np.linalg.norm(np.bincount(trial.owners, influence))  # a user's rows may err together
    margin = float(np.hypot(Z * error, gain.allowance))
    return Interval(**interval_fields(Contrast(gain.value / size, margin / size), values))
