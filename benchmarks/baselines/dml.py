"""Double machine learning (Chernozhukov et al., 2018) on the powers of each category's share, with
effects linear in the features. Tunes each category's highest power, and a ridge penalty."""

import numpy as np
from econml.dml import DML
from sklearn.linear_model import Ridge, RidgeCV

from benchmarks.baselines.logs import Logs, Policy, normalised_peaks
from benchmarks.baselines.nuisance import relative, usual_shares
from model_store.arrays import Floats


def fit(logs: Logs) -> Policy:
    logs = relative(logs)
    usual, _ = usual_shares(logs)
    grid = logs.share_grid()
    fitted = [_fit_category(logs, k, usual[:, k], grid[:, k]) for k in range(grid.shape[1])]

    def policy(x: Floats) -> Floats:
        curves = [powers @ model.const_marginal_effect(x).T for model, powers in fitted]
        return normalised_peaks(grid, np.stack(curves, 2))

    return policy


def _fit_category(logs: Logs, k: int, usual: Floats, grid: Floats) -> tuple[DML, Floats]:
    """The best model of category k, and the powers of the grid that its effects multiply."""

    def powers(shares: Floats, degree: int) -> Floats:
        dose = 2 * shares.clip(max=grid[-1]) / (grid[-1] + 1e-9) - 1
        return np.polynomial.legendre.legvander(dose, degree)[:, 1:]

    def attempt(degree: int) -> tuple[float, DML, Floats]:
        # Boosted usual shares as controls make a linear first stage as good as a boosted one.
        columns = {"Y": logs.y, "T": powers(logs.t[:, k], degree), "X": logs.x}
        columns["W"] = powers(usual, 3)
        final = RidgeCV(np.geomspace(1, 1e4, 5), fit_intercept=False)
        model = DML(model_y=Ridge(), model_t=Ridge(), model_final=final, random_state=0)
        cut = len(logs.split()[0].y)
        model.fit(**{name: column[:cut] for name, column in columns.items()}, inference=None)
        error = model.score(**{name: column[cut:] for name, column in columns.items()})
        return error, model, powers(grid, degree)

    return min(map(attempt, (2, 3)), key=lambda result: result[0])[1:]
