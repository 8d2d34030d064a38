"""Each baseline on a case that it should solve."""

import importlib

import numpy as np
import polars as pl
import pytest

from benchmarks.baselines.logs import Logs, normalised_peaks, standardised
from benchmarks.baselines.search import search

TASTES = np.array([[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]])


def baseline(name):
    for peer in ("cvxpy", "econml", "lightgbm"):
        pytest.importorskip(peer)
    pytest.importorskip("torch").set_num_threads(1)
    return importlib.import_module(f"benchmarks.baselines.{name}")


def two_tastes(response):
    """Logs of random shares, in which one feature gives the taste and another the activity."""
    rng = np.random.default_rng(0)
    taste, t = rng.integers(0, 2, 4000), rng.dirichlet([1, 1, 1], 4000)
    x = np.column_stack([2.0 * taste - 1, rng.normal(size=4000)])
    y = np.exp(0.2 * x[:, 1]) * response(t, TASTES[taste]) * rng.lognormal(0, 0.02, 4000)
    return Logs(x, t, y), x[:100], TASTES[taste[:100]]


@pytest.mark.parametrize(
    "name", ["boosting", "causal_forest", "dml", "drnet", "mlp", "ope", "vcnet"]
)
def test_finds_each_groups_peak(name):
    logs, users, best = two_tastes(lambda t, best: 2 - np.square(t - best).sum(1))
    shares = baseline(name).fit(logs)(users)
    np.testing.assert_allclose(shares.sum(1), 1, atol=1e-6)
    assert np.square(shares - best).sum(1).mean() < 0.025  # one mix for all has 0.125


def test_ocmd_finds_each_groups_corner_of_a_linear_response():
    logs, users, best = two_tastes(lambda t, best: 1 + (t * best).sum(1))
    shares = baseline("ocmd").fit(logs)(users)
    assert shares[np.arange(100), best.argmax(1)].min() > 0.95


def test_search_climbs_to_each_users_peak():
    start, anywhere = np.full((2, 3), 1 / 3), np.array([[0.0] * 3, [1.0] * 3])
    found = search(lambda t: -np.abs(t - TASTES).sum(1), start, anywhere)
    np.testing.assert_allclose(found, TASTES, atol=0.01)


def test_peaks_are_normalised_as_in_the_papers_example():
    grid = np.linspace(np.zeros(4), np.ones(4), 11)
    curves = -np.abs(grid - [0.8, 0.2, 0.6, 0.4])[:, None]
    np.testing.assert_allclose(normalised_peaks(grid, curves), [[0.4, 0.1, 0.3, 0.2]])


def test_text_and_missing_features_become_numbers():
    x = standardised(pl.DataFrame({"age": [10, None, 30], "city": ["x", "y", "x"]}))
    np.testing.assert_allclose(x[:, 0], [-1, 0, 1])
    assert np.sign(x[:, 1:]).tolist() == [[1, -1], [-1, 1], [1, -1]]
