"""The kernels of boosting, each beside a plain NumPy twin."""

import numpy as np
import pytest

from model_store.model.encoder import N_BINS
from tests.training.boosting.problems import root_histograms, shard_of
from training.boosting import sums
from training.boosting.outliers import winsorise
from training.boosting.parts import Splits, lookup_on


@pytest.fixture
def shard():
    rng, n = np.random.default_rng(0), 3000
    return shard_of(rng.integers(0, 6, (n, 3)), rng.normal(size=(n, 2, 3)), rng.normal(size=n))


def test_histograms_sum_a_subsample(shard):
    heads, rows = shard.state, np.random.default_rng([0, 0]).random(3000, np.float32) < 0.5
    design, residuals = heads.design[rows], heads.residuals[rows, :, None]
    lanes = np.concatenate([design * residuals, (design**2).sum(2, keepdims=True)], 2)
    one_hot = np.eye(N_BINS)[shard.bins[rows]]
    expected = np.einsum("icb,ihl->hcbl", one_hot, lanes)
    np.testing.assert_allclose(root_histograms(shard)[:, 0], expected, atol=1e-2)

    stump = Splits(np.array([2], np.int32), np.array([0b110], np.uint64))
    right = np.isin(shard.bins[rows, 2], [1, 2])
    found = sums.histograms(shard, np.array([1]), np.array([0]), [stump], np.array([0]))
    expected = np.einsum("icb,il->cbl", one_hot[right], lanes[right, 1])
    np.testing.assert_allclose(found[0, 0], expected, atol=1e-2)


@pytest.mark.parametrize("n_heads", [3, 4, 9])
def test_heads_under_one_tree_get_the_histograms_that_each_gets_alone(n_heads):
    rng, n = np.random.default_rng(n_heads), 999
    design = rng.normal(size=(n, n_heads, 3))
    shard = shard_of(rng.integers(0, 6, (n, 3)), design, rng.normal(size=n))
    root_histograms(shard)
    tree = Splits(np.array([2, 0, 1], np.int32), np.array([0b110, 0b11, 0b10101], np.uint64))
    which, nodes = rng.permutation(n_heads), np.arange(2)
    alone = [sums.histograms(shard, h[None], np.array([0]), [tree], nodes)[0] for h in which]
    np.testing.assert_array_equal(sums.histograms(shard, which, 0 * which, [tree], nodes), alone)


def test_leaf_sums_are_the_normal_equations_of_each_leaf(shard):
    (found,) = sums.leaf_sums(shard, np.array([1]), np.array([0]), [lookup_on(2)])
    rows = shard.bins[:, 2] == 4
    design, residuals = shard.state.design[rows, 1], shard.state.residuals[rows, 0]
    np.testing.assert_allclose(found[4, :, :3], design.T @ design, atol=1e-3)
    np.testing.assert_allclose(found[4, :, 3], design.T @ residuals, atol=1e-3)


def test_step_sums_predict_what_adding_the_leaves_does(shard):
    heads, which = shard.state, np.arange(2)
    sums.leaf_sums(shard, which, which, [lookup_on(2), lookup_on(0)])
    leaves = np.random.default_rng(1).normal(size=(2, N_BINS, 3)).astype(np.float32)
    before, (slope, curvature) = (
        (heads.residuals**2).sum(),
        sums.step_sums(shard, which, which, leaves),
    )
    sums.add_leaves(shard, which, which, leaves)
    np.testing.assert_array_equal(heads.outputs[:, 1], leaves[1, shard.bins[:, 0]])
    assert (heads.residuals**2).sum() == pytest.approx(before - 2 * slope + curvature, rel=1e-4)


def test_winsorising_clips_an_outlier_but_not_a_rare_success():
    assert winsorise(np.r_[np.random.default_rng(4).normal(size=999), 100]).max() < 3
    rare = np.r_[np.full(990, -1.0), np.full(10, 99.0)]
    np.testing.assert_array_equal(winsorise(rare), rare)
