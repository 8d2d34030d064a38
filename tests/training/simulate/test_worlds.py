import numpy as np
import polars as pl
import pytest

from training.simulate.worlds import TEST_ROWS, WORLDS, draw, make, normalised, paper, score


@pytest.mark.parametrize("name", WORLDS)
def test_no_shares_beat_the_best(name):
    users = draw(WORLDS[name], 0, 500, 1)
    nearby = normalised(users.best + 0.01 * np.random.default_rng(0).random(users.best.shape))
    for shares in (users.best, users.logged, users.usual, nearby):
        np.testing.assert_allclose(shares.sum(1), 1)
        assert (users.value(shares) <= users.value(users.best) * (1 + 1e-9)).all()


def test_paper_follows_table_2():
    users = draw(paper, 0, 2000, 1)
    x = users.features
    first = (x["age"] < 45) & (x["edu"] >= 2) & (x["x_alpha"] >= 0.5)
    last = (x["age"] >= 45) & (x["edu"] < 2) & (x["x_alpha"] < 0.5)
    np.testing.assert_allclose(
        np.unique(users.best[first], axis=0), [[0.25, 0.25, 0.35, 0.05, 0.05, 0.05]]
    )
    np.testing.assert_allclose(
        np.unique(users.best[last], axis=0), [[0.05, 0.05, 0.05, 0.35, 0.25, 0.25]]
    )
    assert len(np.unique(users.best, axis=0)) == 8


def test_regret_left_runs_from_the_best_to_the_logs():
    users = draw(paper, 0, 500, 2)
    assert score(users, users.best)["regret_left"] == score(users, users.best)["mtse"] == 0
    assert score(users, users.logged)["regret_left"] == 1
    with pytest.raises(ValueError, match="sum to 1"):
        score(users, 2 * users.best)


def test_make_hides_the_test_users_shares(tmp_path):
    make(paper, tmp_path, rows=100)
    train, holdout, test = (
        pl.read_parquet(tmp_path / f"{n}.parquet") for n in ("train", "holdout", "test")
    )
    assert (
        train.columns
        == holdout.columns
        == [*test.columns, *(f"share_c{k}" for k in range(6)), "watch_time"]
    )
    assert not train.equals(holdout)
    assert len(test) == TEST_ROWS
