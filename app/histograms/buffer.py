"""The scores that a worker has seen since its last flush."""

import random
import time
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from app.histograms.backend import Name, Sample, pooled
from model_store.arrays import Floats
from model_store.recipe.tally import tally_of

RATE = 1_050_000  # scores a second that are kept without sampling
BURST = 2 * RATE  # the most that are kept at once, after a quieter time
_TIER = 2**17  # scores kept at one sampling rate, before the rate falls to an eighth


class Buffer:
    """Once full it keeps one score in 8, then in 64, and so on, and counts each as that many. Every
    score of a request has the same chance, so the counts stay unbiased."""

    def __init__(self, room: int = BURST) -> None:
        self._scores: dict[tuple[Name, int], list[bytes]] = defaultdict(list)  # each a request's
        self._room, self._opened = room, time.monotonic()

    def successor(self) -> "Buffer":
        """The next buffer. Its room is a token bucket, which refills at RATE up to BURST."""
        earned = int(RATE * (time.monotonic() - self._opened))
        return Buffer(min(max(self._room, 0) + earned, BURST))

    def add(self, names: Sequence[Name], scores: Floats) -> int:
        """Returns how many of the scores the sampling left out."""
        stride, kept = 1, scores
        if self._room <= 0:
            stride = 8 << 3 * (-self._room // _TIER)
            kept = scores[int(random.random() * stride) :: stride]
        if len(kept):
            self._room -= len(kept)
            copy = kept.tobytes()
            for name in names:
                self._scores[name, stride].append(copy)
        return len(scores) - len(kept)

    def samples(self) -> dict[Name, Sample]:
        samples: dict[Name, Sample] = {}
        for (name, stride), requests in self._scores.items():
            sample = Sample(tally_of(np.frombuffer(b"".join(requests)), stride), len(requests))
            samples[name] = pooled([samples[name], sample]) if name in samples else sample
        return samples
