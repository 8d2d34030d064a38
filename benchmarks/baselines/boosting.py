"""LightGBM on (x, t), then a search. Tunes the trees' size and number."""

import lightgbm
import numpy as np

from benchmarks.baselines.logs import Logs, Policy, Response
from benchmarks.baselines.nuisance import QUIET, relative, usual_shares
from benchmarks.baselines.search import search


def fit(logs: Logs) -> Policy:
    response = fit_response(relative(logs))
    _, usual = usual_shares(logs)
    return lambda x: search(lambda t: response(x, t), usual(x), logs.share_range())


def fit_response(logs: Logs, sizes: tuple[int, ...] = (15, 63)) -> Response:
    train, tune = logs.split()
    settings = QUIET | {"max_bin": 255, "learning_rate": 0.1, "feature_fraction": 0.8}
    data = lightgbm.Dataset(train.xt, train.y, params=settings)
    held_out = [data.create_valid(tune.xt, tune.y, params=settings)]

    def boost(leaves: int) -> lightgbm.Booster:
        stop = [lightgbm.early_stopping(20, verbose=False)]
        return lightgbm.train(
            settings | {"num_leaves": leaves}, data, 600, held_out, callbacks=stop
        )

    best = min(map(boost, sizes), key=lambda model: model.best_score["valid_0"]["l2"])
    tuned = settings | {"num_leaves": best.params["num_leaves"]}
    final = lightgbm.train(tuned, lightgbm.Dataset(logs.xt, logs.y), best.best_iteration)
    return lambda x, t: final.predict(np.hstack([x, t]), num_threads=1)
