"""Kernel off-policy optimisation (Kallus and Zhou, 2018): the softmax-linear policy with the best
self-normalised estimate under a product of Epanechnikov kernels. Tunes the bandwidth, the clipping
of inverse propensities and the number of steps, against outcomes that LightGBM imputes."""

import copy
from collections.abc import Iterator
from itertools import chain, product, starmap

import numpy as np
import torch
from torch import nn

from benchmarks.baselines.boosting import fit_response
from benchmarks.baselines.logs import Logs, Policy
from benchmarks.baselines.networks import tensor
from benchmarks.baselines.nuisance import relative, usual_shares
from model_store.arrays import Floats

BANDWIDTHS = 0.75, 1.25, 2.0, 3.5  # in standard deviations of each share
CLIPS = 0.1, 0.7  # quantiles of the inverse propensities
STEPS = 10, 30, 60, 120


def fit(logs: Logs) -> Policy:
    torch.manual_seed(0)
    logs = relative(logs)
    train, tune = logs.split()
    x, t, y, spread = map(tensor, (train.x, train.t, train.y, train.t.std(0)))
    rarity = tensor(_negative_log_density(logs.t - usual_shares(logs)[0]))

    def optimise(bandwidth: float, clip: float) -> Iterator[Policy]:
        log_weights = rarity.clamp(max=rarity.quantile(clip))
        linear = nn.Linear(x.shape[1], t.shape[1])
        linear.weight.data, linear.bias.data = 0 * linear.weight.data, t.mean(0).log()
        optimiser = torch.optim.Adam(linear.parameters(), 0.015, maximize=True)
        for step in range(1, STEPS[-1] + 1):
            rows = torch.randint(len(y), (4096,))
            away = (linear(x[rows]).softmax(1) - t[rows]) / (bandwidth * spread)
            log_kernel = (1 - away.square()).clamp(min=1e-6).log().sum(1)
            optimiser.zero_grad()
            ((log_kernel + log_weights[rows]).softmax(0) @ y[rows]).backward()
            optimiser.step()
            if step in STEPS:
                yield _policy_of(copy.deepcopy(linear).requires_grad_(False))

    # A kernel cannot be the judge: estimates under different bandwidths do not compare.
    impute, users = fit_response(logs, sizes=(15,)), tune.x[:500]
    policies = chain.from_iterable(starmap(optimise, product(BANDWIDTHS, CLIPS)))
    return max(policies, key=lambda policy: impute(users, policy(users)).mean())


def _policy_of(linear: nn.Linear) -> Policy:
    return lambda x: linear(tensor(x)).double().softmax(1).numpy()


def _negative_log_density(residuals: Floats) -> Floats:
    """Up to a constant, for normal residuals on the plane where shares sum to one."""
    free = residuals[:, 1:]
    return (free @ np.linalg.pinv(np.atleast_2d(np.cov(free.T))) * free).sum(1) / 2
