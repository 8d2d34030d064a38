"""The scores that a worker has seen since its last flush."""

import random
from collections import defaultdict

import numpy as np

from app.histograms.store import Name
from app.histograms.tally import Tally, tally_of
from model_store.arrays import Floats

WHOLE = 2**21  # scores kept without sampling: two seconds' worth, at a million a second
_TIER = 2**18  # scores kept at each further rate, an eighth of the one before


class Buffer:
    """Once full it keeps one score in 8, then in 64, and so on, and counts each as that many. Every
    score of a request has the same chance, so the counts stay unbiased."""

    def __init__(self) -> None:
        self._scores: dict[tuple[Name, int], bytearray] = defaultdict(bytearray)
        self._kept = 0

    def add(self, names: list[Name], scores: Floats) -> int:
        """Returns how many of the scores were passed over."""
        stride, kept = 1, scores
        if self._kept >= WHOLE:
            stride = 8 << 3 * ((self._kept - WHOLE) // _TIER)
            kept = scores[random.randrange(stride) :: stride].copy()
        if len(kept):
            self._kept += len(kept)
            for name in names:
                self._scores[name, stride] += kept.data
        return len(scores) - len(kept)

    def tallies(self) -> dict[Name, list[Tally]]:
        tallies = defaultdict(list)
        for (name, stride), scores in self._scores.items():
            tallies[name].append(tally_of(np.frombuffer(scores), stride))
        return tallies
