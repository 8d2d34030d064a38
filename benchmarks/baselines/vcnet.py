"""VCNet (Nie et al., 2021), one for each category: a head whose weights are quadratic splines in
the share, beside a head for the share's density. Tunes weight decay and the epoch.

Its targeted regularisation corrects the population's mean curve, which no policy here reads.
"""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from benchmarks.baselines.doses import HEAD, WIDTH, DoseNetwork, Stacked, fit_peaks
from benchmarks.baselines.logs import Logs, Policy

SPLINES, DENSITY_BINS = 5, 10


class VCNet(DoseNetwork):
    def __init__(self, logs: Logs) -> None:
        super().__init__(logs)
        self.hidden = Stacked(self.n, WIDTH, SPLINES * HEAD)
        self.out = Stacked(self.n, HEAD, SPLINES)
        self.density = Stacked(self.n, WIDTH, DENSITY_BINS)

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        return self._outcome(self.represent(x), self.dose(t))

    def loss(self, x: Tensor, t: Tensor, y: Tensor) -> Tensor:
        z, dose = self.represent(x), self.dose(t)
        bins = (dose[..., 0] * DENSITY_BINS).long().clamp(max=DENSITY_BINS - 1)
        surprise = cross_entropy(self.density(z).transpose(1, 2), bins)
        return (self._outcome(z, dose) - y).square().mean() + 0.5 * surprise

    def _outcome(self, z: Tensor, dose: Tensor) -> Tensor:
        # B-splines with knots at 1/3 and 2/3 span the same curves as the original's powers.
        away = (3 * dose + 0.5 - torch.arange(SPLINES)).abs()
        basis = (1.5 - away).relu().square() / 2 - 1.5 * (0.5 - away).relu().square()
        hidden = (self.hidden(z).unflatten(2, (SPLINES, HEAD)) * basis[..., None]).sum(2).relu()
        return (self.out(hidden) * basis).sum(2)


def fit(logs: Logs) -> Policy:
    return fit_peaks(VCNet, logs)
