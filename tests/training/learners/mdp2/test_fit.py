from dataclasses import replace

import numba
import numpy as np
import pytest

from model_store.model.allocator import allocate
from model_store.model.constraints import Constraints, limits_of
from model_store.model.features import Feature
from model_store.model.response import CENTRES
from training.boosting.splitting import describe_columns
from training.dataset.binning import fit_encoder
from training.learners.interface import Job
from training.learners.mdp2.fit import MAX_TREES, MIN_TREES, TOLERANCE, fit
from training.parallel.shards import LocalShards, Shard
from training.simulate import worlds


def job_of(x, shares, outcome, new=None, n_shards=1, trees=50, seed=0, sum_to_one=True):
    features = tuple(Feature(str(f)) for f in range(len(x.T)))
    encoder, _ = fit_encoder(features, x, shares)
    bins = encoder.bins(x)
    parts = [
        Shard(i, bins[i::n_shards], shares[i::n_shards], outcome[i::n_shards], None)
        for i in range(n_shards)
    ]
    limits = limits_of(Constraints(sum_to_one=sum_to_one), list(map(str, range(len(shares.T)))))
    held_out = encoder.bins(x[:200] if new is None else new)
    sample = Shard(0, bins, shares, outcome, None)
    return Job(
        shards=LocalShards(parts),
        n_rows=len(x),
        sample=sample,
        held_out=held_out,
        columns=describe_columns(bins, encoder.unordered),
        n_given_columns=len(encoder.sources),
        nuisance=None,
        expected=None,
        limits=limits,
        seed=seed,
        trees=trees,
        penalty=0.1,
        progress=lambda *_: None,
    )


def paper_job(rows, seed=0, change=lambda y: y, **settings):
    train, test = (worlds.draw(worlds.paper, seed, n, part) for n, part in ((rows, 1), (2000, 2)))
    x, new = (np.column_stack(list(users.features.values())) for users in (train, test))
    outcome = change(train.value(train.logged))
    return job_of(x, train.logged, outcome, new, seed=seed, **settings), test


def shares_of(job, penalty=None):
    fitted = fit(job, penalty)
    return allocate(fitted.shapes.response(fitted.forest.outputs(job.held_out)), job.limits)


@pytest.mark.parametrize("penalty", [None, 0.1])
@pytest.mark.parametrize("seed", range(3))
def test_recovers_the_papers_groups(seed, penalty):
    job, test = paper_job(36_000, seed, trees=None)
    assert worlds.score(test, shares_of(job, penalty))["mtse"] <= 0.005


def test_shards_divide_the_trees():
    job, test = paper_job(60_000, n_shards=3, trees=40)
    assert len(fit(job, None).forest.layout) == 40
    assert worlds.score(test, shares_of(job))["mtse"] <= 0.005


def test_a_seed_gives_one_model_on_any_number_of_threads(monkeypatch):
    job, _ = paper_job(4000)
    forests = []
    for threads in (1, 5):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        forests.append(fit(job, 0.1).forest)
    assert all(map(np.array_equal, *forests))
    assert not np.array_equal(fit(replace(job, seed=1), 0.1).forest.leaves, forests[0].leaves)


def test_stops_once_more_trees_would_change_little():
    job, _ = paper_job(20_000, trees=None)
    settings = fit(job, None).settings
    trees, error = settings["convergence"][-1]
    assert MIN_TREES <= trees == settings["trees"] < MAX_TREES
    assert error <= TOLERANCE
    endless = shares_of(replace(job, trees=1000, seed=1))
    assert np.square(shares_of(job) - endless).sum(1).mean() < 3 * TOLERANCE


def test_the_outcomes_unit_changes_nothing():
    seconds, milliseconds = (paper_job(4000, change=lambda y, u=u: u * y)[0] for u in (1, 1000))
    np.testing.assert_allclose(shares_of(seconds, 0.1), shares_of(milliseconds, 0.1), atol=1e-3)


def test_negative_outcomes_are_still_maximised():
    job, test = paper_job(20_000, change=lambda y: y - 10)
    assert worlds.score(test, shares_of(job))["mtse"] <= 0.005


def greedy_job(sum_to_one):
    """Three categories that each peak at 0.5, which no unit budget can pay for."""
    rng = np.random.default_rng(0)
    t = rng.random((20_000, 3))
    x = np.zeros((20_000, 1))
    return job_of(x, t, 2 - np.abs(t - 0.5).sum(1), trees=300, sum_to_one=sum_to_one)


def test_random_orders_share_a_short_budget_fairly():
    job = greedy_job(sum_to_one=True)
    forest = fit(job, None).forest
    first_leaves = 300 * forest.leaves.reshape(300, 16, -1)[:, 0]
    np.testing.assert_allclose(first_leaves.sum(1), 1, atol=1e-5)
    assert (first_leaves[:, :3].min(1) < 0.1).all()
    centres = forest.outputs(job.held_out)[:, CENTRES : CENTRES + 3]
    np.testing.assert_allclose(centres, 1 / 3, atol=0.04)


def test_no_unit_budget_where_shares_need_not_sum_to_one():
    np.testing.assert_allclose(shares_of(greedy_job(sum_to_one=False)), 0.5, atol=0.03)


@pytest.mark.parametrize("outcome", [np.zeros(60), np.arange(60.0)])
def test_few_rows_and_a_category_never_shown(outcome):
    t = np.random.default_rng(0).dirichlet([1, 1], 60)
    job = job_of(np.full((60, 1), np.nan), np.column_stack([t, np.zeros(60)]), outcome)
    centres = fit(job, 0.1).forest.outputs(job.held_out)[:, CENTRES : CENTRES + 3]
    assert np.isfinite(centres).all()
    assert not centres[:, 2].any()
