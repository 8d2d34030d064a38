"""What a forest's outputs mean: for each category a curve, a centre and a weight.

    outputs:  | level | a centre for each category | `rank` coefficients for each category |

exp(level) is the user's usual outcome over the platform's. Curves are fractions of that usual
outcome, so a price, which is in the platform's units, weighs less on a heavier user.
"""

from typing import NamedTuple

import numpy as np

from model_store.arrays import Floats, Singles
from model_store.jit import kernel, step

LEVEL, CENTRES = 0, 1  # slots
SHARE_FLOOR = 0.01  # keeps the weight finite where the usual share is 0


class Response(NamedTuple):
    """The terms of Σ envelope(curve)(t) - weight·(t - centre)² - price·t, for some users."""

    knots: Floats  # (n_categories, n_knots) rising from 0 to 1
    curves: Singles  # (n_users, n_categories, n_knots)
    centres: Floats  # (n_users, n_categories)
    weights: Floats  # (n_users, n_categories)
    prices: Floats  # (n_users, n_categories)


class Shapes(NamedTuple):
    knots: Floats  # (n_categories, n_knots)
    basis: Singles  # (n_categories, rank, n_knots)
    prices: Floats  # (n_categories,) what holds the [platform] limits
    weight: float  # a category's weight is weight + caution / (centre + SHARE_FLOOR)
    caution: float
    logits: bool  # centres come as logarithms, to be scaled to sum to `total`
    total: float
    reach: float  # how far, in √share, the logs stray from a user's centre

    def response(self, outputs: Singles) -> Response:
        curves = np.zeros((len(outputs), *self.knots.shape), np.float32)
        centres, weights, prices = np.empty((3, len(outputs), len(self.knots)))
        _respond(outputs, *self, curves, centres, weights, prices)
        return Response(self.knots, curves, centres, weights, prices)


def no_curves(n_categories: int) -> Shapes:
    """Under these shapes a user gets the allowed shares that are nearest to their centres."""
    knots = np.tile([0.0, 1.0], (n_categories, 1))
    basis = np.zeros((n_categories, 0, 2), np.float32)
    return Shapes(knots, basis, np.zeros(n_categories), 1.0, 0.0, logits=False, total=1.0, reach=1.0)


@kernel
def _respond(
    outputs: Singles,
    knots: Floats,
    basis: Singles,
    platform_prices: Floats,
    weight: float,
    caution: float,
    logits: bool,
    total: float,
    reach: float,
    curves: Singles,
    centres: Floats,
    weights: Floats,
    prices: Floats,
) -> None:
    n_categories, rank, n_knots = basis.shape
    for i in range(len(outputs)):
        summed = 0.0
        for k in range(n_categories):
            centre = outputs[i, CENTRES + k]
            centres[i, k] = np.exp(centre) if logits else centre
            summed += centres[i, k]
        lightness = np.exp(-outputs[i, LEVEL])
        for k in range(n_categories):
            if logits:
                centres[i, k] *= total / summed
            weights[i, k] = weight + caution / (max(centres[i, k], 0.0) + SHARE_FLOOR)
            prices[i, k] = platform_prices[k] * lightness
            for r in range(rank):
                coefficient = outputs[i, CENTRES + n_categories + k * rank + r]
                for j in range(n_knots):
                    curves[i, k, j] += coefficient * basis[k, r, j]
            root = np.sqrt(max(centres[i, k], 0.0))
            _bend_down(curves, knots, i, k, max(root - reach, 0.0) ** 2, (root + reach) ** 2)


@step
def _bend_down(curves: Singles, knots: Floats, i: int, k: int, low: float, high: float) -> None:
    """Outside [low, high], where users like this one were seldom logged, a curve may not turn
    upward. Its envelope would otherwise chase whatever the curves of unlike users do there."""
    n = knots.shape[1]
    for first, stop, way in ((2, n, 1), (n - 3, -1, -1)):
        for j in range(first, stop, way):
            before, earlier = j - way, j - 2 * way
            if knots[k, before] > high if way > 0 else knots[k, before] < low:
                onward = (knots[k, j] - knots[k, before]) / (knots[k, before] - knots[k, earlier])
                straight = curves[i, k, before] * (1 + onward) - curves[i, k, earlier] * onward
                curves[i, k, j] = min(curves[i, k, j], straight)
