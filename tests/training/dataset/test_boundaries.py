import numpy as np
import pytest

from model_store.model.features import Feature
from training.dataset.binning import fit_encoder
from training.dataset.boundaries import find_boundaries
from training.dataset.responses import responses_of


def boundaries_of(x, texts, targets):
    return find_boundaries(x, texts, responses_of(x, texts, targets))[:2]


def logs(segment_of, n=8000):
    """Features, and targets in which a user's segment says which share raises their outcome."""
    rng = np.random.default_rng(0)
    x, shares = rng.normal(size=(n, 8)), rng.dirichlet([3] * 4, n)
    outcome = shares[np.arange(n), segment_of(x).astype(int)] + 0.1 * rng.normal(size=n)
    return x, np.c_[shares, outcome]


def test_it_finds_an_oblique_cut_crossed_with_an_exclusive_or():
    x, targets = logs(lambda x: 2 * ((x[:, 0] > 0.3) ^ (x[:, 5] > -0.2)) + (x[:, 2] > 2 * x[:, 3]))
    directions, (pair,) = boundaries_of(x, [], targets)
    assert pair.features == (0, 5)
    assert pair.thresholds == pytest.approx((0.3, -0.2), abs=0.05)
    assert directions[:, 0] / directions[2, 0] == pytest.approx([0, 0, 1, -2, 0, 0, 0, 0], abs=0.2)


@pytest.mark.parametrize("segment_of", [lambda x: 0 * x[:, 0], lambda x: x[:, 1] > 0.5])
def test_it_adds_nothing_where_a_tree_needs_no_help(segment_of):
    x, targets = logs(segment_of)
    directions, pairs = boundaries_of(x, [], targets)
    assert directions.shape == (8, 0)
    assert not pairs


def test_a_gradual_change_is_no_boundary():
    noise = np.random.default_rng(1).normal(size=8000)
    x, targets = logs(lambda x: x[:, 0] + x[:, 1] + 2 * noise > 0)
    assert not boundaries_of(x, [], targets)[0].size


def test_one_threshold_on_a_derived_column_gives_the_exclusive_or():
    x, targets = logs(lambda x: (x[:, 0] > 0.5) ^ (x[:, 1] > -0.4))
    numbers = 30 + 10 * x
    numbers[::50, 4] = np.nan
    encoder, _ = fit_encoder(tuple(Feature(f"x{f}") for f in range(8)), numbers, targets)
    column = 8 + encoder.pairs.tolist().index([0, 1])
    negative = encoder.edges[column, encoder.bins(numbers)[:, column]] <= 0
    assert (negative == (x[:, 0] > 0.5) ^ (x[:, 1] > -0.4)).mean() > 0.97


@pytest.mark.parametrize("seed", range(20))
def test_tiny_constant_and_repeated_features_are_harmless(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([50, 300, 2000]))
    x, targets = logs(lambda x: x[:, 0] + x[:, 1] > 1, n)
    kinds = [x, 0 * x, np.sign(x), x[:, :1] + 0 * x, 1.0 * (x > 2)]
    standard = np.choose(rng.integers(0, 5, 8), kinds)[:, : rng.integers(0, 9)]
    targets[:, rng.random(5) < 0.2] = 0
    directions, pairs = boundaries_of(standard, [rng.integers(0, 3, n) * 2], targets)
    assert np.isfinite(directions).all()
    assert all(standard[:, pair.features].std(0).all() for pair in pairs)
    assert all(len(set(pair.features)) == 2 for pair in pairs)
