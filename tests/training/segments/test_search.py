from dataclasses import replace

import numpy as np
import pytest

from model_store.model.encoder import N_BINS
from model_store.model.format import pack, unpack
from model_store.model.manifest import BadModelError, read_manifest
from tests.training.segments.rings import ring_of, ring_rows
from tests.training.worlds import logs_of, model_of, users_of
from training.dataset.inputs import matrix_of, products
from training.dataset.responses import responses_of


@pytest.fixture(scope="module")
def model():
    return model_of(ring_rows())


def test_new_users_on_either_side_of_a_curved_boundary_get_their_own_category(model):
    x = ring_rows(seed=1).numbers
    segments, truth = model.encoder.bins(x)[:, -1], ring_of(x)
    agreeing = sum(np.bincount(truth[segments == s]).max() for s in np.unique(segments))
    assert agreeing > 0.93 * len(x)
    assert (model.shares(x).argmax(1) == truth).mean() > 0.93


def test_a_segment_is_the_largest_of_the_linear_scores(model):
    x = ring_rows(500, seed=2).numbers
    x[::7, 1] = np.nan
    bins, (columns, values, weights) = model.encoder.bins(x), model.encoder.segmenter
    inputs = matrix_of(list(zip(columns, values, strict=True)), bins.T)
    assert bins[:, -1].tolist() == (1 + (inputs @ weights).argmax(1)).tolist()


@pytest.mark.parametrize("world", ["placebo", "steered", "taste"])
def test_confounding_and_gradual_tastes_are_not_taken_for_segments(world):
    assert model_of(logs_of(users_of(world, 20_000)), trees=1).encoder.segmenter is None


def test_a_table_in_several_shards_gets_the_column_in_each():
    model, x = model_of(ring_rows(120_000), trees=16), ring_rows(seed=1).numbers
    assert model.encoder.segmenter
    assert (model.shares(x).argmax(1) == ring_of(x)).mean() > 0.93


def test_only_a_model_with_segments_takes_the_newer_format(model):
    manifest, arrays = pack(model)
    loaded, x = unpack(read_manifest(manifest, arrays), arrays, "v1"), ring_rows(99).numbers
    np.testing.assert_array_equal(loaded.shares(x), model.shares(x))
    plain, _ = pack(model_of(ring_rows(500)))
    assert [read_manifest(text).format_version for text in (manifest, plain)] == [3, 1]


@pytest.mark.parametrize(
    ("field", "spoil"),
    [
        ("columns", lambda columns, last: 0 * columns + last),
        ("values", lambda values, _: values[..., 1:]),
        ("weights", lambda weights, _: weights[1:]),
        ("weights", lambda weights, _: np.ones((len(weights), N_BINS), np.float32)),
    ],
)
def test_a_segmenter_that_would_read_out_of_bounds_is_refused(model, field, spoil):
    encoder, segmenter = model.encoder, model.encoder.segmenter
    spoilt = segmenter._replace(**{field: spoil(getattr(segmenter, field), len(encoder.edges) - 1)})
    with pytest.raises(BadModelError, match=f"segmenter.{field}"):
        pack(replace(model, encoder=encoder._replace(segmenter=spoilt)))


def test_an_exclusive_or_of_two_texts_becomes_an_input():
    rng = np.random.default_rng(0)
    by_column = rng.integers(1, 7, (5, 8000), dtype=np.uint8)
    agree = 2.0 * (by_column[1] % 2 == by_column[3] % 2) - 1
    scores = (0.2 * agree + rng.normal(size=(3, 8000))).astype(np.float32)
    found = products(by_column, np.ones(5, bool), scores)
    assert {own.columns for own in found} == {(1, 3)}
    assert abs(np.corrcoef(matrix_of(found, by_column)[:, -1], agree)[0, 1]) > 0.99


@pytest.mark.parametrize("shares_decide_who_comes", [False, True])
def test_zeros_are_left_out_only_where_they_are_noise(shares_decide_who_comes):
    rng, rows = np.random.default_rng(3), ring_rows(6000)
    liked, luck = rows.shares[:, 0], rng.random(6000)
    if shares_decide_who_comes:
        outcome = (luck < 0.3 + liked) * rng.lognormal(size=6000)
    else:
        outcome = (luck < 0.6) * (1 + liked + 0.1 * rng.normal(size=6000))
    kept = responses_of(rows.numbers, [], np.c_[rows.shares, outcome]).rows
    assert len(kept) == (6000 if shares_decide_who_comes else np.count_nonzero(outcome))
