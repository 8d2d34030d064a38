"""The best shares under a fitted response, by an evolution strategy: it needs no gradients, and
averaging the best candidates keeps it off the response's spikes."""

from collections.abc import Callable

import numpy as np

from model_store.arrays import Floats


def search(
    value: Callable[[Floats], Floats], start: Floats, share_range: Floats, candidates: int = 24
) -> Floats:
    """Improve on `start`, (n_users, n_categories). `value` scores one mix for each user."""
    rng = np.random.default_rng(0)
    roots = np.sqrt(start)
    for spread in np.geomspace(0.12, 0.01, 16):
        steps = rng.normal(0, spread, (candidates // 2, *roots.shape))
        mixes = _allowed(roots + np.concatenate([steps, -steps]), share_range)
        best = np.argsort([-value(mix) for mix in mixes], axis=0)[: candidates // 4]
        roots = np.sqrt(np.take_along_axis(mixes, best[..., None], 0)).mean(0)
    return _allowed(roots, share_range)


def _allowed(roots: Floats, share_range: Floats) -> Floats:
    shares = (roots.clip(0) ** 2).clip(*share_range) + 1e-9
    return shares / shares.sum(-1, keepdims=True)
