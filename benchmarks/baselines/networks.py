"""What the neural baselines share: one training loop, and a network for each category."""

import copy
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.baselines.logs import Logs, Policy, normalised_peaks
from model_store.arrays import Floats

BATCH = 256


class Network(nn.Module):
    """`forward(x, t)` predicts the outcome: once, or once for each category in the first axis."""

    def loss(self, x: Tensor, t: Tensor, y: Tensor) -> Tensor:
        return (self(x, t) - y).square().mean()


class Stacked(nn.Module):
    """A separate linear layer for each category, so that their networks train in one pass."""

    def __init__(self, n_categories: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(n_categories, inputs, outputs) / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(n_categories, 1, outputs))

    def forward(self, z: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, z.expand(len(self.weight), -1, -1), self.weight)


def representation(n_categories: int, inputs: int, width: int) -> nn.Module:
    first, second = Stacked(n_categories, inputs, width), Stacked(n_categories, width, width)
    return nn.Sequential(first, nn.ReLU(), second, nn.ReLU())


def tensor(values: Floats) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(values, np.float32))


def best_network(network: Network, logs: Logs, decays: Iterable[float], epochs: int) -> Network:
    """Train a copy under each weight decay, and keep the epoch with the least held-out error."""
    scaled = Logs(logs.x, logs.t, logs.y / logs.y.std())
    train, tune = ([tensor(a) for a in (part.x, part.t, part.y)] for part in scaled.split())
    runs = [_train(copy.deepcopy(network), train, tune, decay, epochs) for decay in decays]
    return min(runs, key=lambda run: run[0])[1].requires_grad_(False)


def _train(
    network: Network, train: list[Tensor], tune: list[Tensor], decay: float, epochs: int
) -> tuple[float, Network]:
    batch = min(BATCH, len(train[0]) // 32)
    optimiser = torch.optim.AdamW(network.parameters(), 6e-3, weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs)
    best = np.inf, network
    for _ in range(epochs):
        for rows in torch.randperm(len(train[0])).split(batch):
            optimiser.zero_grad()
            network.loss(*(column[rows] for column in train)).backward()
            optimiser.step()
        schedule.step()
        with torch.no_grad():
            batches = zip(*(column.split(4 * BATCH) for column in tune), strict=True)
            error = sum(float((network(x, t) - y).square().sum()) for x, t, y in batches)
        if error < best[0]:
            best = error, copy.deepcopy(network)
    return best


def peak_policy(network: Network, logs: Logs) -> Policy:
    grid = logs.share_grid()

    def policy(x: Floats) -> Floats:
        curves = [network(tensor(x), t.expand(len(x), -1)).T for t in tensor(grid)]
        return normalised_peaks(grid, torch.stack(curves).numpy())

    return policy
