import numpy as np

from model_store.model.features import Feature
from training.dataset.binning import fit_encoder


def numeric(n):
    return tuple(Feature(f"x{f}") for f in range(n))


def test_bins_keep_the_order_of_values_and_set_missing_ones_apart():
    values = np.sort(np.r_[np.random.default_rng(0).lognormal(0, 3, 5000), np.zeros(5000)])
    encoder, _ = fit_encoder(numeric(1), values[:, None], values[:, None])
    bins = encoder.bins(values[:, None])[:, 0].astype(int)
    assert np.all(np.diff(bins) >= 0)
    assert len(np.unique(bins)) > 55
    assert encoder.bins(np.array([[np.nan], [np.inf], [-1e300]]))[:, 0].tolist() == [0, 0, 1]


def test_each_of_many_levels_has_a_bin_of_its_own():
    codes = np.r_[np.arange(150.0), np.nan][:, None]
    encoder, _ = fit_encoder(
        (Feature("city", tuple(map(str, range(150)))),), codes, np.ones((151, 1))
    )
    bins = encoder.bins(codes)
    assert encoder.unordered.tolist() == [True] * 3
    assert len(np.unique(bins, axis=0)) == 151
    assert (bins > 0).sum(1).tolist() == [1] * 150 + [0]


def test_a_product_is_derived_only_where_it_explains_something():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(5000, 6)), rng.normal(size=(5000, 1))
    assert len(fit_encoder(numeric(6), x, noise + x[:, :1])[0].sources) == 6
    product = x[:, 1] * x[:, 4]
    encoder, _ = fit_encoder(numeric(6), x, noise + product[:, None])
    assert encoder.pairs.tolist() == [[1, 4]]
    assert np.corrcoef(encoder.bins(x)[:, 6], product.argsort().argsort())[0, 1] > 0.99


def test_clusters_become_a_column_of_levels():
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 4, 4000)
    x = 3 * rng.normal(size=(4, 12))[truth] + rng.normal(size=(4000, 12))
    encoder, _ = fit_encoder(numeric(12), x, rng.normal(size=(4000, 1)))
    labels = encoder.bins(x)[:, -1]
    assert encoder.unordered[-1]
    assert all(len(set(truth[labels == label])) == 1 for label in np.unique(labels))
