"""The best one mix for all users: what a platform gets without personal shares."""

import numpy as np

from model_store.arrays import Floats
from training.simulate.worlds import Users, normalised


def best_single_mix(users: Users) -> Floats:
    """Found by climbing the true value, so it is more than any method could learn from logs."""

    def mean_value(mix: Floats) -> float:
        return users.value(np.broadcast_to(mix, users.best.shape)).mean()

    starts = normalised(np.vstack([users.best.mean(0), users.best[:20]]))
    mix, units = max(starts, key=mean_value), np.eye(starts.shape[1])
    for step in 0.1 * 0.5 ** np.arange(7):
        while True:
            moves = normalised(np.vstack([mix + step * units, mix - step * units]).clip(0))
            if mean_value(move := max(moves, key=mean_value)) <= mean_value(mix) * (1 + 1e-7):
                break
            mix = move
    return np.broadcast_to(mix, users.best.shape)
