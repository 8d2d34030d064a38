"""EconML's causal forest on (t, t²), with the usual shares partialled out, then a search.
Tunes the leaves' size on small forests."""

import numpy as np
from econml.grf import CausalForest
from sklearn.linear_model import Ridge

from benchmarks.baselines.logs import Logs, Policy
from benchmarks.baselines.nuisance import relative, usual_shares
from benchmarks.baselines.search import search
from model_store.arrays import Floats


def fit(logs: Logs) -> Policy:
    logged_usual, usual = usual_shares(logs)
    doses, controls = _powers(logs.t), _powers(logged_usual)
    doses -= Ridge(1e-3).fit(controls, doses).predict(controls)
    residuals = Logs(logs.x, doses, relative(logs).y)
    train, tune = residuals.split()

    def error(leaf: int) -> float:
        effects = _grow(train, leaf, trees=8).predict(tune.x)
        return np.square(tune.y - (effects * tune.t).sum(1)).mean()

    forest = _grow(residuals, min((50, 200, 800), key=error), trees=48)

    def policy(x: Floats) -> Floats:
        effects = forest.predict(x)
        return search(lambda t: (effects * _powers(t)).sum(1), usual(x), logs.share_range())

    return policy


def _powers(t: Floats) -> Floats:
    return np.hstack([t[:, 1:], t**2])  # the first share is one less the others


def _grow(logs: Logs, leaf: int, trees: int) -> CausalForest:
    settings = {"criterion": "het", "max_features": 0.5, "inference": False, "n_jobs": 1}
    forest = CausalForest(trees, min_samples_leaf=leaf, random_state=0, **settings)
    return forest.fit(logs.x, logs.t, logs.y)
