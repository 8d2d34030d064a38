"""What the features alone predict: a user's usual outcome and usual shares."""

from collections.abc import Callable

import lightgbm
import numpy as np

from benchmarks.baselines.logs import Logs, Policy
from model_store.arrays import Floats

QUIET = {"verbose": -1, "num_threads": 1, "force_col_wise": True, "max_bin": 63}


def relative(logs: Logs) -> Logs:
    """The outcome over the user's usual one, less 1 and with its far tail clipped. Activity
    multiplies watch time, so every baseline learns from this, as `curves` does."""
    usual, _ = _cross_fit(logs.x, logs.y[:, None] / logs.y.mean(), "poisson")
    ratio = logs.y / logs.y.mean() / usual[:, 0]
    return Logs(logs.x, logs.t, ratio.clip(max=max(3, np.quantile(ratio, 0.995))) - 1)


def usual_shares(logs: Logs) -> tuple[Floats, Policy]:
    """The usual shares of each logged row, and the policy that gives them to new users."""
    logged, predict = _cross_fit(logs.x, logs.t, "l2")
    return logged, lambda x: predict(x).clip(1e-4)


def _cross_fit(
    x: Floats, targets: Floats, objective: str
) -> tuple[Floats, Callable[[Floats], Floats]]:
    settings = QUIET | {"objective": objective, "num_leaves": 8, "learning_rate": 0.25}
    settings |= {"min_data_in_leaf": 50}
    halves = slice(0, None, 2), slice(1, None, 2)
    predicted, models = np.empty_like(targets), []
    for own, other in (halves, halves[::-1]):
        data = lightgbm.Dataset(x[own].copy(), params=settings).construct()
        unseen = data.create_valid(x[other].copy(), params=settings).construct()
        models.append([])
        for target in targets.T:
            data.set_label(target[own].copy())
            unseen.set_label(target[other].copy())
            stop = lightgbm.early_stopping(5, verbose=False)
            models[-1].append(lightgbm.train(settings, data, 100, [unseen], callbacks=[stop]))
        predicted[other] = _predict(models[-1], x[other].copy())
    return predicted, lambda new: (_predict(models[0], new) + _predict(models[1], new)) / 2


def _predict(models: list[lightgbm.Booster], x: Floats) -> Floats:
    return np.column_stack([model.predict(x, num_threads=1) for model in models])
