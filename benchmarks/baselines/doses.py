"""What DRNet and VCNet share. Each takes one treatment, so each category gets its own network."""

import torch
from torch import Tensor, nn

from benchmarks.baselines.logs import Logs, Policy, normalised_peaks
from benchmarks.baselines.networks import Network, best_network, tensor
from benchmarks.baselines.nuisance import relative
from model_store.arrays import Floats

WIDTH, HEAD = 32, 8


class Stacked(nn.Module):
    """A separate linear layer for each category, so that their networks train in one pass."""

    def __init__(self, n_categories: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(n_categories, inputs, outputs) / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(n_categories, 1, outputs))

    def forward(self, z: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, z.expand(len(self.weight), -1, -1), self.weight)


class DoseNetwork(Network):
    def __init__(self, logs: Logs) -> None:
        super().__init__()
        self.n = n = logs.t.shape[1]
        self.top = tensor(logs.share_range()[1]) + 1e-6
        first, second = Stacked(n, logs.x.shape[1], WIDTH), Stacked(n, WIDTH, WIDTH)
        self.represent = nn.Sequential(first, nn.ReLU(), second, nn.ReLU())

    def dose(self, t: Tensor) -> Tensor:
        """(n_categories, n_users, 1), from 0 to 1."""
        return (t / self.top).clamp(max=1).T[..., None]


def fit_peaks(kind: type[DoseNetwork], logs: Logs) -> Policy:
    torch.manual_seed(0)
    network = best_network(kind(logs), relative(logs), decays=(0.1, 1.0), epochs=15)
    grid = logs.share_grid()

    def policy(x: Floats) -> Floats:
        curves = [network(tensor(x), t.expand(len(x), -1)).T for t in tensor(grid)]
        return normalised_peaks(grid, torch.stack(curves).numpy())

    return policy
