"""What the neural baselines share: one training loop."""

import copy
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.baselines.logs import Logs
from model_store.arrays import Floats

BATCH = 256


class Network(nn.Module):
    """`forward(x, t)` predicts the outcome: once, or once for each category in the first axis."""

    def loss(self, x: Tensor, t: Tensor, y: Tensor) -> Tensor:
        return (self(x, t) - y).square().mean()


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
