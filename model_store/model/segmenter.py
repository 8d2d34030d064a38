"""A user's segment, from their bins: the largest of some linear scores.

Each input is a function of one column's bin times a function of another's, so a boundary between
segments may be curved, oblique or an exclusive-or. `training/segments/` fits it.
"""

from typing import NamedTuple

import numpy as np

from model_store.arrays import Bins, Ints, Singles
from model_store.jit import kernel


class Segmenter(NamedTuple):
    columns: Ints  # (n_inputs, 2)
    values: Singles  # (n_inputs, 2, N_BINS)
    weights: Singles  # (n_inputs, n_segments)

    def assign(self, bins: Bins) -> None:
        """Write each user's segment, from 1, in the last column of (n_users, n_columns) bins."""
        _assign(bins, *self)


@kernel
def _assign(bins: Bins, columns: Ints, values: Singles, weights: Singles) -> None:
    scores = np.empty(weights.shape[1], np.float32)
    for user in bins:
        scores[:] = 0
        for j in range(len(columns)):
            value = values[j, 0, user[columns[j, 0]]] * values[j, 1, user[columns[j, 1]]]
            for s in range(len(scores)):
                scores[s] += value * weights[j, s]
        user[-1] = 1 + scores.argmax()
