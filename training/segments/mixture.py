"""A mixture of linear responses, in which a softmax of some inputs gives each row's memberships."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from model_store.arrays import Singles
from training.dataset.responses import Responses

N_SEGMENTS = 24  # at the start; the penalty empties those that are not needed
NOISE = 0.8  # the outcome's variance within a segment
KNEE = 0.5  # an input costs KNEE · log(1 + |its weights| / KNEE)
BATCH = 512
RATES = 0.12, 0.008  # Adam's, for the weights and for the responses


class Mixture(NamedTuple):
    weights: Singles  # (n_segments, n_inputs) the first input is a constant
    responses: Singles  # (n_segments, n_directions)

    def memberships(self, x: Singles) -> Singles:
        """(n_segments, n_rows). The floor keeps clear of subnormal numbers, which are slow."""
        logits = self.weights @ x.T
        raised = np.exp(np.maximum(logits - logits.max(0), -20))
        return np.asarray(raised / raised.sum(0))

    def predict(self, x: Singles, shares: Singles) -> Singles:
        return np.asarray(np.vecdot(self.memberships(x).T @ self.responses, shares))


def fit_mixture(x: Singles, data: Responses, steps: int, penalty: float, rng: Generator) -> Mixture:
    """Raise the penalised likelihood by Adam, from a random start. The penalty is concave, so it
    drops weak inputs and still lets strong ones make a boundary sharp."""
    weights = rng.normal(0, 0.3 / np.sqrt(x.shape[1]), (N_SEGMENTS, x.shape[1]))
    responses = rng.normal(0, 0.2, (N_SEGMENTS, data.shares.shape[1]))
    mixture = Mixture(weights.astype(np.float32), responses.astype(np.float32))
    moments = [np.zeros((2, *array.shape), np.float32) for array in mixture]
    for step, rows in enumerate(rng.integers(len(x), size=(steps, BATCH)), 1):
        batch = x.take(rows, 0), data.shares.take(rows, 0), data.outcome.take(rows)
        gradients = _gradients(mixture, *batch, penalty * len(x) ** -0.75)
        pace = min(1, 2.02 - 2 * step / steps) * (1 - 0.99**step) ** 0.5
        for array, gradient, (mean, square), rate in zip(
            mixture, gradients, moments, RATES, strict=True
        ):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            array -= rate * pace * mean / (np.sqrt(square) + 1e-8)
    return mixture


def _gradients(
    mixture: Mixture, x: Singles, shares: Singles, outcome: Singles, penalty: float
) -> Mixture:
    errors, prior = mixture.responses @ shares.T - outcome, mixture.memberships(x)
    posterior = prior * np.exp(errors * errors * (-0.5 / NOISE)) + 1e-12
    posterior /= posterior.sum(0)
    norms = np.sqrt((mixture.weights**2).sum(0))
    shrinkage = penalty / ((norms + 0.01) * (1 + norms / KNEE))
    shrinkage[0] = 0
    return Mixture(
        (prior - posterior) @ x / len(x) + shrinkage * mixture.weights,
        (posterior * errors) @ shares / len(x),
    )
