"""What a baseline is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from model_store.arrays import Floats

Policy = Callable[[Floats], Floats]  # features to shares
Response = Callable[[Floats, Floats], Floats]  # features and shares to outcomes


@dataclass(frozen=True)
class Logs:
    x: Floats  # (n_rows, n_features) standardised
    t: Floats  # (n_rows, n_categories)
    y: Floats  # (n_rows,)

    @property
    def xt(self) -> Floats:
        return np.hstack([self.x, self.t])

    def split(self) -> tuple["Logs", "Logs"]:
        """Rows to fit and rows to tune on, three to one as in the paper's section 4."""
        cut = len(self.y) * 3 // 4
        first, rest = slice(cut), slice(cut, None)
        return tuple(Logs(self.x[rows], self.t[rows], self.y[rows]) for rows in (first, rest))

    def share_range(self) -> Floats:
        """(2, n_categories) where the logs have evidence. No baseline looks outside it."""
        return np.quantile(self.t, [0.002, 0.998], axis=0)

    def share_grid(self) -> Floats:
        """(41, n_categories) the shares among which a curve's peak is sought."""
        return np.linspace(*self.share_range(), 41)


def standardised(features: pl.DataFrame) -> Floats:
    """Text becomes a column a level, and a missing value becomes the mean."""
    text = [name for name, dtype in features.schema.items() if dtype == pl.String]
    x = (features.to_dummies(text) if text else features).cast(pl.Float64).to_numpy()
    return np.nan_to_num((x - np.nanmean(x, 0)) / (np.nanstd(x, 0) + 1e-12)).clip(-6, 6)


def normalised_peaks(grid: Floats, curves: Floats) -> Floats:
    """Section 4's recipe for a method with one treatment: take each category's peak, and scale
    the peaks to sum to one. `curves` is (len(grid), n_users, n_categories)."""
    peaks = np.take_along_axis(grid, curves.argmax(0), 0) + 1e-9
    return peaks / peaks.sum(1, keepdims=True)
