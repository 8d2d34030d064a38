"""OCMD (Bertsimas and McCord, 2018): maximise a linear model's prediction less λ standard errors,
a second-order cone program. The model crosses features with shares, so its policy is personal.
Tunes the Lasso's penalty (down to least squares), and λ against outcomes that LightGBM imputes."""

import cvxpy
import numpy as np
from scipy.sparse import block_diag
from sklearn.linear_model import lasso_path

from benchmarks.baselines.boosting import fit_response
from benchmarks.baselines.logs import Logs, Policy
from benchmarks.baselines.nuisance import relative
from model_store.arrays import Floats


def fit(logs: Logs) -> Policy:
    logs = relative(logs)
    train, tune = logs.split()
    slopes, covariance = _regress(train, tune)

    def policy(x: Floats, caution: float) -> Floats:
        terms = _with_intercept(x)
        variances = np.einsum("ia,akbl,ib->ikl", terms, covariance, terms, optimize=True)
        return _solve(terms @ slopes, caution * np.linalg.cholesky(variances).mT)

    impute, users = fit_response(logs, sizes=(15,)), tune.x[:150]
    best = max(np.geomspace(1, 243, 6), key=lambda c: impute(users, policy(users, c)).mean())
    return lambda x: policy(x, best)


def _with_intercept(x: Floats) -> Floats:
    return np.column_stack([np.ones(len(x)), x])


def _crossed(logs: Logs) -> Floats:
    return (_with_intercept(logs.x)[:, :, None] * logs.t[:, None]).reshape(len(logs.y), -1)


def _regress(train: Logs, tune: Logs) -> tuple[Floats, Floats]:
    """Coefficients, (n_terms, n_categories), and their covariance, which has that shape twice."""
    design = _crossed(train)
    gram = design.T @ design
    precision = np.linalg.inv(gram + 1e-2 * np.eye(len(gram)))
    _, path, _ = lasso_path(design, train.y, alphas=8, eps=1e-2, precompute=gram, tol=1e-2)
    fits = np.column_stack([path, precision @ (design.T @ train.y)])
    errors = np.square(_crossed(tune) @ fits - tune.y[:, None]).mean(0)
    shape = (-1, train.t.shape[1])
    slopes = fits[:, errors.argmin()].reshape(shape)
    return slopes, errors.min() * precision.reshape(slopes.shape * 2)


def _solve(gains: Floats, risks: Floats) -> Floats:
    """For each user, the shares t that maximise gains·t - |risks·t|."""
    t = cvxpy.Variable(gains.shape, nonneg=True)
    spread = (block_diag(risks, "csr") @ t.flatten("C")).reshape(gains.shape, "C")
    objective = cvxpy.sum(cvxpy.multiply(gains, t)) - cvxpy.sum(cvxpy.norm(spread, axis=1))
    cvxpy.Problem(cvxpy.Maximize(objective), [cvxpy.sum(t, axis=1) == 1]).solve(cvxpy.CLARABEL)
    shares = t.value.clip(0)
    return shares / shares.sum(1, keepdims=True)
