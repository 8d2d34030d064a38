"""Do categories add to the outcome, or multiply it? Held-out rows decide."""

import numpy as np

from model_store.arrays import Singles
from training.curves import heads
from training.curves.member import Recipe, Setting, learn, show
from training.curves.sums import tamed
from training.curves.usual import Usual
from training.rows import LocalShards, Shard

PILOT_ROWS = 24_000


def likely_links(setting: Setting, sample: Shard, usual: Usual, seed: int) -> list[bool]:
    """The values of `log_link` that a short trial of each cannot rule out, the better first."""
    held_out = sample.users // 10 % 3 == 0
    if not usual.scale.multiplies or min(held_out.sum(), (~held_out).sum()) < 100:
        return [False]
    fitting, judging = (
        setting._replace(shards=LocalShards([sample.only(rows)]), n_rows=len(rows))
        for rows in (np.flatnonzero(side)[:PILOT_ROWS] for side in (~held_out, held_out))
    )
    for side in (fitting, judging):
        side.shards.map(heads.place, usual, setting.grid)

    def errors(log_link: bool) -> Singles:
        member = learn(fitting, Recipe(log_link, True, [seed], most_turns=2))
        judging.shards.map(heads.start, log_link, member.forest())
        show(judging, member)
        return judging.shards.map(_errors)[0]

    adding, multiplying = tamed(np.concatenate([errors(False), errors(True)])).reshape(2, -1) ** 2
    better_by = adding - multiplying
    z = better_by.mean() * np.sqrt(len(better_by)) / (better_by.std() + 1e-20)
    winner = bool(z > 0)
    return [winner] if abs(z) > 2 else [winner, not winner]


def _errors(shard: Shard) -> Singles:
    own: heads.CurveHeads = shard.state["heads"]
    return own.placed.weight * (own.placed.target - heads.predicted(own.margin(), own.log_link))
