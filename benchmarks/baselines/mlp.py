"""A multilayer perceptron on (x, t), then a search. Tunes weight decay and the epoch."""

import torch
from torch import Tensor, nn

from benchmarks.baselines.logs import Logs, Policy
from benchmarks.baselines.networks import Network, best_network, tensor
from benchmarks.baselines.nuisance import relative, usual_shares
from benchmarks.baselines.search import search
from model_store.arrays import Floats


class Perceptron(Network):
    def __init__(self, logs: Logs, width: int = 96) -> None:
        super().__init__()
        self.mean, self.spread = tensor(logs.t.mean(0)), tensor(logs.t.std(0))
        hidden = nn.Linear(logs.xt.shape[1], width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        self.layers = nn.Sequential(*hidden, nn.Linear(width, 1))

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        return self.layers(torch.cat([x, (t - self.mean) / self.spread], 1))[:, 0]


def fit(logs: Logs) -> Policy:
    torch.manual_seed(0)
    network = best_network(Perceptron(logs), relative(logs), decays=(0.03, 0.3, 1.5), epochs=40)
    _, usual = usual_shares(logs)

    def policy(x: Floats) -> Floats:
        users = tensor(x)
        return search(lambda t: network(users, tensor(t)).numpy(), usual(x), logs.share_range())

    return policy
