"""DRNet (Schwab et al., 2020), one for each category: a shared representation, and a head for each
stratum of the share that sees the share at every layer. Tunes weight decay and the epoch."""

import torch
from torch import Tensor

from benchmarks.baselines.doses import HEAD, WIDTH, DoseNetwork, Stacked, fit_peaks
from benchmarks.baselines.logs import Logs, Policy

STRATA = 5


class DRNet(DoseNetwork):
    def __init__(self, logs: Logs) -> None:
        super().__init__(logs)
        self.hidden = Stacked(self.n, WIDTH + 1, STRATA * HEAD)
        self.out = Stacked(self.n, HEAD + 1, STRATA)

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        dose = self.dose(t)
        stratum = (dose * STRATA).long().clamp(max=STRATA - 1)
        centred = 2 * (dose * STRATA - stratum) - 1  # from -1 to 1 across the stratum
        heads = self.hidden(torch.cat([self.represent(x), centred], 2))
        own = heads.gather(2, stratum * HEAD + torch.arange(HEAD)).relu()
        return self.out(torch.cat([own, centred], 2)).gather(2, stratum)[..., 0]


def fit(logs: Logs) -> Policy:
    return fit_peaks(DRNet, logs)
