"""The mean of the members' curves, as the arrays that the service reads."""

import numpy as np

from model_store.allocate import Limits, allocate
from model_store.arrays import Floats, Singles
from model_store.forest import LANES, Forest, forest_of
from model_store.response import CENTRES, Shapes
from training.curves.grid import N_KNOTS, Grid
from training.curves.heads import BY_USUAL, COMMON, OWN, RANK
from training.curves.member import Member, Setting
from training.curves.shaping import principal_shapes
from training.curves.usual import Usual
from training.rows import Shard

SERVED_RANK = LANES  # a leaf is then one vector addition
WALL = 50.0  # the slope, in usual outcomes a unit of share, of leaving the range that was logged
LEAST_WEIGHT = 1e-3
PESSIMISM = 0.7
CAUTION = 0.12
DOUBT = 10.0
BIAS = 2.5


def merge(
    setting: Setting, usual: Usual, members: list[Member], sample: Shard
) -> tuple[Forest, Shapes]:
    """`bins` are some users, by whom the members' shapes are compressed to SERVED_RANK."""
    grid, beliefs, n = setting.grid, setting.beliefs, len(setting.grid.bands)
    bins = sample.bins[:20_000]
    coefficients = np.concatenate(
        [m.forest().outputs(bins)[:, : n * RANK].reshape(-1, n, RANK) for m in members], 2
    ).swapaxes(0, 1)
    own = np.concatenate([m.shapes[..., OWN:] for m in members], 2) / len(members)
    spread = own @ (coefficients.mT @ coefficients / len(bins)) @ own.mT
    basis, variances = principal_shapes(beliefs, spread, SERVED_RANK)
    turns = np.split(own.mT @ beliefs.metric @ basis, len(members), axis=1)

    first = CENTRES + n
    base = sum(np.vecmat(m.base[:-1], turn) for m, turn in zip(members, turns, strict=True))
    parts = [part for part in usual.parts if part.slot < first] + [
        part._replace(leaves=part.leaves @ turn[part.slot], slot=first + part.slot * SERVED_RANK)
        for member, turn in zip(members, turns, strict=True)
        for part in member.parts
        if part.slot < n
    ]
    forest = forest_of(np.r_[usual.start.base[:first], np.ravel(base)], parts)

    shared = np.mean([m.shapes[..., :OWN] for m in members], 0)
    sizes = np.vecdot(shared, beliefs.metric @ shared, axis=1)
    signal = (sizes * members[0].variances[:, :OWN]).sum() + variances.sum()
    error = float(np.sqrt(np.mean([m.history[-1][1] for m in members]) / setting.n_rows))
    heights = (beliefs.modes @ np.concatenate([shared, basis], 2)).mT
    heights[:, COMMON] -= grid.mean_root[:, None] * heights[:, BY_USUAL]
    heights[:, COMMON] -= PESSIMISM * error * _thinness(grid)
    knots, heights = _walled(grid, heights)
    return forest, Shapes(
        knots,
        *(np.ascontiguousarray(h, np.float32) for h in (heights[:, :OWN], heights[:, OWN:])),
        prices=np.zeros(n),
        weight=LEAST_WEIGHT,
        caution=_caution(setting, error, signal, _confounding(sample, usual)),
        logarithms=True,
        scaled=usual.scale.sum_to_one,
        reach=grid.reach,
    )


def _caution(setting: Setting, error: float, signal: float, confounding: float) -> float:
    """It grows with the error in a curve's bend, and fast once noise and bias could explain all."""
    global LAST
    grid = setting.grid
    doubt = error**2 * (len(grid.bands) + (BIAS * confounding) ** 2) / (signal + 1e-20)
    LAST = error, confounding, doubt
    return float(min(CAUTION * error / grid.reach**2 * (1 + (DOUBT * doubt) ** 2), 10))


def _confounding(sample: Shard, usual: Usual) -> float:
    """The size of the curves that a learner blind to the features would wrongly find."""
    outcome, unit, _, shares = usual.expect(sample.bins)
    level = np.log(unit) if usual.scale.multiplies else outcome / unit
    covariance = (level - level.mean()) @ shares / len(level)
    return float(np.linalg.norm(covariance / ((sample.shares - shares).std(0) + 1e-3)))


def _tails(grid: Grid) -> tuple[Floats, Floats]:
    """The rows at or below each knot, and at or above it, (n_categories, N_KNOTS)."""
    counts = grid.counts.sum(1)
    return counts.cumsum(1), counts[:, ::-1].cumsum(1)[:, ::-1]


def _thinness(grid: Grid) -> Floats:
    """How many times less sure a curve is at each knot than its mean is."""
    below, above = _tails(grid)
    return np.asarray(np.sqrt(below[:, -1:] * (1 / (below + 1) + 1 / (above + 1))))


def _walled(grid: Grid, heights: Floats) -> tuple[Floats, Floats]:
    """Extend the knots to 1, and make the curves fall steeply past the last few logged rows."""
    below, above = _tails(grid)
    few = min(10, below[0, -1] / 50)
    lowest, highest = (below < few).sum(1), (above >= few).sum(1) - 1
    inside = np.arange(N_KNOTS + 1).clip(lowest[:, None], highest[:, None])
    knots = np.append(grid.knots, 1)
    heights = np.take_along_axis(heights, inside[:, None], 2)
    heights[:, COMMON] -= WALL * np.abs(knots - knots[inside])
    return np.tile(knots, (len(heights), 1)), heights


def thinned(shapes: Shapes, outputs: Singles, limits: Limits) -> Shapes:
    """The fewest knots that cost these users next to nothing. Serving time is mostly knots."""
    response = shapes.response(outputs)

    def gain(trial: Shapes) -> float:
        shares = allocate(trial.response(outputs), limits)
        caution = response.weights * (shares - response.centres) ** 2
        return float((response.heights(shares) - caution).sum())

    best = gain(shapes)
    allowed = 0.005 * abs(best - response.heights(response.centres).sum())
    for stride in (6, 4, 3, 2):
        kept = np.unique(np.r_[0:N_KNOTS:stride, N_KNOTS - 1, N_KNOTS])
        knots, common, basis = (np.ascontiguousarray(a[..., kept]) for a in shapes[:3])
        trial = shapes._replace(knots=knots, common=common, basis=basis)
        if best - gain(trial) <= allowed:
            return trial
    return shapes
