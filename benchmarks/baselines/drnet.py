"""DRNet (Schwab et al., 2020), one for each category: a shared representation, and a head for each
stratum of the share that sees the share at every layer. Tunes weight decay and the epoch."""

import torch
from torch import Tensor

from benchmarks.baselines.logs import Logs, Policy
from benchmarks.baselines.networks import (
    Network,
    Stacked,
    best_network,
    peak_policy,
    representation,
    tensor,
)
from benchmarks.baselines.nuisance import relative

STRATA, WIDTH, HEAD = 5, 32, 8


class DRNet(Network):
    def __init__(self, logs: Logs) -> None:
        super().__init__()
        n = logs.t.shape[1]
        self.top = tensor(logs.share_range()[1]) + 1e-6
        self.represent = representation(n, logs.x.shape[1], WIDTH)
        self.hidden = Stacked(n, WIDTH + 1, STRATA * HEAD)
        self.out = Stacked(n, HEAD + 1, STRATA)

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        dose = (t / self.top).clamp(max=1).T[..., None]
        stratum = (dose * STRATA).long().clamp(max=STRATA - 1)
        centred = 2 * (dose * STRATA - stratum) - 1  # from -1 to 1 across the stratum
        heads = self.hidden(torch.cat([self.represent(x), centred], 2))
        own = heads.gather(2, stratum * HEAD + torch.arange(HEAD)).relu()
        return self.out(torch.cat([own, centred], 2)).gather(2, stratum)[..., 0]


def fit(logs: Logs) -> Policy:
    torch.manual_seed(0)
    network = best_network(DRNet(logs), relative(logs), decays=(0.1, 1.0), epochs=15)
    return peak_policy(network, logs)
